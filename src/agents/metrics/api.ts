import { STATUS_CODES } from "node:http";
import { type Client, pathOf } from "../../kube/client/client.js";
import { ApiError } from "../../kube/client/transport.js";
import { Nodes, Pods } from "../../kube/objects/kinds.js";
import { type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import { authorise, type Caller } from "./callers.js";
import type { Kubelets } from "./kubelets.js";
import { metricsObject } from "./usage.js";

const [group, version] = ["metrics.k8s.io", "v1beta1"];
const apiVersion = `${group}/${version}`;
export const apiServiceName = `${version}.${group}`;

const subjects = { nodes: Nodes, pods: Pods };

const resources = Object.values(subjects).map(({ plural, kind, namespaced }) => ({
  name: plural,
  singularName: "",
  kind: `${kind}Metrics`,
  namespaced,
  verbs: ["get", "list"],
}));

/** What the API server reads to learn of this API. Without the OpenAPI documents it logs an error every minute. */
const descriptions = new Map<string, object>([
  [`/apis/${apiVersion}`, { apiVersion: "v1", kind: "APIResourceList", groupVersion: apiVersion, resources }],
  ["/openapi/v2", { swagger: "2.0", info: { title: group, version }, paths: {} }],
  ["/openapi/v3", { paths: {} }],
]);

interface Question {
  resource: keyof typeof subjects;
  namespace?: string;
  name?: string;
}

function parseQuestion(path: string): Question | undefined {
  const route =
    /^\/apis\/metrics\.k8s\.io\/v1beta1(?:\/namespaces\/([a-z0-9-]+))?\/(nodes|pods)(?:\/([a-z0-9][a-z0-9.-]*))?\/?$/;
  const [, namespace, resource, name] = route.exec(path) ?? [];
  if (resource === "nodes" && !namespace) return { resource, name };
  return resource === "pods" && (namespace || !name) ? { resource, namespace, name } : undefined;
}

/** Answers a GET, or throws the refusal as an ApiError. */
export async function answer(client: Client, kubelets: Kubelets, caller: Caller, url: URL): Promise<object> {
  const description = descriptions.get(url.pathname);
  if (description) return description;
  const question = parseQuestion(url.pathname);
  if (!question) throw new ApiError(404, "the server could not find the requested resource");
  if (["true", "1"].includes(url.searchParams.get("watch") ?? "")) throw new ApiError(405, "metrics cannot be watched");
  const { resource, name } = question;
  await authorise(client, caller, { ...question, group, verb: name ? "get" : "list" });

  const items = (await listSubjects(client, question, url.searchParams)).flatMap((object) => {
    const key = namespacedName(object.metadata);
    return metricsObject(object, resource === "nodes" ? kubelets.nodeMeasures(key) : kubelets.podMeasures(key)) ?? [];
  });
  const kind = `${subjects[resource].kind}Metrics`;
  if (!name) return { apiVersion, kind: `${kind}List`, metadata: {}, items };
  if (items.length === 0) throw new ApiError(404, `there are no metrics for ${resource} "${name}" yet`);
  return { apiVersion, kind, ...items[0] };
}

/** The API server's cache applies the selectors, so this agent keeps no copy of the pods. */
async function listSubjects(
  client: Client,
  { resource, namespace, name }: Question,
  query: URLSearchParams,
): Promise<KubeObject[]> {
  const selectors = name
    ? { fieldSelector: `metadata.name=${name}` }
    : { labelSelector: query.get("labelSelector") ?? "", fieldSelector: query.get("fieldSelector") ?? "" };
  const { items } = await client.json<{ items: KubeObject[] | null }>({
    path: pathOf(subjects[resource], { namespace }),
    query: { ...selectors, resourceVersion: "0" },
    headers: { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" },
  });
  return items ?? [];
}

export function failure(code: number, message: string): object {
  const reason = STATUS_CODES[code]?.replaceAll(" ", "");
  return { apiVersion: "v1", kind: "Status", status: "Failure", code, reason, message };
}
