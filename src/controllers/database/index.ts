import { type Cluster, Clusters } from "../../api/cluster.js";
import { waitUnless } from "../../domain/quorum.js";
import { stalled } from "../../domain/reasons/index.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { type Context, findControlPlane, whyPaused } from "../context.js";
import { watchClusterBasics, watchControlPlane } from "../watches.js";
import { checkEveryMs, type DatabaseStep, decide, type SeenDatabase } from "./decide.js";

type Seen = SeenDatabase & { cluster: Cluster };

/** Keeps each cluster's etcd small, and brings it back from its alarms. */
export function databaseController(context: Context): Reconciler<Cluster, Seen, DatabaseStep> {
  return {
    kind: Clusters,
    statusField: "database",
    deadlineMs: 15 * 60_000,
    paused: (cluster) => whyPaused(context.store, cluster),
    watches: [...watchClusterBasics(context), ...watchControlPlane()],
    observe: (cluster) => observe(context, cluster),
    decide,
    act: (step, seen) => act(context, step, seen),
  };
}

async function observe({ store, workloadClusters, now }: Context, cluster: Cluster): Promise<Seen> {
  const controlPlane = findControlPlane(store, cluster);
  const workloadCluster = await workloadClusters.of(cluster);
  const etcd = await workloadCluster.etcd.state(controlPlane.etcdMembers);
  const compared = etcd.members.filter(({ healthy, learner }) => etcd.corrupt && healthy && !learner);
  const checksums = compared.map(async (member) => [member.id, await workloadCluster.etcd.checksum(member)]);
  return {
    cluster,
    etcd,
    checksums: Object.fromEntries(await Promise.all(checksums)),
    quotaBytes: controlPlane.etcdQuotaMiB * 2 ** 20,
    changing: controlPlane.isEtcdChanging(now()),
  };
}

async function act(
  { store, workloadClusters }: Context,
  step: DatabaseStep,
  { cluster, quotaBytes }: Seen,
): Promise<unknown> {
  const { etcd } = await workloadClusters.of(cluster);
  switch (step.do) {
    case "compact":
      return etcd.compact(step.via);
    case "defragment":
      return etcd.defragment(step.member);
    case "move-leader":
      return etcd.moveLeader(step.from, step.to);
    case "remove-member":
      return waitUnless(await etcd.remove(step.via, step.member));
    case "clear-corruption":
      return etcd.disarm(step.via, "CORRUPT");
    case "disarm": {
      const { members } = await etcd.state(findControlPlane(store, cluster).etcdMembers);
      if (members.every(({ bytes }) => bytes < quotaBytes * 0.9)) return etcd.disarm(step.via, "NOSPACE");
      const message = "etcd is full of live data, and takes no writes. Delete objects, or raise spec.etcd.quotaMiB.";
      return stalled("DatabaseFull", message, checkEveryMs);
    }
  }
}
