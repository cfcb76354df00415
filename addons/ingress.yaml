apiVersion: sendan.dev/v1
kind: Addon
metadata:
  name: ingress
spec:
  updates: rollout
  manifests: |
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: ingress, namespace: kube-system}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:ingress"}
    rules:
      - {apiGroups: [""], resources: [secrets, services], verbs: [list, watch]}
      - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
      - {apiGroups: [networking.k8s.io], resources: [ingresses, ingressclasses], verbs: [list, watch]}
      - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:ingress"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sendan:ingress"}
    subjects: [{kind: ServiceAccount, name: ingress, namespace: kube-system}]
    ---
    apiVersion: networking.k8s.io/v1
    kind: IngressClass
    metadata:
      name: nghttpx
      annotations: {ingressclass.kubernetes.io/is-default-class: "true"}
    spec: {controller: sendan.dev/ingress}
    ---
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: ingress, namespace: kube-system}
    spec:
      selector:
        matchLabels: {k8s-app: ingress}
      # The load balancer must have seen a new pod pass its checks before the next one starts to fail them.
      minReadySeconds: 5
      updateStrategy:
        rollingUpdate: {maxUnavailable: 1}
      template:
        metadata:
          labels: {k8s-app: ingress}
        spec:
          serviceAccountName: ingress
          priorityClassName: system-node-critical
          hostNetwork: true
          nodeSelector: {sendan.dev/role: ingress}
          tolerations:
            - {key: sendan.dev/role, value: ingress, effect: NoSchedule}
          # More than LAME_DUCK and DRAIN together.
          terminationGracePeriodSeconds: 30
          containers:
            - name: ingress
              image: "{{ values.image }}"
              imagePullPolicy: IfNotPresent
              env:
                - {name: INGRESS_ADDRESS, value: "{{ cluster.ingressAddress }}"}
                - {name: INGRESS_HOSTNAME, value: "{{ cluster.ingressHostname }}"}
                - {name: LISTEN_ADDRESS, value: 0.0.0.0}
                - {name: HTTP_PORT, value: "80"}
                - {name: HTTPS_PORT, value: "443"}
                - {name: HEALTH_PORT, value: "10254"}
                - {name: RUN_FOLDER, value: /tmp}
                - {name: LAME_DUCK, value: 7s}
                - {name: DRAIN, value: 20s}
                - {name: KUBERNETES_SERVICE_HOST, value: "{{ cluster.apiAddress }}"}
                - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
                - {name: NODE_OPTIONS, value: --max-semi-space-size=1}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
              resources:
                # On a busy node, requests come before the other add-ons' work.
                requests: {cpu: 300m, memory: 80Mi}
              volumeMounts:
                # nghttpx spools the bodies of API calls here too.
                - {name: run, mountPath: /tmp}
              readinessProbe:
                httpGet: {port: 10254, path: /healthz}
                periodSeconds: 1
                timeoutSeconds: 5
                failureThreshold: 5
          volumes:
            # Private keys stay off the disk.
            - {name: run, emptyDir: {medium: Memory}}
