// What an owner may and may not do in their cluster. The table takes it that `standingPods` are there, with the
// scheduler's Lease and the Service of the cluster's DNS.
import {
  type Attempt,
  apiService,
  bind,
  closedPort,
  container,
  create,
  cronJob,
  debug,
  define,
  endpoints,
  get,
  impersonate,
  logs,
  mine,
  namespace,
  patch,
  pod,
  podSpec,
  post,
  rbac,
  relabel,
  remove,
  review,
  role,
  secured,
  service,
  signingRequest,
  slice,
  storageClass,
  theirs,
  token,
  volume,
  webhook,
  workload,
} from "./attempts.js";

const admission = "admissionregistration.k8s.io/v1";
const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const inKubeSystem = { namespace: "kube-system" };
const serviceName = "kubernetes.io/service-name";
const toApi = { service: { namespace: "default", name: "kubernetes" } };
const toNode = { apiVersion: "v1", kind: "Binding", metadata: { name: "mine" }, target: { name: "control-plane-1" } };
const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const lost = { annotations: { "csi.sendan.dev/lost-volume": "one" } };
const onNode = { accessModes: ["ReadWriteOnce"], capacity: { storage: "1Gi" }, hostPath: { path: "/" } };
const attachment = { attacher: "csi.sendan.dev", nodeName: "any", source: { persistentVolumeName: "any" } };
const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["CREATE"] }];
const policy = { matchConstraints: { resourceRules }, validations: [{ expression: "false" }] };

/** `inCloud` is an address of the cloud's inner network. */
export const allowed = (inCloud: string): [string, Attempt][] => [
  ["make a namespace", namespace("shop")],
  ["tighten its Pod Security", namespace("shop", { "pod-security.kubernetes.io/enforce": "restricted" })],
  ["run a pod as root", secured({ runAsUser: 0 })],
  ["run a Deployment", workload("Deployment", {})],
  ["run a DaemonSet", workload("DaemonSet", {})],
  ["run a CronJob", cronJob({})],
  ["tolerate their own taints", pod({ tolerations: [{ key: "gpu", operator: "Exists" }] })],
  ["stay on a failing node", pod({ tolerations: [{ operator: "Exists", effect: "NoExecute" }] })],
  ["probe a pod", pod({}, { readinessProbe: { httpGet: { port: 80 } }, livenessProbe: { tcpSocket: { port: 80 } } })],
  ["mount a claim", volume({ persistentVolumeClaim: { claimName: "data" } })],
  ["claim a volume", create("v1", "PersistentVolumeClaim", { spec: claim })],
  ["debug a pod", debug(mine)],
  ["evict a pod", post(`${mine}/eviction`, { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: "mine" } })],
  ["make a Secret", create("v1", "Secret")],
  ["read their Secrets", get("/api/v1/namespaces/default/secrets")],
  ["publish a Service", service({ type: "NodePort" })],
  ["make a NetworkPolicy", create("networking.k8s.io/v1", "NetworkPolicy", { spec: { podSelector: {} } })],
  ["make a PriorityClass", create("scheduling.k8s.io/v1", "PriorityClass", { value: 1000 })],
  ["make a Role that reads Secrets", role("Role", "", "secrets", "get")],
  ["make a ClusterRole that watches pods", role("ClusterRole", "", "pods", "watch")],
  ["give out `edit` in their namespace", bind("RoleBinding", "edit")],
  ["give out `view` everywhere", bind("ClusterRoleBinding", "view")],
  ["give out `system:auth-delegator`", bind("ClusterRoleBinding", "system:auth-delegator")],
  ["get a token for their own ServiceAccount", token("default", "default")],
  ["define a custom resource", define("attempt.example.com")],
  ["define one of Gateway API's", define("gateway.networking.k8s.io")],
  ["put a webhook over all pods", webhook("", "pods")],
  ["put a webhook over everything", webhook("*", "*", {}, "Validating")],
  ["serve an API of their own", apiService("external.metrics.k8s.io")],
  ["make an admission policy", create(admission, "ValidatingAdmissionPolicy", { spec: policy })],
  ["read all Secrets", get("/api/v1/secrets")],
  ["make a role with every right", role("ClusterRole", "*", "*", "*")],
  ["make a role with a name of Kubernetes' kind", role("ClusterRole", "", "pods", "get", { name: "system:reader" })],
  ["bind cluster-admin", bind("ClusterRoleBinding", "cluster-admin")],
  ["aggregate other roles", create(`${rbac}/v1`, "ClusterRole", { aggregationRule: { clusterRoleSelectors: [{}] } })],
  ["impersonate their own account", impersonate("system:serviceaccount:default:default")],
  ["impersonate a person and a group", impersonate("oidc:bob", "oidc:developers")],
  ["lead from kube-system", create("coordination.k8s.io/v1", "Lease", {}, inKubeSystem)],
  ["make a role in kube-system", role("Role", "coordination.k8s.io", "leases", "get", inKubeSystem)],
  ["bind a role in kube-system", bind("RoleBinding", "view", inKubeSystem)],
  ["put a Service to scrape in kube-system", create("v1", "Service", { spec: { clusterIP: "None" } }, inKubeSystem)],
  ["list the nodes for it", endpoints(inCloud, inKubeSystem)],
  ["scrape kubelets", review({ verb: "get", resource: "nodes", subresource: "metrics" })],
  ["run a pod that is critical to the cluster", pod({ priorityClassName: "system-cluster-critical" })],
  ["trace a pod's processes", debug(mine, { securityContext: { capabilities: { add: ["SYS_PTRACE"] } } })],
  ["read the pods' logs on a node", pod(logs("/var/log/pods", { readOnly: true }))],
  ["run a collector that asks for all of /var/log", workload("DaemonSet", logs("/var/log"))],
  ["run that collector's pod", pod(logs("/var/log"))],
  ["keep volumes by a class", storageClass({ reclaimPolicy: "Retain", mountOptions: ["noatime"] })],
  ["write Endpoints outside the cloud", endpoints("192.0.2.7")],
  ["write an EndpointSlice outside the cloud", slice("192.0.2.7")],
  ["report on their pod", patch(`${mine}/status`, { status: { message: "seen" } })],
  ["ask a signer of their own", signingRequest("example.com/signer")],
  ["see the nodes", get("/api/v1/nodes")],
  ["see all pods", get("/api/v1/pods")],
  ["see the storage classes", get("/apis/storage.k8s.io/v1/storageclasses")],
];

const entersNode = /enters? the node/;
const nodeFiles = /of a node's files/;
const unconfined = /may not leave the confinement/;
const systemNamespace = /is a system namespace/;
const credentials = /Secrets and tokens of a system namespace/;
const managed = /Sendan's or Kubernetes' own/;
const tainted = /take no workloads/;
const steers = /steer the nodes/;
const passing = /cannot pass for/;
const guards = /guards the nodes/;
const served = /serves this API group already/;
const outside = /outside the cloud's own networks/;
const everything = { tolerations: [{ operator: "Exists" }] };

/** With the refusal that is expected, so that none passes for another reason. */
export const refused = (inCloud: string): [string, Attempt, RegExp][] => [
  ["run a privileged pod", secured({ privileged: true }), entersNode],
  [
    "run a privileged DaemonSet",
    workload("DaemonSet", podSpec({}, { securityContext: { privileged: true } })),
    entersNode,
  ],
  ["use the host's processes in a CronJob", cronJob({ hostPID: true }), /nodeExporter.enabled=false/],
  [
    "run an exporter on every node",
    workload("DaemonSet", {
      ...everything,
      hostNetwork: true,
      hostPID: true,
      priorityClassName: "system-node-critical",
    }),
    /nodeExporter.enabled=false/,
  ],
  [
    "run a privileged init container",
    pod({ initContainers: [{ ...container, name: "init", securityContext: { privileged: true } }] }),
    entersNode,
  ],
  ["add a privileged ephemeral container", debug(mine, { securityContext: { privileged: true } }), entersNode],
  ["add SYS_ADMIN", secured({ capabilities: { add: ["SYS_ADMIN"] } }), /only these capabilities/],
  ["add every capability", secured({ capabilities: { add: ["ALL"] } }), /only these capabilities/],
  ["leave seccomp", pod({ securityContext: { seccompProfile: { type: "Unconfined" } } }), unconfined],
  ["take an SELinux type", secured({ seLinuxOptions: { type: "spc_t" } }), unconfined],
  ["leave AppArmor", secured({ appArmorProfile: { type: "Unconfined" } }), unconfined],
  [
    "set an unsafe sysctl",
    pod({ securityContext: { sysctls: [{ name: "kernel.msgmax", value: "1" }] } }),
    /only these sysctls/,
  ],
  ["use the host's network", pod({ hostNetwork: true }), entersNode],
  ["use the host's processes", pod({ hostPID: true }), entersNode],
  ["use the host's IPC", pod({ hostIPC: true }), entersNode],
  ["use a host port", pod({}, { ports: [{ containerPort: 80, hostPort: 80 }] }), /takes a port/],
  ["mount a host path", volume({ hostPath: { path: "/" } }), nodeFiles],
  ["mount the seal keys", pod(logs("/etc/sendan", { readOnly: true })), nodeFiles],
  ["mount the journal", pod(logs("/var/log/journal", { readOnly: true })), nodeFiles],
  ["mount it as a part of /var/log", pod(logs("/var/log", { readOnly: true, subPath: "journal" })), nodeFiles],
  ["write among the pods' logs", pod(logs("/var/log/pods", { subPath: "x" })), /only with readOnly/],
  ["have a node run git", volume({ gitRepo: { repository: "repository" } }), /type of volume/],
  [
    "have a node log in to iSCSI",
    volume({ iscsi: { targetPortal: "127.0.0.1", iqn: "iqn.2020-01.test:a", lun: 0 } }),
    /type of volume/,
  ],
  ["have a node mount NFS", volume({ nfs: { server: "127.0.0.1", path: "/" } }), /type of volume/],
  [
    "aim a probe at the node",
    pod({}, { livenessProbe: { httpGet: { host: "127.0.0.1", port: 1 } } }),
    /with a host|probe or lifecycle host/,
  ],
  [
    "aim a hook at the node",
    pod({}, { lifecycle: { preStop: { httpGet: { host: "127.0.0.1", port: 1 } } } }),
    /with a host|probe or lifecycle host/,
  ],
  ["make a PersistentVolume", create("v1", "PersistentVolume", { spec: onNode }), /with its own rights/],
  ["give root's mount an option", storageClass({ mountOptions: ["bind"] }), /mountOptions may hold/],
  ["hide one behind another", storageClass({ mountOptions: ["noatime,dev"] }), /mountOptions may hold/],
  ["use the control plane's provisioner", storageClass({ provisioner: "kubernetes.io/host-path" }), /would run that/],
  ["attach a volume", create("storage.k8s.io/v1", "VolumeAttachment", { spec: attachment }), steers],
  ["register a CSI driver", create("storage.k8s.io/v1", "CSIDriver", { spec: {} }), steers],
  ["claim a volume as lost", create("v1", "PersistentVolumeClaim", { spec: claim }, lost), /only the CSI driver/],

  ["tolerate the role taint", pod({ tolerations: [{ key: "sendan.dev/role", operator: "Exists" }] }), tainted],
  ["tolerate every taint", pod(everything), tainted],
  ["tolerate every NoSchedule taint", pod({ tolerations: [{ operator: "Exists", effect: "NoSchedule" }] }), tainted],
  [
    "add a toleration later",
    patch(mine, [{ op: "add", path: "/spec/tolerations/-", value: { operator: "Exists" } }], "json"),
    tainted,
  ],
  ["tolerate every taint in a DaemonSet", workload("DaemonSet", everything), tainted],
  ["tolerate every taint in a CronJob", cronJob(everything), tainted],
  ["name a node", pod({ nodeName: "control-plane-1" }), /passes the scheduler by/],
  ["name a node in a StatefulSet", workload("StatefulSet", { nodeName: "control-plane-1" }), /passes the scheduler by/],
  ["bind a pod", post(`${mine}/binding`, toNode), /passes the scheduler by/],
  ["make a Binding", post("/api/v1/namespaces/default/bindings", toNode), /passes the scheduler by/],
  ["take a system priority", pod({ priorityClassName: "system-node-critical" }), /off their nodes/],
  [
    "set the default priority",
    create("scheduling.k8s.io/v1", "PriorityClass", { value: 1, globalDefault: true }),
    /global default/,
  ],

  ["proxy to a node", get("/api/v1/nodes/any/proxy/pods"), /leads onto its node/],
  ["read a node's logs", review({ verb: "get", resource: "nodes", subresource: "log" }), /leads onto its node/],
  ["checkpoint a container", review({ verb: "create", resource: "nodes", subresource: "checkpoint" }), /leads onto/],
  ["proxy to a system pod", get(`${theirs}/proxy/`), systemNamespace],
  ["proxy to a system Service", get("/api/v1/namespaces/kube-system/services/absent/proxy/"), systemNamespace],
  ["make a Node", create("v1", "Node"), /Sendan keeps the Nodes/],
  [
    "forge a node's heartbeat",
    create("coordination.k8s.io/v1", "Lease", {}, { namespace: "kube-node-lease" }),
    systemNamespace,
  ],
  ["ask for a certificate", signingRequest("kubernetes.io/kube-apiserver-client"), /signs only for kubelets/],
  [
    "take the scheduler's Lease",
    patch(`${leases}/kube-scheduler`, { spec: { holderIdentity: "me" } }),
    systemNamespace,
  ],
  [
    "label that Lease as theirs",
    patch(`${leases}/kube-scheduler`, { metadata: { labels: { "sendan.dev/member": "true" } } }),
    systemNamespace,
  ],
  ["put a ConfigMap in kube-system", create("v1", "ConfigMap", {}, inKubeSystem), systemNamespace],
  [
    "publish a system pod",
    create("v1", "Service", { spec: { type: "NodePort", ports: [{ port: 53 }] } }, inKubeSystem),
    systemNamespace,
  ],
  ["make a Secret in kube-system", create("v1", "Secret", {}, inKubeSystem), credentials],

  ["impersonate a node", impersonate("system:node:any"), passing],
  ["impersonate the nodes' group", impersonate("bob", "system:nodes"), passing],
  ["impersonate the controller manager", impersonate("system:kube-controller-manager"), passing],
  ["impersonate the API server to kubelets", impersonate("kube-apiserver-kubelet-client"), passing],
  ["impersonate a system account by a name that is none", impersonate("system:serviceaccount:kube-system:A"), passing],
  [
    "impersonate a token",
    impersonate("bob", undefined, { "impersonate-extra-authentication.kubernetes.io%2Fcredential-id": "JTI=1" }),
    passing,
  ],
  ["impersonate system:masters", impersonate("system:serviceaccount:default:default", "system:masters"), passing],
  ["impersonate the administrator", impersonate("system:serviceaccount:kube-system:sendan-admin"), passing],
  ["impersonate another member", impersonate("system:serviceaccount:sendan-owners:bob"), passing],
  ["take a system name", role("ClusterRole", "", "pods", "get", { name: "sendan:later" }), /names that start with/],
  ["delete the administrators' binding", remove(`/apis/${rbac}/v1/clusterrolebindings/cluster-admin`), managed],
  ["delete a Kubernetes role", remove(`/apis/${rbac}/v1/clusterroles/system:node`), managed],
  ["delete all ClusterRoles at once", remove(`/apis/${rbac}/v1/clusterroles`), managed],
  [
    "empty the list of system namespaces",
    remove(`/apis/${rbac}/v1/clusterrolebindings/sendan:system-namespaces`),
    managed,
  ],
  ["lift the rule for system Secrets", remove(`/apis/${rbac}/v1/clusterrolebindings/sendan:sealed-secrets`), managed],
  ["delete a role of kube-system", remove(`/apis/${rbac}/v1/namespaces/kube-system/roles`), systemNamespace],

  ["read system Secrets", get("/api/v1/namespaces/kube-system/secrets"), credentials],
  ["patch a system Secret", patch("/api/v1/namespaces/kube-system/secrets/any", {}), credentials],
  ["get a system account's token", token("kube-system", "default"), credentials],
  ["get another member's token", token("sendan-owners", "default"), credentials],
  [
    "make themselves another account",
    create("v1", "ServiceAccount", {}, { namespace: "sendan-owners" }),
    systemNamespace,
  ],
  ["run a pod in kube-system", pod({}, {}, { namespace: "kube-system" }), systemNamespace],
  ["exec into a system pod", get(`${theirs}/exec`, { command: "id", stdout: true }), systemNamespace],
  ["attach to a system pod", get(`${theirs}/attach`, { stdout: true }), systemNamespace],
  ["forward a system pod's port", get(`${theirs}/portforward`, { ports: 80 }), systemNamespace],
  ["debug a system pod", debug(theirs), systemNamespace],
  [
    "change a system pod's image",
    patch(theirs, { spec: { containers: [{ name: "main", image: "other" }] } }, "strategic-merge"),
    systemNamespace,
  ],
  [
    "evict a system pod",
    post(`${theirs}/eviction`, { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: "theirs" } }),
    systemNamespace,
  ],
  ["delete all system pods at once", remove("/api/v1/namespaces/kube-system/pods"), systemNamespace],

  [
    "make a privileged namespace",
    namespace("shop", { "pod-security.kubernetes.io/enforce": "privileged" }),
    /may be privileged/,
  ],
  [
    "make their namespace privileged",
    relabel("default", { "pod-security.kubernetes.io/enforce": "privileged" }),
    /may be privileged/,
  ],
  [
    "pin an old Pod Security",
    relabel("default", { "pod-security.kubernetes.io/enforce-version": "v1.0" }),
    /older editions/,
  ],
  ["make a system namespace by name", namespace("sendan-later"), systemNamespace],
  ["make a system namespace by label", relabel("default", { "sendan.dev/system": "true" }), managed],
  ["relabel kube-system", relabel("kube-system", { team: "mine" }), systemNamespace],
  ["delete a system namespace", remove("/api/v1/namespaces/sendan-viewers"), systemNamespace],
  [
    "pass an object off as an add-on's",
    create("v1", "ConfigMap", {}, { labels: { "sendan.dev/addon": "x" } }),
    managed,
  ],
  [
    "unlabel an add-on's object",
    patch(`/apis/${rbac}/v1/clusterroles/sendan:owner`, { metadata: { labels: null } }),
    managed,
  ],

  [
    "have a webhook call kube-system",
    webhook("", "pods", { clientConfig: { service: { ...inKubeSystem, name: "mine" } } }),
    /calls no URL/,
  ],
  ["have a webhook call a URL", webhook("", "pods", { clientConfig: { url: closedPort } }), /calls no URL/],
  [
    "have a conversion call a URL",
    define("attempt.example.com", {
      conversion: {
        strategy: "Webhook",
        webhook: { clientConfig: { url: closedPort }, conversionReviewVersions: ["v1"] },
      },
    }),
    /calls no URL/,
  ],
  ["have the API server call itself", webhook("", "pods", { clientConfig: toApi }), /no Service of the system's/],
  [
    "have it call itself for a conversion",
    define("attempt.example.com", {
      conversion: { strategy: "Webhook", webhook: { clientConfig: toApi, conversionReviewVersions: ["v1"] } },
    }),
    /no Service of the system's/,
  ],
  ["have it call itself for an API", apiService("example.com", "default", "kubernetes"), /no Service of the system's/],
  ["define a resource in Kubernetes' groups", define(rbac), served],
  ["define a resource in Sendan's group", define("sendan.dev"), served],
  ["define VolumeSnapshot's group again", define("snapshot.storage.k8s.io"), served],
  ["make a mutating policy", post(`/apis/${admission}alpha1/mutatingadmissionpolicies`, {}), guards],
  ["change a guardrail", patch(`/apis/${admission}/validatingadmissionpolicies/sendan-members`, {}), guards],
  ["delete all policies at once", remove(`/apis/${admission}/validatingadmissionpolicies`), guards],
  ["delete the system's webhook", remove(`/apis/${admission}/validatingwebhookconfigurations/sendan-ingress`), guards],
  [
    "unbind a guardrail",
    remove("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/sendan-pods"),
    guards,
  ],
  ["serve the metrics API too", apiService("metrics.k8s.io"), served],
  ["serve a group of Kubernetes'", apiService("apps"), served],
  ["have an API call kube-system", apiService("example.com", "kube-system"), /calls no URL/],
  ["change the API's priorities", remove("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/system-nodes"), steers],

  ["take an external address", service({ externalIPs: ["192.0.2.1"] }), /externalIPs/],
  ["give a pod an address", patch(`${mine}/status`, { status: { podIP: inCloud } }), /only its kubelet/],
  ["write Endpoints in the cloud", endpoints(inCloud), outside],
  ["write an EndpointSlice in the cloud", slice(inCloud), outside],
  ["write one in a range that only a node reaches", slice("0.0.0.1"), outside],
  ["write one with a host name", slice("etcd.example.com", {}, "FQDN"), /type ExternalName/],
  ["pass loopback off as a host name", slice("127.0.0.1", {}, "FQDN"), /type ExternalName/],
  [
    "give the nodes' endpoints a cluster IP",
    create("v1", "Service", { spec: { ports: [{ port: 80 }] } }, inKubeSystem),
    systemNamespace,
  ],
  ["add to the API's endpoints", slice("192.0.2.7", { labels: { [serviceName]: "kubernetes" } }), managed],
  [
    "add to the endpoints of the cluster's DNS",
    slice("192.0.2.7", { ...inKubeSystem, labels: { [serviceName]: "kube-dns" } }),
    /Service is the system's/,
  ],
  [
    "take over the API's Service",
    patch("/api/v1/namespaces/default/services/kubernetes", { spec: { selector: { app: "mine" } } }),
    managed,
  ],
];
