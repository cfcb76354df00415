import { type Cluster, Clusters } from "../../api/cluster.js";
import { NotYet, stalled } from "../../kube/conditions.js";
import type { Reconciler } from "../../kube/reconcile.js";
import { type Context, etcdAddresses, machinesOf, pauseOf } from "../context.js";
import { hostedHoldup } from "../hosted/links.js";
import { checkEveryMs, type DatabaseStep, decide, type SeenDatabase } from "./decide.js";

type Seen = SeenDatabase & { cluster: Cluster };

/** Keeps each cluster's etcd small, and brings it back from a full-database alarm. */
export function databaseController(context: Context): Reconciler<Cluster, Seen, DatabaseStep> {
  return {
    kind: Clusters,
    statusField: "database",
    deadlineMs: 15 * 60_000,
    paused: (cluster) => pauseOf(context.store, cluster),
    observe: (cluster) => observe(context, cluster),
    decide,
    act: (step, seen) => act(context, step, seen),
  };
}

async function observe({ store, guests, now }: Context, cluster: Cluster): Promise<Seen> {
  const machines = machinesOf(store, cluster, "etcd");
  const quotas = machines.map(({ spec }) => spec.template.etcdQuotaMiB ?? Infinity);
  return {
    cluster,
    etcd: await (await guests.of(cluster)).etcd.state(etcdAddresses(store, cluster)),
    quotaBytes: (cluster.status?.hosted ? cluster.spec.etcd.quotaMiB : Math.min(...quotas)) * 2 ** 20,
    changing:
      hostedHoldup(cluster, now()) !== undefined ||
      machines.some(({ spec, status }) => spec.retire || status?.health !== "healthy"),
  };
}

async function act({ store, guests }: Context, step: DatabaseStep, { cluster, quotaBytes }: Seen): Promise<void> {
  const { etcd } = await guests.of(cluster);
  switch (step.do) {
    case "compact":
      return etcd.compact(step.via);
    case "defragment":
      return etcd.defragment(step.member);
    case "move-leader":
      return etcd.moveLeader(step.from, step.to);
    case "disarm": {
      const { members } = await etcd.state(etcdAddresses(store, cluster));
      if (members.every(({ bytes }) => bytes < quotaBytes * 0.9)) return etcd.disarm(step.via);
      const message = "etcd is full of live data, and takes no writes. Delete objects, or raise spec.etcd.quotaMiB.";
      throw new NotYet(stalled("DatabaseFull", message, checkEveryMs));
    }
  }
}
