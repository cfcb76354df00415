# What a Tenant's members may do in their cluster. docs/access.md explains it.
# Roles say what they may touch. Roles cannot leave a namespace out, so the policies then take away what is the system's.
apiVersion: sendan.dev/v1
kind: Addon
metadata:
  name: guardrails
spec:
  values:
    systemNamespace: "'^(kube|sendan)-'"
    systemLabels: "['sendan.dev/addon', 'sendan.dev/system']"
    # Members can give their rights to anyone, so whoever is not known to be the system counts as one of them.
    byMember: >-
      !(request.userInfo.username in ['system:kube-controller-manager', 'system:kube-scheduler']) &&
      !request.userInfo.groups.exists(group, group in ['system:masters', 'system:nodes', 'system:serviceaccounts:kube-system']) &&
      !authorizer.group('sendan.dev').resource('guardrails').check('bypass').allowed()
  manifests: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: sendan-owners}
    ---
    apiVersion: v1
    kind: Namespace
    metadata: {name: sendan-viewers}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:bypass-guardrails"}
    rules:
      - {apiGroups: [sendan.dev], resources: [guardrails], verbs: [bypass]}
    ---
    # What Kubernetes' own `view` lacks.
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:viewer"}
    rules:
      - {apiGroups: [""], resources: [nodes, persistentvolumes], verbs: [get, list, watch]}
      - apiGroups:
          - admissionregistration.k8s.io
          - apiextensions.k8s.io
          - apiregistration.k8s.io
          - coordination.k8s.io
          - events.k8s.io
          - metrics.k8s.io
          - networking.k8s.io
          - node.k8s.io
          - rbac.authorization.k8s.io
          - scheduling.k8s.io
          - snapshot.storage.k8s.io
          - storage.k8s.io
        resources: ["*"]
        verbs: [get, list, watch]
      - {nonResourceURLs: [/metrics], verbs: [get]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "sendan:owner"}
    rules:
      - apiGroups: [""]
        resources:
          - configmaps
          - events
          - limitranges
          - namespaces
          - persistentvolumeclaims
          - pods
          - pods/attach
          - pods/ephemeralcontainers
          - pods/eviction
          - pods/exec
          - pods/finalizers
          - pods/portforward
          - pods/resize
          - replicationcontrollers
          - replicationcontrollers/scale
          - resourcequotas
          - serviceaccounts
          - serviceaccounts/token
          - services
          - services/finalizers
        verbs: &ordinary [get, list, watch, create, update, patch, delete, deletecollection]
      # No policy sees a read, and even a refused patch can quote a Secret. The rest is given namespace by namespace.
      - {apiGroups: [""], resources: [secrets], verbs: [create]}
      # Nothing serves `extensions` any more, but many charts' roles still name it.
      - {apiGroups: [apps, autoscaling, batch, events.k8s.io, extensions, policy], resources: ["*"], verbs: ["*"]}
      # Many also ask for every verb. That is safe wherever there is nothing to impersonate, bind or escalate.
      - {apiGroups: [""], resources: [configmaps, events, persistentvolumeclaims, pods, pods/exec, services], verbs: ["*"]}
      - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: ["*"]}
      # To destroy a deleted claim's volume before its day is over. The policy allows no other.
      - {apiGroups: [""], resources: [persistentvolumes], verbs: [delete]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"]}
      - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, ingresses/status, networkpolicies], verbs: ["*"]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: ["*"], verbs: *ordinary}
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: *ordinary}
      - apiGroups: [admissionregistration.k8s.io]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        verbs: *ordinary
      - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *ordinary}
      - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
      - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:view"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects:
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:sendan-owners"}
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:sendan-viewers"}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:viewer"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sendan:viewer"}
    subjects:
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:sendan-owners"}
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:sendan-viewers"}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "sendan:owner"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "sendan:owner"}
    subjects:
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:sendan-owners"}
    ---
    # What Pod Security's baseline leaves open. It holds whoever asks, since controllers make pods for members.
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: sendan-pods}
    spec:
      matchConstraints:
        namespaceSelector:
          matchExpressions:
            - {key: sendan.dev/addon, operator: DoesNotExist}
            - {key: sendan.dev/system, operator: DoesNotExist}
        resourceRules:
          - apiGroups: ["", apps, batch]
            apiVersions: [v1]
            resources: [pods, replicationcontrollers, daemonsets, deployments, replicasets, statefulsets, cronjobs, jobs]
            operations: [CREATE, UPDATE]
      matchConditions:
        - name: in-a-members-namespace
          expression: "!request.namespace.matches({{ values.systemNamespace }})"
        - name: spec-changes
          expression: request.operation == 'CREATE' || object.spec != oldObject.spec
      variables:
        - name: isPod
          expression: request.kind.kind == 'Pod'
        - name: pod
          expression: "variables.isPod ? object.spec : object.spec.?jobTemplate.orValue(object).spec.template.spec"
        - name: placedByAdministrator
          expression: variables.isPod && authorizer.group('*').resource('*').check('*').allowed()
        - name: handlers
          expression: >-
            (variables.pod.containers + variables.pod.?initContainers.orValue([])).map(it,
              [it.?livenessProbe, it.?readinessProbe, it.?startupProbe, it.?lifecycle.?postStart, it.?lifecycle.?preStop])
      validations:
        - expression: >-
            !has(variables.pod.nodeName) || (variables.isPod && request.operation == 'UPDATE') ||
            variables.placedByAdministrator
          message: nodeName passes the scheduler by. Use a nodeSelector on kubernetes.io/hostname.
          reason: Forbidden
        - expression: >-
            variables.pod.?tolerations.orValue([]).all(it, has(it.key) ? !it.key.startsWith('sendan.dev/') :
              it.?effect.orValue('NoSchedule') != 'NoSchedule') ||
            variables.placedByAdministrator
          message: ingress and control-plane nodes take no workloads. Name each taint that is tolerated, and none under sendan.dev/.
          reason: Forbidden
        - expression: "!variables.pod.?priorityClassName.orValue('').startsWith('system-')"
          message: the system- priority classes are for system namespaces. Make a PriorityClass of your own.
          reason: Forbidden
        - expression: >-
            variables.pod.?volumes.orValue([]).all(it,
              has(it.configMap) || has(it.csi) || has(it.downwardAPI) || has(it.emptyDir) || has(it.ephemeral) ||
              has(it.image) || has(it.persistentVolumeClaim) || has(it.projected) || has(it.secret))
          message: a node mounts this type of volume with its own rights. Use a PersistentVolumeClaim.
          reason: Forbidden
        - expression: >-
            variables.handlers.all(ofContainer, ofContainer.all(it,
              !it.?httpGet.?host.hasValue() && !it.?tcpSocket.?host.hasValue()))
          message: a probe or hook with a host has the node call that host. Leave it out, and the pod is called.
          reason: Forbidden
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: sendan-pods}
    spec: {policyName: sendan-pods, validationActions: [Deny]}
    ---
    # Whoever asks here too: a member's webhook can rewrite what a controller does to a Service.
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: sendan-services}
    spec:
      matchConstraints:
        namespaceSelector:
          matchExpressions:
            - {key: sendan.dev/addon, operator: DoesNotExist}
            - {key: sendan.dev/system, operator: DoesNotExist}
        resourceRules:
          - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
      validations:
        - expression: "!has(object.spec.externalIPs) || request.namespace.matches({{ values.systemNamespace }})"
          message: externalIPs would take the nodes' traffic to those addresses. Use an Ingress, or the type LoadBalancer.
          reason: Forbidden
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: sendan-services}
    spec: {policyName: sendan-services, validationActions: [Deny]}
    ---
    # Members can enter any pod of their namespaces, so not even an administrator lifts Pod Security there.
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: sendan-namespaces}
    spec:
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
      matchConditions:
        - name: a-members-namespace
          expression: >-
            !object.metadata.name.matches({{ values.systemNamespace }}) &&
            !object.metadata.?labels.orValue({}).exists(key, key in {{ values.systemLabels }})
      variables:
        - name: labels
          expression: object.metadata.?labels.orValue({})
      validations:
        - expression: >-
            variables.labels[?'pod-security.kubernetes.io/enforce'].orValue('') != 'privileged' &&
            !variables.labels.exists(key, key.matches('^resource[.](k8s|kubernetes)[.]io/admin-access$'))
          message: only a system namespace may be privileged. An administrator makes one with the label sendan.dev/system=true.
          reason: Forbidden
        - expression: >-
            variables.labels[?'pod-security.kubernetes.io/enforce-version'].orValue('latest').matches('^(latest|v1[.][3-9][0-9])$')
          message: older editions of Pod Security check less. Use latest, or v1.30 or later.
          reason: Forbidden
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: sendan-namespaces}
    spec: {policyName: sendan-namespaces, validationActions: [Deny]}
    ---
    # A webhook rewrites requests that the system makes, so it sees neither subresources, such as a pod's binding to a
    # node, nor anything outside the namespaces that ask for it.
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: sendan-webhooks}
    spec:
      paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
      matchConstraints:
        resourceRules:
          - apiGroups: [admissionregistration.k8s.io]
            apiVersions: [v1]
            resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
            operations: [CREATE, UPDATE]
      matchConditions:
        - {name: by-a-member, expression: "{{ values.byMember }}"}
      variables:
        - name: webhooks
          expression: object.?webhooks.orValue([])
        - name: ownGroups
          expression: >-
            params == null || !has(params.rules) || params.rules == null ? [] :
            params.rules.filter(rule, '*' in rule.resources).map(rule, rule.apiGroups[0])
        - name: ordinary
          expression: >-
            ['configmaps', 'cronjobs', 'daemonsets', 'deployments', 'horizontalpodautoscalers', 'ingresses', 'jobs',
             'networkpolicies', 'persistentvolumeclaims', 'poddisruptionbudgets', 'pods', 'replicasets', 'secrets',
             'serviceaccounts', 'services', 'statefulsets']
      validations:
        - expression: variables.webhooks.all(webhook, has(webhook.clientConfig.service))
          message: the API server calls no URL for a member. Name a Service.
          reason: Forbidden
        - expression: >-
            variables.webhooks.all(webhook, webhook.?rules.orValue([]).all(rule,
              rule.apiGroups.all(group, group in variables.ownGroups) ||
              (webhook.?namespaceSelector.?matchLabels[?'sendan.dev/webhooks'].hasValue() &&
                rule.apiGroups.all(group, group in ['', 'apps', 'autoscaling', 'batch', 'networking.k8s.io', 'policy']) &&
                rule.resources.all(resource, resource in variables.ordinary))))
          messageExpression: >-
            'a webhook may cover the groups of your own CustomResourceDefinitions or, if its namespaceSelector.matchLabels has ' +
            'sendan.dev/webhooks, these resources: ' + variables.ordinary.join(', ')
          reason: Forbidden
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: sendan-webhooks}
    spec:
      policyName: sendan-webhooks
      validationActions: [Deny]
      paramRef: {name: "sendan:owner:custom-resources", parameterNotFoundAction: Deny}
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: sendan-members}
    spec:
      matchConstraints:
        resourceRules:
          - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}
      matchConditions:
        - {name: by-a-member, expression: "{{ values.byMember }}"}
      variables:
        - name: resource
          expression: "request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)"
        # As it was and as it would be. An exec has neither.
        - name: metadata
          expression: "[object, oldObject].filter(it, it != null && has(it.metadata)).map(it, it.metadata)"
        - name: place
          expression: >-
            variables.resource == 'namespaces' ? variables.metadata[0].name : request.?namespace.orValue('')
      validations:
        - expression: >-
            !variables.place.matches({{ values.systemNamespace }}) &&
            (namespaceObject == null || !has(namespaceObject.metadata.labels) ||
              !namespaceObject.metadata.labels.exists(key, key in {{ values.systemLabels }}))
          messageExpression: variables.place + ' is a system namespace, which only administrators change or enter. Use another.'
          reason: Forbidden
        - expression: >-
            !variables.metadata.exists(it, it.?labels.orValue({}).exists(key,
              key in {{ values.systemLabels }} || key == 'kubernetes.io/bootstrapping')) &&
            !(variables.resource == 'services' && variables.place == 'default' &&
              variables.metadata.exists(it, it.name == 'kubernetes'))
          message: it is Sendan's or Kubernetes' own, as is all that is labelled sendan.dev/addon or sendan.dev/system.
          reason: Forbidden
        - expression: >-
            variables.place != '' || !variables.resource.endsWith('.k8s.io') ||
            !variables.metadata.exists(it, it.?name.orValue('').matches('^(system|sendan)[:-]'))
          message: names that start with system or sendan are the system's. Choose another.
          reason: Forbidden
        - expression: >-
            variables.resource != 'persistentvolumes' || request.operation != 'DELETE' ||
            ('csi.sendan.dev/kept-until' in oldObject.metadata.?annotations.orValue({}) &&
              !oldObject.spec.?claimRef.?namespace.orValue('').matches({{ values.systemNamespace }})) ||
            authorizer.group('').resource('persistentvolumes').check('create').allowed()
          message: you may delete only the PersistentVolume that is kept for one of your deleted claims. Delete the claim first.
          reason: Forbidden
        - expression: >-
            variables.resource != 'persistentvolumeclaims' || object == null ||
            !('csi.sendan.dev/lost-volume' in object.metadata.?annotations.orValue({})) ||
            (oldObject != null &&
              oldObject.metadata.?annotations[?'csi.sendan.dev/lost-volume'].orValue('') ==
                object.metadata.annotations['csi.sendan.dev/lost-volume'])
          message: only the CSI driver writes csi.sendan.dev/lost-volume. For a claim's data, name a Backup in dataSourceRef.
          reason: Forbidden
        - expression: request.?subResource.orValue('') != 'proxy'
          message: the API server is no proxy for members. Use kubectl port-forward.
          reason: Forbidden
        - expression: >-
            variables.resource != 'priorityclasses.scheduling.k8s.io' || object == null || !object.?globalDefault.orValue(false)
          message: a global default would apply to system pods too. Name the class in each pod.
          reason: Forbidden
        - expression: >-
            variables.resource != 'customresourcedefinitions.apiextensions.k8s.io' ||
            !variables.metadata.exists(it, it.name.matches('[.](k8s[.]io|kubernetes[.]io|sendan[.]dev)$'))
          message: this API group is Kubernetes' or Sendan's. Choose another, or ask an administrator for an Addon.
          reason: Forbidden
        - expression: >-
            variables.resource != 'customresourcedefinitions.apiextensions.k8s.io' ||
            object == null || !object.spec.?conversion.?webhook.?clientConfig.?url.hasValue()
          message: the API server calls no URL for a member. Name a Service.
          reason: Forbidden
    ---
    # Last, so that all is in force once this is. No token is issued before it has been seen to refuse.
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: sendan-members}
    spec: {policyName: sendan-members, validationActions: [Deny]}
