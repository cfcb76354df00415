apiVersion: sendan.dev/v1
kind: Addon
metadata:
  name: tunnel
spec:
  updates: rollout
  permanent: true
  clusterSelector:
    matchLabels: {sendan.dev/control-plane: hosted}
  manifests: |
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: tunnel, namespace: kube-system}
    automountServiceAccountToken: false
    ---
    # The tunnel's server asks whose token an agent has.
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:tunnel"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
    subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:sendan-tunnel"}]
    ---
    # Hosted API servers share one address, which any of them would withdraw as it stopped.
    apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata:
      name: kubernetes
      namespace: default
      labels: {kubernetes.io/service-name: kubernetes}
    addressType: IPv4
    ports: [{name: https, port: 6443, protocol: TCP}]
    endpoints:
      - addresses: ["{{ cluster.apiAddress }}"]
        conditions: {ready: true}
    ---
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: tunnel, namespace: kube-system}
    spec:
      selector:
        matchLabels: {k8s-app: tunnel}
      template:
        metadata:
          labels: {k8s-app: tunnel}
        spec:
          serviceAccountName: tunnel
          priorityClassName: system-node-critical
          hostNetwork: true
          tolerations: [{operator: Exists}]
          terminationGracePeriodSeconds: 5
          containers:
            - name: tunnel
              image: "{{ values.image }}"
              imagePullPolicy: IfNotPresent
              env:
                - {name: PART, value: agent}
                - {name: SERVER, value: "{{ cluster.apiAddress }}"}
                - {name: NODE_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
                - {name: CA_FILE, value: /run/tunnel/ca.crt}
                - {name: TOKEN_FILE, value: /run/tunnel/token}
                - {name: NODE_OPTIONS, value: --max-semi-space-size=1}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: 10m, memory: 48Mi}
              volumeMounts:
                - {name: credentials, mountPath: /run/tunnel, readOnly: true}
          volumes:
            - name: credentials
              projected:
                sources:
                  - serviceAccountToken: {path: token, audience: sendan-tunnel, expirationSeconds: 3600}
                  - configMap: {name: kube-root-ca.crt}
