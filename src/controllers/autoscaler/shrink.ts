import {
  controllerKind,
  markedSafeToEvict,
  safeLocalVolumes,
  scaleDownDisabled,
  whyMustFinish,
} from "../../api/eviction.js";
import type { Machine } from "../../api/machine.js";
import type { Pod } from "../../kube/objects/kinds.js";
import { isDeleting, namespacedName } from "../../kube/objects/objects.js";
import { budgetsCovering } from "../../kube/objects/scheduler.js";
import { sum } from "../../rightsize/statistics.js";
import { isExpendable, type Placement, place, requestedMemory } from "./fit.js";
import { isDaemon, unschedulable } from "./grow.js";
import { openPlacements, type SeenScaling } from "./placements.js";

/** The controllers that are known to make an evicted pod again, with nothing lost. */
const replicating = ["ReplicaSet", "ReplicationController", "StatefulSet"];

/** Why this pod keeps its machine, if it does. These are the Cluster Autoscaler's defaults, and Jobs and spread too. */
export function whyUnmovable(pod: Pod, seen: Pick<SeenScaling, "budgets">): string | undefined {
  const { metadata, spec } = pod;
  const budgets = budgetsCovering(pod, seen.budgets);
  const budgetNames = budgets.map((budget) => budget.metadata.name).join(" and ");
  if (budgets.length > 1) return `cannot be evicted, since it is under the PodDisruptionBudgets ${budgetNames}`;
  if (budgets[0] && !budgets[0].status?.disruptionsAllowed) return `is held by the PodDisruptionBudget ${budgetNames}`;
  if (markedSafeToEvict(pod)) return undefined;
  const mustFinish = whyMustFinish(pod);
  if (mustFinish) return mustFinish;
  const kind = String(controllerKind(pod));
  if (!replicating.includes(kind)) return `belongs to a ${kind}, which may not make it again`;
  if (metadata.namespace === "kube-system" && !budgets[0]) return "is in kube-system, and has no PodDisruptionBudget";

  const mayBeLost = metadata.annotations?.[safeLocalVolumes]?.split(",").map((name) => name.trim()) ?? [];
  const local = spec?.volumes?.find(
    ({ name, hostPath, emptyDir }) =>
      (hostPath || (emptyDir && emptyDir.medium !== "Memory")) && !mayBeLost.includes(name),
  );
  if (local) return `keeps data on the machine, in the volume ${local.name}`;
  const mustSpread = spec?.topologySpreadConstraints?.some(
    ({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule",
  );
  return mustSpread ? "must stay spread out" : undefined;
}

const moves = (pod: Pod): boolean => !isDaemon(pod) && !isDeleting(pod);

function whyKept(name: string, seen: SeenScaling): string | undefined {
  const node = seen.nodes.find(({ metadata }) => metadata.name === name);
  if (node?.metadata.annotations?.[scaleDownDisabled] === "true") return `its Node is annotated ${scaleDownDisabled}`;
  for (const pod of seen.pods) {
    const why = pod.spec?.nodeName === name && moves(pod) && whyUnmovable(pod, seen);
    if (why) return `the pod ${namespacedName(pod.metadata)} ${why}`;
  }
  return undefined;
}

export interface Spares {
  /** The emptiest first. All of them could go, one after another. */
  machines: Machine[];
  /** Why one of the others stays, where that is not for want of room. */
  keptBecause: string[];
}

/** The machines above their pools' minimums whose pods would all fit on those that stay. */
export function spares(seen: SeenScaling): Spares {
  const movable = ({ pods }: Placement): Pod[] => pods.filter(moves);
  const known = seen.cluster.status?.autoscaler?.spare?.map(({ machine }) => machine) ?? [];
  // One that is already counted as spare comes first, so that near equals do not take turns and restart the wait.
  const rank = (placement: Placement): number =>
    known.includes(placement.name)
      ? known.indexOf(placement.name) - known.length
      : sum(movable(placement).map(requestedMemory));
  // A pod that moves can preempt an expendable one.
  const lasting = seen.pods.filter((pod) => !isExpendable(pod));
  const fullestFirst = openPlacements({ ...seen, pods: lasting }).sort((a, b) => rank(b) - rank(a));
  // A pod that is stuck for another cause keeps its room, or the pool would grow for it again.
  let placements = unschedulable(seen).reduce((all, pod) => place(pod, all) ?? all, fullestFirst);
  const above = new Map(
    seen.pools.map(({ metadata, spec }) => [metadata.name, spec.replicas - (spec.autoscale?.min ?? Infinity)]),
  );

  const result: Spares = { machines: [], keptBecause: [] };
  for (const { name } of placements.toReversed()) {
    const machine = seen.machines.find(({ metadata }) => metadata.name === name);
    const left = above.get(machine?.spec.pool ?? "") ?? 0;
    const placement = placements.find((one) => one.name === name);
    if (!machine || !placement || left <= 0) continue;

    const pods = movable(placement).sort((a, b) => requestedMemory(b) - requestedMemory(a));
    const others = placements.filter((other) => other !== placement);
    const without = pods.reduce<Placement[] | undefined>((rest, pod) => rest && place(pod, rest), others);
    if (!without) continue;
    const why = whyKept(name, seen);
    if (why) result.keptBecause.push(`${name} stays: ${why}`);
    else {
      placements = without;
      above.set(machine.spec.pool, left - 1);
      result.machines.push(machine);
    }
  }
  return result;
}
