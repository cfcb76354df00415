import { type Cluster, Clusters } from "../api/cluster.js";
import { Failure, InputError } from "../errors.js";
import type { Client } from "../kube/client/client.js";
import { retryOnConflict } from "../kube/client/declare.js";
import { hasCode } from "../kube/client/transport.js";
import { patchBetween, sameJson } from "../kube/objects/merge-patch.js";
import { isDeleting } from "../kube/objects/objects.js";
import { explainRefusal } from "./refusals.js";
import { existing, typedName } from "./session.js";

export type Edit = (cluster: Cluster) => Cluster["spec"];

/** Changes a cluster's spec. If someone else wrote first, the edit is made again on what they wrote. */
export function editCluster(client: Client, seen: Cluster, change: Edit): Promise<Cluster> {
  const { name, namespace = "default", uid } = seen.metadata;
  return retryOnConflict(async (isRetry) => {
    const live = isRetry ? await existing({ client, namespace }, Clusters, name) : seen;
    if (isDeleting(live)) throw new Failure(`${name} is being deleted. See: sendan describe ${typedName(live)}`);
    if (live.metadata.uid !== uid) throw new Failure(`${name} was deleted and made again. Nothing was changed.`);
    const next = { ...live, spec: change(live) };
    const patch = patchBetween(live, next);
    if (!patch) return live;
    // A patch replaces the whole list of pools, so it must be made against the current version. Any other change, such
    // as a pause, would only keep losing to a busy cluster's status writes.
    const { resourceVersion } = live.metadata;
    const guard = sameJson(live.spec.workers, next.spec.workers) ? { uid } : { resourceVersion };
    return client.patch(Clusters, live.metadata, { ...patch, metadata: guard }).catch((error) => {
      throw explainRefusal(error, next, `${name}: `);
    });
  });
}

export async function createCluster(client: Client, cluster: Cluster): Promise<void> {
  const { name, namespace } = cluster.metadata;
  await client.create(Clusters, cluster).catch((error) => {
    if (hasCode(error, 409))
      throw new InputError(`the tenant ${namespace} already has a cluster ${name}. Choose another name.`);
    throw explainRefusal(error, cluster);
  });
}
