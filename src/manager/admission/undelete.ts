import type { Problem } from "../../api/checks.js";
import { type Cluster, clusterId } from "../../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../../api/deleted-cluster.js";
import { annotations } from "../../api/names.js";
import { keptName } from "../../api/storage-tenant.js";
import { mayUndelete, nothingToUndelete } from "../../domain/undelete.js";
import { ignore } from "../../kube/client/transport.js";
import type { Context } from "./context.js";

/** The deleted cluster that a new Cluster asks to be, or why it may not. Where there is no Tenant, no member may. */
export async function checkUndelete(
  cluster: Cluster,
  old: Cluster | undefined,
  { client, read, byMember }: Context,
): Promise<{ deleted?: DeletedCluster; refusal?: Problem }> {
  const { name, namespace = "" } = cluster.metadata;
  const id = cluster.metadata.annotations?.[annotations.undelete];
  if (id === undefined || id === old?.metadata.annotations?.[annotations.undelete]) return {};
  if (old) {
    const message = `only a new Cluster can be given ${annotations.undelete}. Delete the present ${name} first.`;
    return clusterId(old).startsWith(id) ? {} : { refusal: { field: "metadata.annotations", message } };
  }
  const [deleted, tenant] = await Promise.all([
    client.get(DeletedClusters, { name: keptName(cluster.metadata, id) }).catch(ignore(400)),
    read.tenant(namespace),
  ]);
  const isAllowed = deleted && mayUndelete(deleted, id, tenant) && (tenant || !byMember);
  return isAllowed ? { deleted } : { refusal: nothingToUndelete(cluster) };
}

/**
 * An undelete as a change to the deleted Cluster, so that an owner may keep what an administrator had set. Labels and
 * annotations of an administrator's that it leaves out are no change, since they are put back.
 */
export function asEdit(cluster: Cluster, { spec: { object } }: DeletedCluster): readonly [Cluster, Cluster] {
  const labels = { ...object.metadata.labels, ...cluster.metadata.labels };
  const annotations = { ...object.metadata.annotations, ...cluster.metadata.annotations };
  return [{ ...cluster, metadata: { ...cluster.metadata, labels, annotations } }, object];
}
