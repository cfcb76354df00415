import { safeToEvict } from "../../api/autoscale.js";
import type { Machine } from "../../api/machine.js";
import type { Pod } from "../../kube/kinds.js";
import { isDeleting, keyOf } from "../../kube/objects.js";
import { selects } from "../../kube/selector.js";
import { sum } from "../../rightsize/statistics.js";
import { openBerths, type SeenScaling } from "./berths.js";
import { type Berth, memoryOf, place } from "./fit.js";
import { isDaemon, unschedulable } from "./grow.js";

/** Why this pod keeps its machine, if it does. */
export function anchorOf(pod: Pod, { budgets }: Pick<SeenScaling, "budgets">): string | undefined {
  const { metadata, spec } = pod;
  const says = safeToEvict.map((key) => metadata.annotations?.[key]).find(Boolean);
  const budget = budgets.find(
    (one) =>
      one.metadata.namespace === metadata.namespace &&
      one.spec?.selector &&
      selects(one.spec.selector, metadata.labels) &&
      !one.status?.disruptionsAllowed,
  );
  if (budget) return `is held by the PodDisruptionBudget ${budget.metadata.name}`;
  if (says) return says === "true" ? undefined : "is marked as not safe to evict";
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (!owner) return "has no controller to make it again";
  if (owner.kind === "Job") return "would lose its Job's work";
  if (spec?.volumes?.some(({ hostPath }) => hostPath)) return "keeps data on the machine";
  const mustSpread = spec?.topologySpreadConstraints?.some(
    ({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule",
  );
  return mustSpread ? "must stay spread out" : undefined;
}

export interface Spares {
  /** The emptiest first. All of them could go, one after another. */
  machines: Machine[];
  /** Why one of the others stays, where that is not for want of room. */
  anchors: string[];
}

/** The machines above their pools' minimums whose pods would all fit on those that stay. */
export function spares(seen: SeenScaling): Spares {
  const movable = ({ pods }: Berth): Pod[] => pods.filter((pod) => !isDaemon(pod) && !isDeleting(pod));
  const known = seen.cluster.status?.autoscaler?.spare?.map(({ machine }) => machine) ?? [];
  // One that is already counted as spare comes first, so that near equals do not take turns and restart the wait.
  const rank = (berth: Berth): number =>
    known.includes(berth.name) ? known.indexOf(berth.name) - known.length : sum(movable(berth).map(memoryOf));
  const fullestFirst = openBerths(seen).sort((a, b) => rank(b) - rank(a));
  // A pod that is stuck for another cause keeps its room, or the pool would grow for it again.
  let berths = unschedulable(seen).reduce((all, pod) => place(pod, all) ?? all, fullestFirst);
  const above = new Map(
    seen.pools.map(({ metadata, spec }) => [metadata.name, spec.replicas - (spec.autoscale?.min ?? Infinity)]),
  );

  const result: Spares = { machines: [], anchors: [] };
  for (const { name } of berths.toReversed()) {
    const machine = seen.machines.find(({ metadata }) => metadata.name === name);
    const left = above.get(machine?.spec.pool ?? "") ?? 0;
    const berth = berths.find((one) => one.name === name);
    if (!machine || !berth || left <= 0) continue;

    const pods = movable(berth).sort((a, b) => memoryOf(b) - memoryOf(a));
    const others = berths.filter((other) => other !== berth);
    const without = pods.reduce<Berth[] | undefined>((rest, pod) => rest && place(pod, rest), others);
    if (!without) continue;
    const [anchor] = pods.flatMap((pod) => {
      const why = anchorOf(pod, seen);
      return why ? `${name} stays: the pod ${keyOf(pod.metadata)} ${why}` : [];
    });
    if (anchor) result.anchors.push(anchor);
    else {
      berths = without;
      above.set(machine.spec.pool, left - 1);
      result.machines.push(machine);
    }
  }
  return result;
}
