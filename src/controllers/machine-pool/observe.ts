import { Clusters } from "../../api/cluster.js";
import type { MachinePool } from "../../api/machine-pool.js";
import { clusterOf } from "../../api/names.js";
import { minorOf } from "../../api/versions.js";
import { type SeenPool, seenPool } from "../../domain/pool/state.js";
import type { Store } from "../../kube/client/store.js";
import { type Context, machinesOf, ownersOf, pauseOfMachines } from "../context.js";

export function observe({ store, now, attendedSince }: Context, pool: MachinePool): SeenPool {
  const { cluster } = ownersOf(store, pool);
  const attention = { startedAt: attendedSince(cluster), paused: pauseOfPool(store, pool) !== undefined };
  return seenPool(now(), pool, cluster, machinesOf(store, cluster), attention);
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
