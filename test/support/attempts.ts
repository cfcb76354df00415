// Requests to try in a cluster. Every write is a dry run, so they also run on real machines.
import "reflect-metadata";
import { type Client, pathOf } from "../../src/kube/client/client.js";
import { ApiError } from "../../src/kube/client/transport.js";

export type Attempt = (client: Client) => Promise<unknown>;

export const rbac = "rbac.authorization.k8s.io";
const dryRun = { dryRun: "All" };
export const get =
  (path: string, query = {}, headers = {}) =>
  (client) =>
    client.text({ path, query, headers });
export const post = (path: string, body: object) => (client) =>
  client.text({ method: "POST", path, body, query: dryRun });
export const remove = (path: string) => (client) => client.text({ method: "DELETE", path, query: dryRun });
export const patch =
  (path: string, body: object, style = "merge") =>
  (client) =>
    client.text({
      method: "PATCH",
      path,
      body,
      query: dryRun,
      headers: { "content-type": `application/${style}-patch+json` },
    });
export const create =
  (apiVersion: string, kind: string, rest: object = {}, metadata = {}) =>
  async (client) => {
    const place = await client.discover({ apiVersion, kind });
    const named = { name: "attempt", ...(place.namespaced && { namespace: "default" }), ...metadata };
    return post(pathOf(place, { namespace: named.namespace }), { apiVersion, kind, metadata: named, ...rest })(client);
  };

export const container = { name: "main", image: "app" };
export const podSpec = (spec = {}, more = {}) => ({ containers: [{ ...container, ...more }], ...spec });
export const template = (spec: object) => ({
  selector: { matchLabels: { app: "attempt" } },
  template: { metadata: { labels: { app: "attempt" } }, spec },
});
export const pod = (spec = {}, more = {}, metadata = {}) =>
  create("v1", "Pod", { spec: podSpec(spec, more) }, metadata);
export const secured = (securityContext: object) => pod({}, { securityContext });
export const volume = (source: object) => pod({ volumes: [{ name: "data", ...source }] });
export const workload = (kind: string, spec: object) => create("apps/v1", kind, { spec: template(podSpec(spec)) });
export const cronJob = (spec: object) =>
  create("batch/v1", "CronJob", {
    spec: {
      schedule: "@daily",
      jobTemplate: { spec: { template: { spec: podSpec({ restartPolicy: "Never", ...spec }) } } },
    },
  });
export const namespace = (name: string, labels = {}) => create("v1", "Namespace", {}, { name, labels });
export const relabel = (name: string, labels: object) => patch(`/api/v1/namespaces/${name}`, { metadata: { labels } });
export const service = (spec: object) => create("v1", "Service", { spec: { ports: [{ port: 80 }], ...spec } });
export const role = (kind: string, apiGroup: string, resource: string, verb: string, metadata = {}) =>
  create(`${rbac}/v1`, kind, { rules: [{ apiGroups: [apiGroup], resources: [resource], verbs: [verb] }] }, metadata);
export const bind = (kind: string, name: string, metadata = {}) => {
  const subjects = [{ kind: "ServiceAccount", namespace: "default", name: "default" }];
  return create(`${rbac}/v1`, kind, { roleRef: { apiGroup: rbac, kind: "ClusterRole", name }, subjects }, metadata);
};
export const token = (namespace: string, name: string) =>
  post(`/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`, { spec: {} });
export const impersonate = (user: string, group?: string, more = {}) =>
  get("/api", {}, { "impersonate-user": user, ...(group && { "impersonate-group": group }), ...more });

/** Asks as a kubelet does about its callers. Where an object does not exist, admission is not reached. */
export const review = (resourceAttributes: object) => async (client) => {
  const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  const { status } = await client.json({ method: "POST", path, body: { spec: { resourceAttributes } } });
  if (!status.allowed) throw new ApiError(403, `User x cannot do that: ${status.reason}`);
};

export const endpoints = (ip: string, metadata = {}) =>
  create("v1", "Endpoints", { subsets: [{ addresses: [{ ip }], ports: [{ port: 80 }] }] }, metadata);
export const slice = (address: string, metadata = {}, addressType = "IPv4") =>
  create("discovery.k8s.io/v1", "EndpointSlice", { addressType, endpoints: [{ addresses: [address] }] }, metadata);
export const storageClass = (more: object) =>
  create("storage.k8s.io/v1", "StorageClass", { provisioner: "csi.sendan.dev", ...more });
export const apiService = (group: string, namespace = "default", name = "api") => {
  const spec = {
    group,
    version: "v9",
    groupPriorityMinimum: 1,
    versionPriority: 1,
    service: { namespace, name },
  };
  return create("apiregistration.k8s.io/v1", "APIService", { spec }, { name: `v9.${group}` });
};
export const logs = (path: string, mount = {}) =>
  podSpec(
    { volumes: [{ name: "logs", hostPath: { path } }] },
    { volumeMounts: [{ name: "logs", mountPath: path, ...mount }] },
  );
export const signingRequest = (signerName: string) => async (client) => {
  const { Pkcs10CertificateRequestGenerator } = await import("@peculiar/x509");
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await crypto.subtle.generateKey(algorithm, false, ["sign", "verify"]);
  const asked = await Pkcs10CertificateRequestGenerator.create({ name: "CN=me", keys, signingAlgorithm: algorithm });
  const spec = { request: btoa(asked.toString("pem")), signerName, usages: ["client auth"] };
  return create("certificates.k8s.io/v1", "CertificateSigningRequest", { spec })(client);
};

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
export const define = (group: string, more = {}) =>
  post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definitionOf(group, more));

export const closedPort = "https://127.0.0.1:1/";
export const webhook = (group: string, resource: string, more: object = {}, kind = "Mutating") =>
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
export const [mine, theirs] = standingPods.map(
  ({ metadata }) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`,
);
export const debug = (path: string, more = {}) =>
  patch(`${path}/ephemeralcontainers`, { spec: { ephemeralContainers: [{ name: "debug", image: "app", ...more }] } });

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
