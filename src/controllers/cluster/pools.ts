import { withinBounds } from "../../api/autoscale.js";
import { shouldSleep, sleepers } from "../../api/hibernation.js";
import type { Machine } from "../../api/machine.js";
import { type MachinePool, MachinePools, strategy } from "../../api/machine-pool.js";
import { patchBetween } from "../../kube/merge-patch.js";
import type { SeenCluster } from "./observe.js";
import { inTurn } from "./order.js";
import { named, wantedPools } from "./parts.js";
import type { ClusterStep } from "./steps.js";

/** Brings the pools to what the spec asks for. A pool that the spec has dropped is emptied first, by its usual steps. */
export function poolSteps(seen: SeenCluster): ClusterStep[] {
  const { pools, machines } = seen;
  const wanted = wantedNow(seen);
  const dropped = pools.filter((pool) => !named(wanted, pool));
  const unattended = machines.find(
    ({ spec }) => ![...wanted, ...pools].some(({ metadata }) => metadata.name === spec.pool),
  );
  const emptied = dropped.map((pool) => ({ ...pool, spec: { ...pool.spec, replicas: 0, autoscale: undefined } }));

  return [...wanted, ...emptied, ...(unattended ? [emptyPoolFor(unattended)] : [])].flatMap((pool): ClusterStep[] => {
    const object = named(pools, pool);
    if (!object) return [{ do: "create", kind: MachinePools, object: pool }];
    // The autoscaler has the say only between the bounds, since the quota counts on them.
    const replicas = withinBounds(pool.spec, object.spec.replicas);
    const removeFirst = pool.spec.autoscale && object.spec.removeFirst;
    const spec = patchBetween(object.spec, { ...pool.spec, replicas, removeFirst });
    if (spec) return [{ do: "update", kind: MachinePools, object, patch: { spec } }];
    const isOver = dropped.includes(object) && !machines.some((machine) => machine.spec.pool === object.metadata.name);
    return isOver
      ? [{ do: "delete", kind: MachinePools, object, say: `removed the pool ${object.metadata.name}` }]
      : [];
  });
}

function wantedNow({ cluster, provider, release, pools, machines, now }: SeenCluster): MachinePool[] {
  const pinned = cluster.status?.release;
  if (!pinned) return [];
  return inTurn(wantedPools(cluster, pinned, now, provider), pools, machines, cluster.status?.hosted).map((pool) => {
    // While an upgrade waits to begin, so do the changes that came with it. A restore waits for nothing.
    const present = release !== pinned && named(pools, pool)?.spec.template;
    return present
      ? { ...pool, spec: { ...pool.spec, template: { ...present, restore: pool.spec.template.restore } } }
      : pool;
  });
}

/** Only a pool retires machines, so one that was deleted too early is made again to see them out. */
function emptyPoolFor({ metadata, spec }: Machine): MachinePool {
  const { cluster, pool, role, template } = spec;
  return {
    metadata: { name: pool, namespace: metadata.namespace, labels: metadata.labels },
    spec: { cluster, role, template, replicas: 0, strategy: strategy.parse({}) },
  };
}

/** Falling asleep and waking, which go on even while the rest of the spec cannot be met. */
export function sleepSteps({ cluster, pools, now }: SeenCluster): ClusterStep[] {
  const asleep = shouldSleep(cluster.spec.hibernation, now);
  return pools
    .filter(({ spec }) => sleepers.includes(spec.role) && Boolean(spec.asleep) !== asleep)
    .map((object) => ({ do: "update", kind: MachinePools, object, patch: { spec: { asleep: asleep || null } } }));
}
