// A small operator that does what upstream's do: it leads from kube-system, watches every Secret, and registers its own
// webhooks and aggregated API.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { hostname } from "node:os";
import { json } from "node:stream/consumers";
import { follow, log, runAgent, untilStopped } from "../../../src/agents/runtime.js";
import { whileLeading } from "../../../src/kube/controller/election.js";
import { ConfigMaps, Secrets } from "../../../src/kube/objects/kinds.js";
import { group, lease, reportsGroup, stamp } from "./names.js";

const read = (name: string) => readFileSync(`/tls/${name}`, "utf8");

/** The namespaces of the pods that its webhook was asked about. */
const stamped = new Set<string>();

const add = (path: string, value: unknown) => ({
  allowed: true,
  patchType: "JSONPatch",
  patch: btoa(JSON.stringify([{ op: "add", path, value }])),
});

/** v1 calls `text` what v2 calls `message`. */
function convert(greeting, apiVersion: string) {
  const words = greeting.spec.text ?? greeting.spec.message;
  return { ...greeting, apiVersion, spec: apiVersion.endsWith("/v1") ? { text: words } : { message: words } };
}

const webhooks = {
  "/convert": ({ objects, desiredAPIVersion }) => ({
    result: { status: "Success" },
    convertedObjects: objects.map((greeting) => convert(greeting, desiredAPIVersion)),
  }),
  "/default": ({ object }) => (object.spec.message ? { allowed: true } : add("/spec/message", "hello")),
  "/validate": ({ object }) =>
    object.spec.message === "go away" ? { allowed: false, status: { message: "that is rude" } } : { allowed: true },
  "/stamp": ({ object, namespace }) => {
    stamped.add(namespace);
    return add("/metadata/annotations", { ...object.metadata.annotations, [stamp]: "true" });
  },
};

/** Its aggregated API, which has one report of what it has seen. */
function reportsApi(path: string, seen: object) {
  const apiVersion = `${reportsGroup}/v1`;
  const resource = { name: "reports", singularName: "report", kind: "Report", namespaced: false, verbs: ["get"] };
  return {
    [`/apis/${apiVersion}`]: {
      apiVersion: "v1",
      kind: "APIResourceList",
      groupVersion: apiVersion,
      resources: [resource],
    },
    [`/apis/${apiVersion}/reports/seen`]: { apiVersion, kind: "Report", metadata: { name: "seen" }, ...seen },
  }[path];
}

/** Gives its authority to all that calls it. Its webhooks get their rules only now, so that its own pod could start. */
async function register(client) {
  const caBundle = btoa(read("ca.crt"));
  const patch = (path: string, body: object, style = "merge") =>
    client.json({ method: "PATCH", path, body, headers: { "content-type": `application/${style}-patch+json` } });
  const hook = (name: string, apiGroup: string, version: string, resource: string) => ({
    name: `${name}.${group}`,
    clientConfig: { caBundle },
    rules: [{ apiGroups: [apiGroup], apiVersions: [version], resources: [resource], operations: ["CREATE"] }],
  });
  const configure = (kind: string, ...webhooks: object[]) =>
    patch(
      `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations/greeter`,
      { webhooks },
      "strategic-merge",
    );

  await patch(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/greetings.${group}`, {
    spec: { conversion: { webhook: { clientConfig: { caBundle } } } },
  });
  await configure("validating", hook("validate", group, "v2", "greetings"));
  await configure("mutating", hook("default", group, "v2", "greetings"), hook("stamp", "", "v1", "pods"));
  await patch(`/apis/apiregistration.k8s.io/v1/apiservices/v1.${reportsGroup}`, { spec: { caBundle } });
}

runAgent(async (client, stop) => {
  const secrets = await follow(client, Secrets, stop).synced();
  const { data } = await client.get(ConfigMaps, {
    namespace: "kube-system",
    name: "extension-apiserver-authentication",
  });
  const frontProxy = { ca: data["requestheader-client-ca-file"], requestCert: true, rejectUnauthorized: false };

  async function answer(request) {
    const { pathname } = new URL(request.url, "https://operator");
    if (pathname in webhooks) {
      const { request: review, ...envelope } = await json(request);
      return { ...envelope, response: { uid: review.uid, ...webhooks[pathname](review) } };
    }
    return reportsApi(pathname, {
      caller: request.socket.authorized && request.headers["x-remote-user"],
      secrets: secrets.list().map(({ metadata }) => `${metadata.namespace}/${metadata.name}`),
      stamped: [...stamped],
    });
  }
  const server = createServer(
    { cert: read("tls.crt"), key: read("tls.key"), ...frontProxy },
    async (request, reply) => {
      const body = await answer(request);
      reply.writeHead(body ? 200 : 404, { "content-type": "application/json" }).end(JSON.stringify(body ?? {}));
    },
  );
  await once(server.listen(8443), "listening");

  const candidate = { client, lease, identity: hostname(), leaseSeconds: 60, onError: (error) => log(`${error}`) };
  await whileLeading(candidate, stop, async (leading) => {
    await register(client);
    await untilStopped(leading);
  });
});
