import { customResourceDefinition, resources } from "../../api/crds.js";
import { group, systemNamespace } from "../../api/names.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import type { Conditions } from "../../kube/objects/conditions.js";
import { clusterWide } from "../../kube/objects/kinds.js";
import type { Kind, KubeObject } from "../../kube/objects/objects.js";
import { waitFor } from "../../time.js";
import { accessPolicies } from "./access-policies.js";

const Definitions = clusterWide<KubeObject & { status?: Conditions }>(
  "apiextensions.k8s.io/v1",
  "CustomResourceDefinition",
);

/** Sendan's kinds, the policies that they are not safe without, and the namespace of its secrets. */
export function apiObjects(): KubeObject[] {
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: systemNamespace } },
    ...accessPolicies(),
    ...resources.map(customResourceDefinition),
  ];
}

/** Applies `apiObjects`, and waits until the server serves the kinds. */
export async function installApi(client: Client): Promise<void> {
  await applyAll(client, apiObjects());
  for (const resource of resources) {
    const name = `${resource.plural}.${group}`;
    await waitFor(`the kind ${resource.kind} to be served`, async () => {
      const conditions = (await client.get(Definitions, { name }))?.status?.conditions;
      const established = conditions?.some(({ type, status }) => type === "Established" && status === "True");
      return established && client.discover(resource);
    });
  }
  await Promise.all(resources.map((resource) => openStorage(client, resource)));
}

/**
 * An API server connects to etcd for a custom kind at that kind's first request. In Kubernetes 1.34, that request is
 * now and then stranded for 40 s or more while later ones are answered (a bug of grpc-go before 1.77). So the first
 * request is this one, which can be given up, and not a user's write.
 */
async function openStorage(client: Client, kind: Kind): Promise<void> {
  const path = pathOf(kind, { namespace: systemNamespace, name: "none" });
  await waitFor(`the storage of ${kind.plural}`, async () => {
    await client.text({ path, timeoutMs: 3000 }).catch(ignore(404));
    return true;
  });
}

export async function applyAll(client: Client, objects: KubeObject[]): Promise<void> {
  await Promise.all(objects.map((object) => client.applyAny(object)));
}
