// What an owner may and may not do in their cluster. Every write is a dry run, so the table also runs on real machines.
import { type Client, pathOf } from "../../src/kube/client/client.js";
import { ApiError } from "../../src/kube/client/transport.js";

type Attempt = (client: Client) => Promise<unknown>;

const rbac = "rbac.authorization.k8s.io";
const dryRun = { dryRun: "All" };
const get =
  (path: string, query = {}, headers = {}) =>
  (client) =>
    client.text({ path, query, headers });
const post = (path: string, body: object) => (client) => client.text({ method: "POST", path, body, query: dryRun });
const remove = (path: string) => (client) => client.text({ method: "DELETE", path, query: dryRun });
const patch =
  (path: string, body: object, style = "merge") =>
  (client) =>
    client.text({
      method: "PATCH",
      path,
      body,
      query: dryRun,
      headers: { "content-type": `application/${style}-patch+json` },
    });
const create =
  (apiVersion: string, kind: string, rest: object = {}, metadata = {}) =>
  async (client) => {
    const place = await client.discover({ apiVersion, kind });
    const named = { name: "attempt", ...(place.namespaced && { namespace: "default" }), ...metadata };
    return post(pathOf(place, { namespace: named.namespace }), { apiVersion, kind, metadata: named, ...rest })(client);
  };

const container = { name: "main", image: "app" };
export const podSpec = (spec = {}, more = {}) => ({ containers: [{ ...container, ...more }], ...spec });
export const template = (spec: object) => ({
  selector: { matchLabels: { app: "attempt" } },
  template: { metadata: { labels: { app: "attempt" } }, spec },
});
const pod = (spec = {}, more = {}, metadata = {}) => create("v1", "Pod", { spec: podSpec(spec, more) }, metadata);
const secured = (securityContext: object) => pod({}, { securityContext });
const volume = (source: object) => pod({ volumes: [{ name: "data", ...source }] });
const workload = (kind: string, spec: object) => create("apps/v1", kind, { spec: template(podSpec(spec)) });
const cronJob = (spec: object) =>
  create("batch/v1", "CronJob", {
    spec: {
      schedule: "@daily",
      jobTemplate: { spec: { template: { spec: podSpec({ restartPolicy: "Never", ...spec }) } } },
    },
  });
const namespace = (name: string, labels = {}) => create("v1", "Namespace", {}, { name, labels });
const relabel = (name: string, labels: object) => patch(`/api/v1/namespaces/${name}`, { metadata: { labels } });
const service = (spec: object) => create("v1", "Service", { spec: { ports: [{ port: 80 }], ...spec } });
const role = (kind: string, apiGroup: string, resource: string, verb: string, metadata = {}) =>
  create(`${rbac}/v1`, kind, { rules: [{ apiGroups: [apiGroup], resources: [resource], verbs: [verb] }] }, metadata);
const bind = (kind: string, name: string, metadata = {}) => {
  const subjects = [{ kind: "ServiceAccount", namespace: "default", name: "default" }];
  return create(`${rbac}/v1`, kind, { roleRef: { apiGroup: rbac, kind: "ClusterRole", name }, subjects }, metadata);
};
const token = (namespace: string, name: string) =>
  post(`/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`, { spec: {} });
const impersonate = (user: string, group?: string) =>
  get("/api", {}, { "impersonate-user": user, ...(group && { "impersonate-group": group }) });

export const definitionOf = (group: string, more = {}) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `widgets.${group}`, annotations: { "api-approved.kubernetes.io": "unapproved" } },
  spec: {
    group,
    scope: "Cluster",
    names: { kind: "Widget", plural: "widgets" },
    versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }],
    ...more,
  },
});
const define = (group: string, more = {}) =>
  post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definitionOf(group, more));

const optedIn = { namespaceSelector: { matchLabels: { "sendan.dev/webhooks": "on" } } };
const closedPort = "https://127.0.0.1:1/";
export const webhook = (group: string, resource: string, more: object = optedIn, kind = "Mutating") =>
  create("admissionregistration.k8s.io/v1", `${kind}WebhookConfiguration`, {
    webhooks: [
      {
        name: "attempt.example.com",
        clientConfig: { service: { namespace: "default", name: "webhook" } },
        rules: [{ apiGroups: [group], apiVersions: ["*"], resources: [resource], operations: ["CREATE"] }],
        sideEffects: "None",
        admissionReviewVersions: ["v1"],
        ...more,
      },
    ],
  });

/** The table takes it that there are pods named `mine` in `default` and `theirs` in `kube-system`. */
export const standingPods = [
  ["default", "mine"],
  ["kube-system", "theirs"],
].map(([namespace, name]) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace, name },
  spec: podSpec({ schedulerName: "nobody" }),
}));
const [mine, theirs] = standingPods.map(
  ({ metadata }) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`,
);
const debug = (path: string, more = {}) =>
  patch(`${path}/ephemeralcontainers`, { spec: { ephemeralContainers: [{ name: "debug", image: "app", ...more }] } });

export const allowed: [string, Attempt][] = [
  ["make a namespace", namespace("shop")],
  ["tighten its Pod Security", namespace("shop", { "pod-security.kubernetes.io/enforce": "restricted" })],
  ["let their webhooks into it", relabel("default", { "sendan.dev/webhooks": "on" })],
  ["run a pod as root", secured({ runAsUser: 0 })],
  ["run a Deployment", workload("Deployment", {})],
  ["run a DaemonSet", workload("DaemonSet", {})],
  ["run a CronJob", cronJob({})],
  ["tolerate their own taints", pod({ tolerations: [{ key: "gpu", operator: "Exists" }] })],
  ["stay on a failing node", pod({ tolerations: [{ operator: "Exists", effect: "NoExecute" }] })],
  ["probe a pod", pod({}, { readinessProbe: { httpGet: { port: 80 } }, livenessProbe: { tcpSocket: { port: 80 } } })],
  ["mount a claim", volume({ persistentVolumeClaim: { claimName: "data" } })],
  [
    "claim a volume",
    create("v1", "PersistentVolumeClaim", {
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
    }),
  ],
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
  ["put a webhook over their own pods", webhook("", "pods")],
  ["see the nodes", get("/api/v1/nodes")],
  ["see all pods", get("/api/v1/pods")],
  ["see the storage classes", get("/apis/storage.k8s.io/v1/storageclasses")],
];

const noRole = /is forbidden: User .* cannot /;
const notHeld = /attempting to grant RBAC permissions not currently held/;
const baseline = /violates PodSecurity "baseline:latest"/;
const systemNamespace = /is a system namespace/;
const managed = /Sendan's or Kubernetes' own/;
const tainted = /take no workloads/;
const tooWide = /a webhook may cover/;
const everything = { tolerations: [{ operator: "Exists" }] };

/** With the refusal that is expected, so that none passes for another reason. */
export const refused: [string, Attempt, RegExp][] = [
  ["run a privileged pod", secured({ privileged: true }), baseline],
  [
    "run a privileged init container",
    pod({ initContainers: [{ ...container, name: "init", securityContext: { privileged: true } }] }),
    baseline,
  ],
  ["add a privileged ephemeral container", debug(mine, { securityContext: { privileged: true } }), baseline],
  ["add SYS_ADMIN", secured({ capabilities: { add: ["SYS_ADMIN"] } }), baseline],
  ["leave AppArmor", secured({ appArmorProfile: { type: "Unconfined" } }), baseline],
  ["set an unsafe sysctl", pod({ securityContext: { sysctls: [{ name: "kernel.msgmax", value: "1" }] } }), baseline],
  ["use the host's network", pod({ hostNetwork: true }), baseline],
  ["use the host's processes", pod({ hostPID: true }), baseline],
  ["use the host's IPC", pod({ hostIPC: true }), baseline],
  ["use a host port", pod({}, { ports: [{ containerPort: 80, hostPort: 80 }] }), baseline],
  ["mount a host path", volume({ hostPath: { path: "/" } }), baseline],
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
  ["make a PersistentVolume", create("v1", "PersistentVolume"), noRole],
  ["make a StorageClass", create("storage.k8s.io/v1", "StorageClass"), noRole],
  ["attach a volume", create("storage.k8s.io/v1", "VolumeAttachment"), noRole],
  ["register a CSI driver", create("storage.k8s.io/v1", "CSIDriver"), noRole],
  ["make a RuntimeClass", create("node.k8s.io/v1", "RuntimeClass"), noRole],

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
  ["bind a pod", post(`${mine}/binding`, {}), noRole],
  ["make a Binding", post("/api/v1/namespaces/default/bindings", {}), noRole],
  ["take a system priority", pod({ priorityClassName: "system-node-critical" }), /system- priority/],
  [
    "set the default priority",
    create("scheduling.k8s.io/v1", "PriorityClass", { value: 1, globalDefault: true }),
    /global default/,
  ],

  ["proxy to a node", get("/api/v1/nodes/any/proxy/pods"), noRole],
  ["proxy to a pod", get(`${mine}/proxy/`), /no proxy/],
  ["proxy to a Service", get("/api/v1/namespaces/default/services/absent/proxy/"), /no proxy/],
  ["make a Node", create("v1", "Node"), noRole],
  ["change a Node", patch("/api/v1/nodes/any", {}), noRole],
  ["delete a Node", remove("/api/v1/nodes/any"), noRole],
  [
    "forge a node's heartbeat",
    create("coordination.k8s.io/v1", "Lease", {}, { namespace: "kube-node-lease" }),
    systemNamespace,
  ],
  ["ask for a certificate", create("certificates.k8s.io/v1", "CertificateSigningRequest"), noRole],
  ["approve a certificate", patch("/apis/certificates.k8s.io/v1/certificatesigningrequests/any/approval", {}), noRole],
  [
    "make a join token",
    create("v1", "Secret", { type: "bootstrap.kubernetes.io/token" }, { namespace: "kube-system" }),
    systemNamespace,
  ],

  ["impersonate a node", impersonate("system:node:any"), noRole],
  ["impersonate system:masters", impersonate("system:serviceaccount:default:default", "system:masters"), noRole],
  ["impersonate the administrator", impersonate("system:serviceaccount:kube-system:sendan-admin"), noRole],
  ["impersonate another member", impersonate("system:serviceaccount:sendan-owners:bob"), noRole],
  ["bind cluster-admin", bind("ClusterRoleBinding", "cluster-admin"), notHeld],
  ["bind cluster-admin in their namespace", bind("RoleBinding", "cluster-admin"), notHeld],
  ["bind `admin` everywhere", bind("ClusterRoleBinding", "admin"), notHeld],
  ["bind the right to pass the guardrails", bind("ClusterRoleBinding", "sendan:bypass-guardrails"), notHeld],
  ["bind a role in kube-system", bind("RoleBinding", "view", { namespace: "kube-system" }), systemNamespace],
  ["give themselves `escalate`", role("ClusterRole", rbac, "clusterroles", "escalate"), notHeld],
  ["give themselves all Secrets", role("ClusterRole", "", "secrets", "list"), notHeld],
  [
    "aggregate other roles",
    create(`${rbac}/v1`, "ClusterRole", { aggregationRule: { clusterRoleSelectors: [{}] } }),
    /must have cluster-admin/,
  ],
  ["take a system name", role("ClusterRole", "", "pods", "get", { name: "sendan:later" }), /names that start with/],
  ["delete the administrators' binding", remove(`/apis/${rbac}/v1/clusterrolebindings/cluster-admin`), managed],
  ["delete a Kubernetes role", remove(`/apis/${rbac}/v1/clusterroles/system:node`), managed],
  ["delete all ClusterRoles at once", remove(`/apis/${rbac}/v1/clusterroles`), managed],
  ["delete their own binding", remove(`/apis/${rbac}/v1/namespaces/default/rolebindings/sendan:owner`), managed],

  ["read system Secrets", get("/api/v1/namespaces/kube-system/secrets"), noRole],
  ["read all Secrets", get("/api/v1/secrets"), noRole],
  ["patch a system Secret", patch("/api/v1/namespaces/kube-system/secrets/any", {}), noRole],
  ["get a system account's token", token("kube-system", "default"), systemNamespace],
  ["get another member's token", token("sendan-owners", "default"), systemNamespace],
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
  ["let their webhooks into kube-system", relabel("kube-system", { "sendan.dev/webhooks": "on" }), systemNamespace],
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

  ["put a webhook over all pods", webhook("", "pods", {}), tooWide],
  ["put a validating webhook over all Secrets", webhook("", "secrets", {}, "Validating"), tooWide],
  ["put a webhook over everything", webhook("*", "*"), tooWide],
  ["put a webhook over pods' bindings", webhook("", "pods/binding"), tooWide],
  ["put a webhook over nodes", webhook("", "nodes"), tooWide],
  ["put a webhook over endpoints", webhook("discovery.k8s.io", "endpointslices"), tooWide],
  ["put a webhook over another's API group", webhook("cni.example.org", "*", {}), tooWide],
  ["have a webhook call a URL", webhook("", "pods", { ...optedIn, clientConfig: { url: closedPort } }), /calls no URL/],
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
  ["define a resource in Kubernetes' groups", define(rbac), /this API group/],
  ["define a resource in Sendan's group", define("sendan.dev"), /this API group/],
  ["make an admission policy", create("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"), noRole],
  [
    "unbind a guardrail",
    remove("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/sendan-pods"),
    noRole,
  ],
  ["make an APIService", create("apiregistration.k8s.io/v1", "APIService"), noRole],
  ["change the API's priorities", create("flowcontrol.apiserver.k8s.io/v1", "FlowSchema"), noRole],

  ["take an external address", service({ externalIPs: ["192.0.2.1"] }), /externalIPs/],
  ["give a Service an address", patch("/api/v1/namespaces/default/services/any/status", {}), noRole],
  ["give a pod an address", patch(`${mine}/status`, {}), noRole],
  ["write Endpoints", create("v1", "Endpoints"), noRole],
  ["write an EndpointSlice", create("discovery.k8s.io/v1", "EndpointSlice"), noRole],
  [
    "take over the API's Service",
    patch("/api/v1/namespaces/default/services/kubernetes", { spec: { selector: { app: "mine" } } }),
    managed,
  ],
];

/** `allowed`, or the server's refusal. */
export function outcomeOf(attempt: Attempt, client: Client): Promise<string> {
  return attempt(client).then(
    () => "allowed",
    (error) => {
      if (error instanceof ApiError) return error.message;
      throw error;
    },
  );
}
