apiVersion: sendan.dev/v1
kind: Addon
metadata:
  name: overlay
spec:
  updates: rollout
  permanent: true
  manifests: |
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: overlay, namespace: kube-system}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:overlay"}
    rules:
      - {apiGroups: [""], resources: [namespaces, nodes, pods], verbs: [list, watch]}
      - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:overlay"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sendan:overlay"}
    subjects: [{kind: ServiceAccount, name: overlay, namespace: kube-system}]
    ---
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: overlay, namespace: kube-system}
    spec:
      selector:
        matchLabels: {k8s-app: overlay}
      # The kernel carries the packets, with or without the agent.
      updateStrategy:
        rollingUpdate: {maxUnavailable: 34%}
      template:
        metadata:
          labels: {k8s-app: overlay}
        spec:
          serviceAccountName: overlay
          priorityClassName: system-node-critical
          hostNetwork: true
          tolerations: [{operator: Exists}]
          terminationGracePeriodSeconds: 5
          containers:
            - name: overlay
              image: "{{ values.image }}"
              imagePullPolicy: IfNotPresent
              env:
                - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: POD_RANGE, value: "{{ cluster.podRange }}"}
                - {name: CNI_FOLDER, value: /etc/cni/net.d}
                - {name: RUN_FOLDER, value: /run/cni}
                - {name: ATTACHMENTS_FOLDER, value: /var/lib/cni/results}
                - {name: METADATA_ADDRESS, value: 169.254.169.254}
                - {name: PROXY_PROTOCOL, value: "{{ cluster.proxyProtocol }}"}
                - {name: SYSCTL_FOLDER, value: /run/sysctl}
                - {name: HEALTH_PORT, value: "10253"}
                - {name: KUBERNETES_SERVICE_HOST, value: "{{ cluster.apiAddress }}"}
                - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
                - {name: NODE_OPTIONS, value: --max-semi-space-size=1}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL], add: [NET_ADMIN]}
              resources:
                requests: {cpu: 10m, memory: 96Mi}
              volumeMounts:
                - {name: cni, mountPath: /etc/cni/net.d}
                - {name: run, mountPath: /run/cni}
                - {name: attachments, mountPath: /var/lib/cni/results, readOnly: true}
                - {name: sysctl, mountPath: /run/sysctl}
              startupProbe:
                httpGet: {host: 127.0.0.1, port: 10253, path: /healthz}
                periodSeconds: 1
                timeoutSeconds: 5
                failureThreshold: 600
              readinessProbe:
                httpGet: {host: 127.0.0.1, port: 10253, path: /healthz}
                periodSeconds: 5
                timeoutSeconds: 5
                failureThreshold: 6
          volumes:
            - {name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
            - {name: run, hostPath: {path: /run/cni, type: DirectoryOrCreate}}
            - {name: attachments, hostPath: {path: /var/lib/cni/results, type: DirectoryOrCreate}}
            # A container's own /proc/sys is read-only unless it is privileged.
            - {name: sysctl, hostPath: {path: /proc/sys/net, type: Directory}}
