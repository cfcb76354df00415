import { withinBounds } from "../api/autoscale.js";
import type { Cluster } from "../api/cluster.js";
import type { Machine } from "../api/machine.js";
import type { MachinePool } from "../api/machine-pool.js";
import type { Provider } from "../api/provider.js";
import { Failure } from "../errors.js";
import { wantedPools } from "./parts.js";
import { partition } from "./pool/partition.js";
import { seenPool } from "./pool/state.js";
import { wantedRelease } from "./release.js";
import { pendingRestore } from "./restores.js";

export interface PoolPlan {
  pool: string;
  /** How many machines are added, apart from replacements. */
  create: number;
  replace: { name: string; why: string }[];
  remove: string[];
}

/** What the controllers would do to the cluster's machines if this spec were applied, by their own rules. */
export function planFor(
  cluster: Cluster,
  provider: Pick<Provider, "metadata" | "status">,
  machines: Machine[],
  now = Date.now(),
): PoolPlan[] {
  const release = wantedRelease(cluster, provider);
  if (!release) throw new Failure(`the Provider ${provider.metadata.name} has no image for ${cluster.spec.version}`);
  const restore = pendingRestore(cluster);
  const restoring = restore ? { ...cluster, status: { ...cluster.status, restore: { id: restore.id } } } : cluster;
  const pools = wantedPools(restoring, release, now, provider);

  const planPool = (pool: MachinePool): PoolPlan => {
    const own = seenPool(now, pool, cluster, machines).machines;
    const size = pool.spec.asleep ? 0 : withinBounds(pool.spec, own.filter(({ retiring }) => !retiring).length);
    const { keepers, unwanted } = partition(own, size);
    const missing = size - keepers.length;
    const worstFirst = unwanted.toSorted((a, b) => Number(a.health === "healthy") - Number(b.health === "healthy"));
    const remove = worstFirst.splice(0, Math.max(unwanted.length - missing, 0)).map(({ name }) => name);
    const replace = worstFirst.map(({ name, why }) => ({ name, why }));
    return { pool: pool.metadata.name, create: missing - replace.length, replace, remove };
  };
  const dropped = machines.filter(
    ({ spec }) => !spec.retire && !pools.some(({ metadata }) => metadata.name === spec.pool),
  );
  return [
    ...pools.map(planPool),
    ...[...new Set(dropped.map(({ spec }) => spec.pool))].map((pool) => {
      const remove = dropped.filter(({ spec }) => spec.pool === pool).map(({ metadata }) => metadata.name);
      return { pool, create: 0, replace: [], remove };
    }),
  ];
}
