// An autoscaler adds a replica when use passes request × target. So a new request comes with the target that keeps
// that product, and the workload scales at the same load as before.
import { effective, type Slot } from "./admission.js";
import type { UtilisationTarget } from "./autoscalers.js";
import type { Context, Need } from "./decide.js";
import type { Evidence } from "./evidence.js";
import { kindAndName } from "./manifest/fields.js";
import { headroom } from "./safe.js";
import { sum } from "./statistics.js";
import { formatAmount, roundUp } from "./usage.js";

/** An autoscaler's target, in percent, that must change together with a request. */
export interface Retarget {
  autoscaler: string;
  current: number;
  recommended: number;
}

/** The targets that divide this container's use by its request. */
export function targetsFor({ workload, container, resource }: Slot, context: Context): UtilisationTarget[] {
  const { name, longRunning } = container;
  return (longRunning ? context.autoscalers(workload) : [])
    .flatMap(({ targets }) => targets)
    .filter((target) => target.resource === resource && (target.container || name) === name);
}

/** The requests that the target is a percentage of. Undefined if a container has none: an HPA then does not scale. */
export function targetedRequest(slot: Slot, target: UtilisationTarget, context: Context): number | undefined {
  const requests = slot.workload.containers
    .filter(({ name, longRunning }) => longRunning && (target.container || name) === name)
    .map((container) => effective({ ...slot, container }, "requests", context) ?? 0);
  return requests.includes(0) ? undefined : sum(requests);
}

export function newPercent(percent: number, oldRequest: number, newRequest: number): number {
  return Math.max(1, Math.round((percent * oldRequest) / newRequest));
}

/** Why this target cannot move with the request, if it cannot. */
export function whyNotRetarget(
  slot: Slot,
  target: UtilisationTarget,
  { estimate = 0, lowerBoundOnly, oomKills }: Evidence,
  context: Context,
): string | undefined {
  const { resource, workload } = slot;
  const { object, percent, path } = target;
  const behind = targetedRequest(slot, target, context);
  const isKnown = percent !== undefined && behind !== undefined && !workload.pod.resources?.requests?.[resource];
  if (isKnown && path && context.canEdit(object)) return undefined;

  const cause = `${kindAndName(object)} targets ${resource} utilisation, so a new request would change the replica count`;
  const own = effective(slot, "requests", context) ?? 0;
  const request = roundUp(resource, Math.max(estimate, leastRequest(own, percent ?? 100)));
  if (!isKnown || lowerBoundOnly || oomKills || request === own) return `${cause}. Pass --allow-hpa to go on`;
  const pair = `${formatAmount(resource, request)} with a target of ${newPercent(percent, behind, behind - own + request)}%`;
  return `${cause}. ${pair} would scale at the same load, but the target cannot be changed from here. Pass --allow-hpa to change only the request`;
}

/** What the request must cover for the autoscalers' sake. */
export function needUnderAutoscaler(slot: Slot, evidence: Evidence, context: Context): Need[] {
  return targetsFor(slot, context).flatMap(({ object, percent }) => {
    const title = kindAndName(object);
    if (!percent) return [];
    if (!context.settings.allowHpa) {
      const amount = leastRequest(effective(slot, "requests", context) ?? 0, percent);
      return { amount, why: `the request covers the use at which ${title} adds a replica` };
    }
    if (context.settings.strategy !== "safe") return [];
    const amount = (100 * (evidence.analysis?.typical ?? 0)) / percent;
    return { amount, why: `the request keeps typical use at ${title}'s target of ${percent}%` };
  });
}

/** Under a rising load each replica fills up to the autoscaler's threshold, whatever the samples saw. */
function leastRequest(current: number, percent: number): number {
  return Math.min(current, (headroom * current * percent) / 100);
}
