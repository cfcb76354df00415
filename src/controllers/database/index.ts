import { type Cluster, Clusters } from "../../api/cluster.js";
import { Machines } from "../../api/machine.js";
import { clusterOf } from "../../api/names.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { NotYet, stalled, waiting } from "../../kube/objects/conditions.js";
import { type Context, etcdAddresses, machinesOf, pauseOf } from "../context.js";
import { hostedBlocker } from "../../domain/control-plane/hosted.js";
import { watchClusterBasics } from "../watches.js";
import { checkEveryMs, type DatabaseStep, decide, type SeenDatabase } from "./decide.js";

type Seen = SeenDatabase & { cluster: Cluster };

/** Keeps each cluster's etcd small, and brings it back from its alarms. */
export function databaseController(context: Context): Reconciler<Cluster, Seen, DatabaseStep> {
  return {
    kind: Clusters,
    statusField: "database",
    deadlineMs: 15 * 60_000,
    paused: (cluster) => pauseOf(context.store, cluster),
    watches: [
      ...watchClusterBasics(context),
      watch(Machines, {
        only: ({ spec }) => spec.role === "etcd",
        fields: ({ status }) => status?.health,
        wakes: clusterOf,
      }),
      watch(Clusters, { fields: ({ status }) => status?.hosted, wakes: (cluster) => cluster }),
    ],
    observe: (cluster) => observe(context, cluster),
    decide,
    act: (step, seen) => act(context, step, seen),
  };
}

async function observe({ store, workloadClusters, now }: Context, cluster: Cluster): Promise<Seen> {
  const machines = machinesOf(store, cluster, "etcd");
  const quotas = machines.map(({ spec }) => spec.template.etcdQuotaMiB ?? Infinity);
  const workloadCluster = await workloadClusters.of(cluster);
  const etcd = await workloadCluster.etcd.state(etcdAddresses(store, cluster));
  const compared = etcd.members.filter(({ healthy, learner }) => etcd.corrupt && healthy && !learner);
  const checksums = compared.map(async (member) => [member.id, await workloadCluster.etcd.checksum(member)]);
  return {
    cluster,
    etcd,
    checksums: Object.fromEntries(await Promise.all(checksums)),
    quotaBytes: (cluster.status?.hosted ? cluster.spec.etcd.quotaMiB : Math.min(...quotas)) * 2 ** 20,
    changing:
      hostedBlocker(cluster, now()) !== undefined ||
      machines.some(({ spec, status }) => spec.retire || status?.health !== "healthy"),
  };
}

async function act(
  { store, workloadClusters }: Context,
  step: DatabaseStep,
  { cluster, quotaBytes }: Seen,
): Promise<void> {
  const { etcd } = await workloadClusters.of(cluster);
  switch (step.do) {
    case "compact":
      return etcd.compact(step.via);
    case "defragment":
      return etcd.defragment(step.member);
    case "move-leader":
      return etcd.moveLeader(step.from, step.to);
    case "remove-member":
      if (await etcd.remove(step.via, step.member)) return;
      throw new NotYet(waiting("WaitingForEtcd", "waiting for etcd's members to settle", 1000));
    case "clear-corruption":
      return etcd.disarm(step.via, "CORRUPT");
    case "disarm": {
      const { members } = await etcd.state(etcdAddresses(store, cluster));
      if (members.every(({ bytes }) => bytes < quotaBytes * 0.9)) return etcd.disarm(step.via, "NOSPACE");
      const message = "etcd is full of live data, and takes no writes. Delete objects, or raise spec.etcd.quotaMiB.";
      throw new NotYet(stalled("DatabaseFull", message, checkEveryMs));
    }
  }
}
