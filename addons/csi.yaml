apiVersion: sendan.dev/v1
kind: Addon
metadata:
  name: csi
spec:
  updates: rollout
  # Its pods need the nodes' keys for what is sealed.
  bootstrapRevision: 2
  clusterSelector:
    matchLabels: {sendan.dev/storage: "true"}
  secret: "{{ cluster.namespace }}.{{ cluster.name }}.storage"
  manifests: |
    apiVersion: storage.k8s.io/v1
    kind: CSIDriver
    metadata: {name: csi.sendan.dev}
    spec: {attachRequired: true, fsGroupPolicy: File}
    ---
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata:
      name: standard
      annotations: {storageclass.kubernetes.io/is-default-class: "true"}
    provisioner: csi.sendan.dev
    reclaimPolicy: Delete
    allowVolumeExpansion: true
    ---
    # Its definition, and those of the other two kinds, are made from src/api/volume-snapshots.ts.
    apiVersion: snapshot.storage.k8s.io/v1
    kind: VolumeSnapshotClass
    metadata:
      name: standard
      annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}
    driver: csi.sendan.dev
    deletionPolicy: Delete
    ---
    # Whoever may see or change a namespace's claims may do the same with its snapshots.
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: "sendan:view-snapshots"
      labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
    rules:
      - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get, list, watch]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: "sendan:edit-snapshots"
      labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
    rules:
      - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [create, update, patch, delete, deletecollection]}
    ---
    # The volumes' CHAP Secrets have a namespace to themselves: whoever can write Secrets in kube-system owns the cluster.
    apiVersion: v1
    kind: Namespace
    metadata: {name: sendan-csi}
    ---
    # The add-on manager seals it, and gives the controller's pods an init container that opens it.
    apiVersion: v1
    kind: Secret
    metadata: {name: csi-backend, namespace: kube-system}
    stringData:
      url: "{{ secret.url }}"
      ca: "{{ secret.ca }}"
      token: "{{ secret.token }}"
      account: "{{ secret.account }}"
    ---
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: csi-controller, namespace: kube-system}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:csi-controller"}
    rules:
      - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
      - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, patch]}
      - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
      - {apiGroups: [""], resources: [nodes], verbs: [get]}
      - {apiGroups: [""], resources: [events], verbs: [create]}
      - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
      - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch, patch, delete]}
      - {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch]}
      - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotclasses], verbs: [list, watch]}
      - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [list, watch, create, patch]}
      - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [list, watch, create, patch, delete]}
      - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots/status, volumesnapshotcontents/status], verbs: [patch]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:csi-controller"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sendan:csi-controller"}
    subjects: [{kind: ServiceAccount, name: csi-controller, namespace: kube-system}]
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: csi-controller, namespace: sendan-csi}
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [list, create, update, patch]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: csi-controller, namespace: sendan-csi}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: csi-controller}
    subjects: [{kind: ServiceAccount, name: csi-controller, namespace: kube-system}]
    ---
    # On the control plane, so that the backend's token reaches no machine that runs users' pods. One of them leads.
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: csi-controller, namespace: kube-system}
    spec:
      selector:
        matchLabels: {k8s-app: csi-controller}
      template:
        metadata:
          labels: {k8s-app: csi-controller}
        spec:
          serviceAccountName: csi-controller
          priorityClassName: system-cluster-critical
          hostNetwork: true
          nodeSelector: {sendan.dev/role: control-plane}
          # Not `leaving`, so that it hands over its Lease before its machine goes.
          tolerations:
            - {effect: NoSchedule, operator: Exists}
          terminationGracePeriodSeconds: 5
          containers:
            - name: controller
              image: "{{ values.image }}"
              imagePullPolicy: IfNotPresent
              env:
                - {name: PART, value: controller}
                - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: CREDENTIALS_FOLDER, value: /run/backend}
                - {name: KUBERNETES_SERVICE_HOST, value: "{{ cluster.apiAddress }}"}
                - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
                - {name: NODE_OPTIONS, value: --max-semi-space-size=1}
              securityContext:
                runAsUser: 65534
                runAsGroup: 65534
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: 10m, memory: 64Mi}
              volumeMounts:
                - {name: backend, mountPath: /run/backend}
                - {name: seal-keys, mountPath: /etc/sendan/seal-keys.json, readOnly: true}
          volumes:
            - {name: backend, secret: {secretName: csi-backend}}
            - {name: seal-keys, hostPath: {path: /etc/sendan/seal-keys.json, type: File}}
    ---
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: csi-node, namespace: kube-system}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:csi-node"}
    rules:
      - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:csi-node"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sendan:csi-node"}
    subjects: [{kind: ServiceAccount, name: csi-node, namespace: kube-system}]
    ---
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: csi-node, namespace: kube-system}
    spec:
      selector:
        matchLabels: {k8s-app: csi-node}
      # The machine carries the I/O, with or without the driver.
      updateStrategy:
        rollingUpdate: {maxUnavailable: 34%}
      template:
        metadata:
          labels: {k8s-app: csi-node}
        spec:
          serviceAccountName: csi-node
          priorityClassName: system-node-critical
          hostNetwork: true
          # It enters the machine through process 1.
          hostPID: true
          nodeSelector: {sendan.dev/role: worker}
          tolerations: [{operator: Exists}]
          terminationGracePeriodSeconds: 60
          containers:
            - name: node
              image: "{{ values.image }}"
              imagePullPolicy: IfNotPresent
              env:
                - {name: PART, value: node}
                - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: HEALTH_PORT, value: "10252"}
                - {name: KUBERNETES_SERVICE_HOST, value: "{{ cluster.apiAddress }}"}
                - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
                - {name: NODE_OPTIONS, value: --max-semi-space-size=1}
              securityContext:
                privileged: true
                readOnlyRootFilesystem: true
              resources:
                requests: {cpu: 10m, memory: 64Mi}
              volumeMounts:
                - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
              startupProbe:
                httpGet: {host: 127.0.0.1, port: 10252, path: /healthz}
                periodSeconds: 1
                timeoutSeconds: 5
                failureThreshold: 600
          volumes:
            - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
