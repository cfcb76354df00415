# Cinder volumes for the clusters of one OpenStack Provider, by the Kubernetes project's own CSI driver.
# Read "Cinder volumes" in docs/openstack.md first: it says which Secret to make, and what that Secret can do.
apiVersion: sendan.dev/v1
kind: Addon
metadata: {name: cinder-csi}
spec:
  clusterSelector:
    matchLabels:
      sendan.dev/provider: prod
      # A hosted cluster has only workers, where the credential would be opened beside its members' pods.
      sendan.dev/control-plane: dedicated
  dependsOn: [kube-proxy, overlay]
  # The first revision whose nodes can open a sealed Secret.
  bootstrapRevision: 2
  updates: rollout
  secret: cinder-csi
  # Copy upstream's images to your own registry, and take the driver of your clusters' minor version.
  values:
    driver: registry.example.com/provider-os/cinder-csi-plugin:v1.34.0
    provisioner: registry.example.com/sig-storage/csi-provisioner:v5.3.0
    attacher: registry.example.com/sig-storage/csi-attacher:v4.10.0
    resizer: registry.example.com/sig-storage/csi-resizer:v1.14.0
    registrar: registry.example.com/sig-storage/csi-node-driver-registrar:v2.15.0
  manifests: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: sendan-cinder
      labels: {pod-security.kubernetes.io/enforce: privileged}
    ---
    # Only the controller mounts it, so it is sealed for control-plane nodes.
    apiVersion: v1
    kind: Secret
    metadata: {name: cloud, namespace: sendan-cinder}
    stringData:
      cloud.conf: "{{ secret.cloud.conf }}"
      ca.crt: "{{ secret.ca.crt }}"
    ---
    # With no inline volumes, which any pod could ask for past the cluster's quota of claims.
    apiVersion: storage.k8s.io/v1
    kind: CSIDriver
    metadata: {name: cinder.csi.openstack.org}
    spec: {attachRequired: true, volumeLifecycleModes: [Persistent]}
    ---
    # A volume is made in the zone of its first pod.
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: sendan-cinder}
    provisioner: cinder.csi.openstack.org
    volumeBindingMode: WaitForFirstConsumer
    allowVolumeExpansion: true
    parameters: {csi.storage.k8s.io/fstype: ext4}
    ---
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: controller, namespace: sendan-cinder}
    ---
    # No right to Secrets: a StorageClass that an owner writes could name any.
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: sendan-cinder}
    rules:
      - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
      - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
      - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
      - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
      - {apiGroups: [""], resources: [events], verbs: [create, update, patch]}
      - {apiGroups: [storage.k8s.io], resources: [csinodes, storageclasses, volumeattributesclasses], verbs: [get, list, watch]}
      - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, patch]}
      - {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: sendan-cinder}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sendan-cinder}
    subjects: [{kind: ServiceAccount, name: controller, namespace: sendan-cinder}]
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: elections, namespace: sendan-cinder}
    rules:
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: elections, namespace: sendan-cinder}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: elections}
    subjects: [{kind: ServiceAccount, name: controller, namespace: sendan-cinder}]
    ---
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: controller, namespace: sendan-cinder}
    spec:
      selector:
        matchLabels: {k8s-app: cinder-controller}
      template:
        metadata:
          labels: {k8s-app: cinder-controller}
        spec:
          serviceAccountName: controller
          priorityClassName: system-cluster-critical
          nodeSelector: {sendan.dev/role: control-plane}
          tolerations: [{key: sendan.dev/role, value: control-plane, effect: NoSchedule}]
          # Owners can redirect names in the cluster's DNS, Keystone's among them.
          dnsPolicy: Default
          containers:
            - name: driver
              image: "{{ values.driver }}"
              command: [/bin/cinder-csi-plugin]
              args:
                - --endpoint=unix:///csi/csi.sock
                - --cloud-config=/etc/cloud/cloud.conf
                - --cluster={{ cluster.id }}
                - --provide-node-service=false
              volumeMounts:
                - {name: socket, mountPath: /csi}
                - {name: cloud, mountPath: /etc/cloud, readOnly: true}
            - name: provisioner
              image: "{{ values.provisioner }}"
              args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=3m, --extra-create-metadata]
              volumeMounts: [{name: socket, mountPath: /csi}]
            - name: attacher
              image: "{{ values.attacher }}"
              args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=3m]
              volumeMounts: [{name: socket, mountPath: /csi}]
            - name: resizer
              image: "{{ values.resizer }}"
              args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=3m]
              volumeMounts: [{name: socket, mountPath: /csi}]
          volumes:
            - {name: socket, emptyDir: {}}
            - {name: cloud, secret: {secretName: cloud}}
    ---
    # It needs no credential. It reads its server's ID and zone from the config drive.
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: node, namespace: sendan-cinder}
    spec:
      selector:
        matchLabels: {k8s-app: cinder-node}
      template:
        metadata:
          labels: {k8s-app: cinder-node}
        spec:
          automountServiceAccountToken: false
          priorityClassName: system-node-critical
          hostNetwork: true
          nodeSelector: {sendan.dev/role: worker}
          # It must outlast a drain, to unmount the volumes of the last pods.
          tolerations: [{operator: Exists}]
          containers:
            - name: driver
              image: "{{ values.driver }}"
              command: [/bin/cinder-csi-plugin]
              args: [--endpoint=unix:///csi/csi.sock, --provide-controller-service=false]
              securityContext: {privileged: true}
              volumeMounts:
                - {name: socket, mountPath: /csi}
                - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
                - {name: devices, mountPath: /dev, mountPropagation: HostToContainer}
            - name: registrar
              image: "{{ values.registrar }}"
              args:
                - --csi-address=/csi/csi.sock
                - --kubelet-registration-path=/var/lib/kubelet/plugins/cinder.csi.openstack.org/csi.sock
              volumeMounts:
                - {name: socket, mountPath: /csi}
                - {name: registry, mountPath: /registration}
          volumes:
            - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/cinder.csi.openstack.org, type: DirectoryOrCreate}}
            - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
            - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
            - {name: devices, hostPath: {path: /dev, type: Directory}}
