import { type Cluster, Clusters, mayServeFormerMember } from "../../api/cluster.js";
import type { Machine } from "../../api/machine.js";
import { type MachinePool, sizeOf } from "../../api/machine-pool.js";
import { clusterOf } from "../../api/names.js";
import { minorOf } from "../../api/versions.js";
import type { Store } from "../../kube/client/store.js";
import { type Context, machinesOf, ownersOf, pauseOfMachines } from "../context.js";
import { type Attention, type Healing, healingOf } from "../../domain/pool/healing.js";
import { type Standing, standingOf } from "../../domain/pool/machine-state.js";

export interface SeenPool {
  now: number;
  /** Its `replicas` are 0 while it is asleep. */
  pool: MachinePool;
  cluster: Cluster;
  healing: Healing;
  /** Oldest first. */
  machines: Standing[];
}

export function observe({ store, now, attendedSince }: Context, pool: MachinePool): SeenPool {
  const { cluster } = ownersOf(store, pool);
  const attention = { startedAt: attendedSince(cluster), paused: pauseOfPool(store, pool) !== undefined };
  return seenPool(now(), pool, cluster, machinesOf(store, cluster), attention);
}

const formerMember = "someone who has left may have a session open on it";

export function seenPool(
  now: number,
  pool: MachinePool,
  cluster: Cluster,
  allMachines: Machine[],
  attention?: Attention,
): SeenPool {
  const healing = healingOf(now, pool, cluster, allMachines, attention);
  const own = allMachines.filter(({ spec }) => spec.pool === pool.metadata.name);
  const machines = own
    .map((machine) => standingOf(machine, pool, healing, now))
    .map((one) =>
      mayServeFormerMember(cluster, one.machine) ? { ...one, outdated: one.outdated ?? formerMember } : one,
    )
    .sort((a, b) => a.ordinal - b.ordinal);
  return { now, pool: { ...pool, spec: { ...pool.spec, replicas: sizeOf(pool) } }, cluster, healing, machines };
}

/** A manager restored from an old backup asks for an old version. No API server may go back to that. */
export function pauseOfPool(store: Store, pool: MachinePool): string | undefined {
  const cluster = store.get(Clusters, clusterOf(pool));
  const served = cluster?.status?.apiVersion;
  const isBehind =
    served && pool.spec.role === "control-plane" && minorOf(pool.spec.template.version) < minorOf(served);
  return (
    pauseOfMachines(store, cluster, pool.spec.role) ??
    (isBehind ? `its API servers have run ${served}, and cannot go back` : undefined)
  );
}
