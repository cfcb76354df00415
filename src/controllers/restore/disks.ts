// What the cloud, or the pods, say of the disks that hold a cluster's data.
import { type Cluster, clusterId } from "../../api/cluster.js";
import { isHosted } from "../../api/hosting.js";
import type { Provider } from "../../api/provider.js";
import { forgottenRestores } from "../../domain/backups.js";
import { type Replay, replayInTags } from "../../domain/restores.js";
import { type ClusterParts, type Context, findControlPlane, listMachines } from "../context.js";

/**
 * Whether etcd's data is on no disk any more. Reports only raise the question: the answer comes from the cloud, or from
 * the pods, at this moment. A server in any state counts as a disk.
 */
export async function confirmDataGone(context: Context, cluster: Cluster, provider: Provider): Promise<boolean> {
  const { store, clouds, workloadClusters } = context;
  const { seemsEtcdLost, etcdMembers } = findControlPlane(store, cluster);
  if (!seemsEtcdLost || etcdMembers.length === 0) return false;
  const { etcd } = await workloadClusters.of(cluster);
  if (isHosted(cluster)) return (await Promise.all(etcdMembers.map((pod) => etcd.awaitsSnapshot(pod)))).every(Boolean);

  // This finds servers that the manager has no Machine for.
  const tags = { installation: clouds.installation, cluster: clusterId(cluster), role: "etcd" };
  if ((await (await clouds.open(provider)).compute.listServers(tags)).length > 0) return false;
  // A driver takes more care over one server than over a list, from which a part of the cloud that is down may be missing.
  for (const { spec } of listMachines(store, cluster, "etcd"))
    if ((await clouds.fetch(provider, spec.id, ["servers"])).servers.length > 0) return false;
  return (await etcd.state(etcdMembers)).answering.length === 0;
}

/** The changes of the restore that adopted machines tell of, whose replay may not have ended. */
export async function findForgottenReplay(
  { clouds }: Context,
  { cluster, machines }: ClusterParts,
  provider: Provider,
): Promise<Replay | undefined> {
  const restore = forgottenRestores(cluster, machines).at(-1);
  if (!restore) return undefined;
  const tags = { installation: clouds.installation, cluster: clusterId(cluster), role: "etcd", restore };
  const [server] = await (await clouds.open(provider)).compute.listServers(tags);
  return server && replayInTags(server.tags);
}
