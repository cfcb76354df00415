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
    apiVersion: admissionregistration.k8s.io/v1alpha1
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
    apiVersion: admissionregistration.k8s.io/v1alpha1
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: sendan-webhooks}
    spec:
      policyName: sendan-webhooks
      paramRef: {name: "sendan:system-namespaces", parameterNotFoundAction: Allow}
    ---
    # Operators lead from kube-system, and keep roles and Services there. The label says which are a member's to change.
    apiVersion: admissionregistration.k8s.io/v1alpha1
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
    apiVersion: admissionregistration.k8s.io/v1alpha1
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: sendan-kube-system}
    spec:
      policyName: sendan-kube-system
      paramRef: {name: "sendan:system-namespaces", parameterNotFoundAction: Allow}
    ---
    # A log collector mounts all of /var/log, and writes its positions there. It gets an empty folder with the pods' logs
    # in it, read-only. Docker's folder, which no node has, is empty too.
    apiVersion: admissionregistration.k8s.io/v1alpha1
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
      variables:
        - name: ofNode
          expression: object.spec.volumes.filter(it, has(it.hostPath))
        # One that is mounted in part would come out empty, so it is left to be refused.
        - name: allLogs
          expression: >-
            variables.ofNode.filter(it, it.hostPath.path.matches('^/var/log/?$')).map(it, it.name).filter(name,
              !object.spec.containers.exists(it, it.?volumeMounts.orValue([]).exists(mount,
                mount.name == name && (has(mount.subPath) || has(mount.subPathExpr)))))
        - name: emptied
          expression: >-
            variables.allLogs +
            variables.ofNode.filter(it, it.hostPath.path.matches('^/var/lib/docker/containers/?$')).map(it, it.name)
        - name: folders
          expression: "variables.allLogs.size() == 0 ? [] : ['pods', 'containers']"
        - name: containers
          expression: object.spec.containers.map(it, it.name)
      mutations:
        - patchType: JSONPatch
          jsonPatch:
            expression: >-
              [JSONPatch{
                op: 'add',
                path: '/spec/volumes',
                value: object.spec.volumes.map(it, it.name in variables.emptied ? dyn({'name': it.name, 'emptyDir': dyn({})}) : it) +
                  variables.folders.map(folder, {
                    'name': dyn('sendan-log-' + folder),
                    'hostPath': dyn({'path': '/var/log/' + folder, 'type': 'DirectoryOrCreate'})
                  })
              }] +
              object.spec.containers.filter(container, has(container.volumeMounts)).map(container, JSONPatch{
                op: 'add',
                path: '/spec/containers/' + string(variables.containers.indexOf(container.name)) + '/volumeMounts',
                value: container.volumeMounts.map(it,
                    !variables.ofNode.exists(volume, volume.name == it.name) || has(it.subPath) || has(it.subPathExpr) ? it :
                    dyn({'name': it.name, 'mountPath': it.mountPath, 'readOnly': dyn(!(it.name in variables.allLogs))})) +
                  container.volumeMounts.filter(it, it.name in variables.allLogs).map(it,
                    {'name': dyn('sendan-log-pods'), 'mountPath': dyn(it.mountPath + '/pods'), 'readOnly': dyn(true)}
                  ).filter(it, !container.volumeMounts.exists(mount, mount.mountPath == it.mountPath)) +
                  container.volumeMounts.filter(it, it.name in variables.allLogs).map(it,
                    {'name': dyn('sendan-log-containers'), 'mountPath': dyn(it.mountPath + '/containers'), 'readOnly': dyn(true)}
                  ).filter(it, !container.volumeMounts.exists(mount, mount.mountPath == it.mountPath))
              })
    ---
    apiVersion: admissionregistration.k8s.io/v1alpha1
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: sendan-logs}
    spec:
      policyName: sendan-logs
