apiVersion: sendan.dev/v1
kind: Addon
metadata:
  name: coredns
spec:
  updates: rollout
  manifests: |
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: coredns, namespace: kube-system}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:coredns"}
    rules:
      - {apiGroups: [""], resources: [endpoints, namespaces, services], verbs: [list, watch]}
      - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:coredns"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sendan:coredns"}
    subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: coredns, namespace: kube-system}
    data:
      Corefile: |
        .:53 {
            errors
            health :8080 {
                lameduck 5s
            }
            ready :8181
            kubernetes cluster.local in-addr.arpa ip6.arpa {
                pods insecure
                fallthrough in-addr.arpa ip6.arpa
            }
            prometheus :9153
            forward . /etc/resolv.conf {
                max_concurrent 1000
            }
            cache 30
            reload
            loadbalance
        }
        {{ cluster.stubDomains }}
    ---
    apiVersion: v1
    kind: Service
    metadata:
      name: kube-dns
      namespace: kube-system
      labels: {k8s-app: kube-dns, kubernetes.io/cluster-service: "true", kubernetes.io/name: CoreDNS}
    spec:
      clusterIP: "{{ cluster.dnsAddress }}"
      selector: {k8s-app: kube-dns}
      ports:
        - {name: dns, port: 53, targetPort: dns, protocol: UDP}
        - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
        - {name: metrics, port: 9153, protocol: TCP}
    ---
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: coredns, namespace: kube-system}
    spec:
      maxUnavailable: 1
      unhealthyPodEvictionPolicy: AlwaysAllow
      selector:
        matchLabels: {k8s-app: kube-dns}
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: coredns, namespace: kube-system}
    spec:
      replicas: 2
      selector:
        matchLabels: {k8s-app: kube-dns}
      strategy:
        rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
      template:
        metadata:
          labels: {k8s-app: kube-dns}
          # A change then replaces the pods. A kubelet may take over a minute to update the file of one that runs.
          annotations: {sendan.dev/stub-domains: "{{ cluster.stubDomains }}"}
        spec:
          serviceAccountName: coredns
          priorityClassName: system-cluster-critical
          dnsPolicy: Default
          # NetworkPolicies name the pods' port, and everybody writes 53. This lets a user other than root listen there.
          securityContext:
            sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "53"}]
          terminationGracePeriodSeconds: 15
          tolerations:
            - {key: sendan.dev/role, operator: Exists, effect: NoSchedule}
            - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
            - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
          # A mere preference would put both pods on whichever node is Ready first. Workers are left out, since a pool's
          # own taints would make an empty node that the spread waits for in vain.
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: sendan.dev/role, operator: In, values: [control-plane, ingress]}]
          topologySpreadConstraints:
            - maxSkew: 1
              topologyKey: kubernetes.io/hostname
              whenUnsatisfiable: DoNotSchedule
              labelSelector:
                matchLabels: {k8s-app: kube-dns}
              matchLabelKeys: [pod-template-hash]
          containers:
            - name: coredns
              image: "{{ values.image }}"
              imagePullPolicy: IfNotPresent
              args: [-conf, /etc/coredns/Corefile]
              ports:
                - {name: dns, containerPort: 53, protocol: UDP}
                - {name: dns-tcp, containerPort: 53, protocol: TCP}
              env:
                - {name: KUBERNETES_SERVICE_HOST, value: "{{ cluster.apiAddress }}"}
                - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: 20m, memory: 64Mi}
              volumeMounts:
                - {name: config, mountPath: /etc/coredns, readOnly: true}
              startupProbe:
                httpGet: {port: 8181, path: /ready}
                periodSeconds: 1
                timeoutSeconds: 5
                failureThreshold: 600
              readinessProbe:
                httpGet: {port: 8181, path: /ready}
                periodSeconds: 5
                timeoutSeconds: 5
                failureThreshold: 4
              livenessProbe:
                httpGet: {port: 8080, path: /health}
                periodSeconds: 30
                timeoutSeconds: 10
                failureThreshold: 5
          volumes:
            - {name: config, configMap: {name: coredns}}
