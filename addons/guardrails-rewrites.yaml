# Changes what members write, so that upstream's manifests pass the guardrails as they are. It allows nothing:
# guardrails.yaml checks the result. The values are in src/api/guardrail-expressions.ts.
apiVersion: sendan.dev/v1
kind: Addon
metadata:
  name: guardrails-rewrites
spec:
  bootstrapRevision: 2
  manifests: |
    # A member's webhook is never in force without these, so it has no moment in which to change the system.
    apiVersion: "{{ cluster.mutatingPolicyApi }}"
    kind: MutatingAdmissionPolicy
    metadata: {name: sendan-webhooks}
    spec:
      reinvocationPolicy: Never
      paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding}
      matchConstraints:
        resourceRules:
          - apiGroups: [admissionregistration.k8s.io]
            apiVersions: [v1]
            resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
            operations: [CREATE, UPDATE]
      matchConditions:
        - {name: by-a-member, expression: "{{ values.byMember }}"}
        - {name: has-webhooks, expression: has(object.webhooks)}
      mutations:
        - patchType: JSONPatch
          jsonPatch:
            expression: >-
              object.webhooks.map(webhook, JSONPatch{
                op: 'add',
                path: '/webhooks/' + string(object.webhooks.map(it, it.name).indexOf(webhook.name)) + '/matchConditions',
                value: webhook.?matchConditions.orValue([]).filter(it, it.name != '{{ values.confinementName }}') +
                  [{'name': '{{ values.confinementName }}', 'expression': "{{ values.webhookConfinement }}"}]
              }) +
              object.webhooks.map(webhook, JSONPatch{
                op: 'add',
                path: '/webhooks/' + string(object.webhooks.map(it, it.name).indexOf(webhook.name)) + '/namespaceSelector/matchExpressions',
                value: webhook.?namespaceSelector.?matchExpressions.orValue([]).filter(it, !(it in {{ values.membersNamespaces }})) +
                  {{ values.membersNamespaces }}
              })
    ---
    apiVersion: "{{ cluster.mutatingPolicyApi }}"
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: sendan-webhooks}
    spec:
      policyName: sendan-webhooks
      paramRef: {name: "sendan:system-namespaces", parameterNotFoundAction: Allow}
    ---
    # Operators lead from kube-system, and keep roles and Services there. The label says which are a member's to change.
    apiVersion: "{{ cluster.mutatingPolicyApi }}"
    kind: MutatingAdmissionPolicy
    metadata: {name: sendan-kube-system}
    spec:
      reinvocationPolicy: Never
      paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding}
      matchConstraints:
        namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: kube-system}
        resourceRules:
          - apiGroups: ["", coordination.k8s.io, discovery.k8s.io, rbac.authorization.k8s.io]
            apiVersions: [v1]
            resources: [endpoints, endpointslices, leases, rolebindings, roles, services]
            operations: [CREATE, UPDATE]
      matchConditions:
        - {name: by-a-member, expression: "{{ values.byMember }}"}
        - name: theirs
          expression: oldObject == null || 'sendan.dev/member' in oldObject.metadata.?labels.orValue({})
      mutations:
        - patchType: JSONPatch
          jsonPatch:
            expression: >-
              has(object.metadata.labels) ?
                [JSONPatch{op: 'add', path: '/metadata/labels/sendan.dev~1member', value: 'true'}] :
                [JSONPatch{op: 'add', path: '/metadata/labels', value: {'sendan.dev/member': 'true'}}]
    ---
    apiVersion: "{{ cluster.mutatingPolicyApi }}"
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: sendan-kube-system}
    spec:
      policyName: sendan-kube-system
      paramRef: {name: "sendan:system-namespaces", parameterNotFoundAction: Allow}
    ---
    # A log collector gets the pods' logs, read-only, in place of all of /var/log: see src/api/log-mounts.ts.
    apiVersion: "{{ cluster.mutatingPolicyApi }}"
    kind: MutatingAdmissionPolicy
    metadata: {name: sendan-logs}
    spec:
      reinvocationPolicy: Never
      matchConstraints:
        namespaceSelector:
          matchExpressions:
            - {key: sendan.dev/addon, operator: DoesNotExist}
            - {key: sendan.dev/system, operator: DoesNotExist}
            - {key: pod-security.kubernetes.io/enforce, operator: NotIn, values: [privileged]}
        resourceRules:
          - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      matchConditions:
        - name: mounts-the-node
          expression: >-
            !request.namespace.matches({{ values.systemNamespace }}) &&
            object.spec.?volumes.orValue([]).exists(it, has(it.hostPath))
      mutations:
        - patchType: JSONPatch
          jsonPatch: {expression: "{{ values.logMountsPatch }}"}
    ---
    apiVersion: "{{ cluster.mutatingPolicyApi }}"
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: sendan-logs}
    spec:
      policyName: sendan-logs
