import type { AutoscalerStatus } from "../../api/autoscale.js";
import type { MachinePool } from "../../api/machine-pool.js";
import { expecting, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, currentCondition, ready } from "../../kube/objects/conditions.js";
import { createdAt, namespacedName, timestamp } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import { type Growth, growth, patienceMs, unschedulable } from "./grow.js";
import { roomSeen, type SeenScaling } from "./placements.js";
import { type Spares, spares } from "./shrink.js";
import { withVolumes } from "./volumes.js";

export interface ScalingStep {
  do: "grow-pool" | "shrink-pool";
  pool: MachinePool;
  replicas: number;
  /** The machine that goes. */
  removeFirst?: string;
  say: string;
}

export interface ScalingState extends SeenScaling {
  growth: Growth;
  spares: Spares;
}

export function assessScaling(view: SeenScaling): ScalingState {
  const seen = { ...view, pods: withVolumes(view) };
  const needed = growth(seen);
  const needsNoMore = needed.more.size === 0 && !needed.awaited;
  return { ...seen, growth: needed, spares: needsNoMore ? spares(seen) : { machines: [], keptBecause: [] } };
}

/**
 * It grows at once, by all that is needed. It shrinks late, by one machine, and only while nothing else is going on.
 */
export function decide(seen: ScalingState): Decision<ScalingStep> {
  const steps = [grow, shrink].map((concern) => concern(seen)).find((some) => some.length > 0);
  if (steps) return take(...steps);
  const due = [
    ...unschedulable(seen).map((pod) => createdAt(pod) + patienceMs),
    ...departures(seen).map(({ at }) => at),
  ];
  // Nodes' annotations are not watched, so a machine that is kept is looked at again each minute.
  if (seen.spares.keptBecause.length > 0) due.push(seen.now + 60_000);
  return rest({ ...condition(seen), againMs: Math.min(...due.filter((at) => at > seen.now)) - seen.now });
}

function grow({ growth }: ScalingState): ScalingStep[] {
  return [...growth.more].map(([pool, { machines, pod }]) => {
    const replicas = pool.spec.replicas + machines;
    const say = `${pool.metadata.name} grows to ${replicas}, for pending pods such as ${namespacedName(pod.metadata)}`;
    return { do: "grow-pool", pool, replicas, say };
  });
}

/** Why no pool may shrink just now, if so. */
function unsettled(seen: ScalingState): string | undefined {
  const { pools, machines, now } = seen;
  const busy = pools.find((pool) => currentCondition(pool).state !== "ready");
  if (busy) return `the pool ${busy.metadata.name} is not Ready`;
  const leaving = machines.find(({ spec }) => spec.retire);
  if (leaving) return `${leaving.metadata.name} has not left yet`;
  const hasNewcomers = unschedulable(seen).some((pod) => now - createdAt(pod) < patienceMs);
  return hasNewcomers ? "new pods keep waiting for a place" : undefined;
}

function shrink(seen: ScalingState): ScalingStep[] {
  const due = !unsettled(seen) && departures(seen).find(({ at }) => at <= seen.now);
  if (!due) return [];
  const { pool, machine } = due;
  const replicas = pool.spec.replicas - 1;
  const say = `${pool.metadata.name} shrinks to ${replicas}: the pods of ${machine} fit elsewhere`;
  return [{ do: "shrink-pool", pool, replicas, removeFirst: machine, say }];
}

/** Each spare machine, since when it has been so, and when it may go. */
function departures({ spares, pools, cluster, now }: ScalingState) {
  return spares.machines.flatMap(({ metadata: { name: machine }, spec }) => {
    const pool = pools.find(({ metadata }) => metadata.name === spec.pool);
    const since = cluster.status?.autoscaler?.spare?.find((one) => one.machine === machine)?.since ?? timestamp(now);
    if (!pool?.spec.autoscale) return [];
    return { pool, machine, since, at: Date.parse(since) + parseDuration(pool.spec.autoscale.shrinkAfter) };
  });
}

function condition(seen: ScalingState): Condition {
  const { growth, spares } = seen;
  const [[stranded], [next]] = [growth.stranded, departures(seen)];
  if (stranded)
    return waiting("PodsDoNotFit", `the pod ${namespacedName(stranded.pod.metadata)} is pending: ${stranded.why}`);
  if (growth.awaited) return expecting("Growing", "pending pods wait for machines that are on their way");
  if (next && next.at <= seen.now) return waiting("Shrinking", `${next.machine} is spare, but ${unsettled(seen)}`);
  if (next) return expecting("Shrinking", `${next.machine} is spare, and may go from ${timestamp(next.at)}`);
  return ready(spares.keptBecause[0] ?? "the pools fit their pods");
}

export function autoscalerStatus(seen: ScalingState): AutoscalerStatus {
  return { spare: departures(seen).map(({ machine, since }) => ({ machine, since })), allocatable: roomSeen(seen) };
}
