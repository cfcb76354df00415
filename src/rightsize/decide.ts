import type { KubeObject } from "../kube/objects/objects.js";
import {
  type AdmissionContext,
  clamp,
  declared,
  effective,
  limitBounds,
  qosClass,
  requestBounds,
  type Slot,
} from "./admission.js";
import type { Evidence } from "./evidence.js";
import { heapNeed } from "./heap.js";
import { kindAndName } from "./manifest/fields.js";
import { needUnderAutoscaler, targetsFor, whyNotRetarget } from "./retarget.js";
import { headroom } from "./safe.js";
import type { Settings } from "./settings.js";
import { inManifest } from "./subjects.js";
import { formatAmount, MiB, milliByteWarning, roundUp } from "./usage.js";

/** Each OOM kill raises memory by half. After this many raises, a leak is likelier than too small a limit. */
export const mostOomRaises = 3;
const oomRaise = 1.5;
/** An idle container must still be able to start, and to answer its probes. */
const floors = { memory: 32 * MiB, cpu: 25 };
/** Sizing that decides again each hour leaves little headroom, so it must not put off a raise. */
const hourlyRaiseBand = 0.01;

/** What every decision of one run shares. */
export interface Context extends AdmissionContext {
  settings: Settings;
  /** Whether a change to this autoscaler would be made together with the requests. */
  canEdit(autoscaler: KubeObject): boolean;
}

export interface Decision {
  action: "keep" | "raise" | "lower" | "set" | "skip";
  /** The request in the manifest, if it has one. */
  current: number | null;
  /** The request to have: `current` for `keep`, and nothing for `skip`. */
  recommended: number | null;
  /** Why it is skipped. */
  reason?: string;
  /** What kept `recommended` from the estimate. */
  cappedBy?: string;
  /** Present when the limit changes too. */
  limit?: { current: number; recommended: number };
  notes: string[];
}

/** The least that a request or a limit may be, and the report's note on why. */
export interface Need {
  amount: number;
  why?: string;
}

/** What to do with one request. */
export function decide(slot: Slot, evidence: Evidence, context: Context): Decision {
  const { resource } = slot;
  const { settings } = context;
  const current = declared(slot, "requests") ?? null;
  const notes = [...evidence.notes];
  const skip = (reason = ""): Decision => ({ action: "skip", current, recommended: null, reason, notes });

  const { oomKills, lowerBoundOnly } = evidence;
  const measured = oomKills ? needAfterOom(slot, evidence, context) : evidence.estimate;
  if (oomKills) notes.push(`OOM-killed ${times(oomKills.count)}, so its samples are only a lower bound`);
  const objection = whyLeaveAlone(slot, evidence, context);
  if (objection || measured === undefined) return skip(objection ?? evidence.doubt);

  const { amount: need, why } = greatest([{ amount: measured }, ...otherNeeds(slot, evidence, context)]);
  const keep: Decision = { action: "keep", current, recommended: current, notes };
  const band = settings.hourly && resource === "memory" && need > (current ?? 0) ? hourlyRaiseBand : settings.deadBand;
  // The allowance keeps 210 against 200, which is 0.05000000000000004 off, inside a band of 0.05.
  const inBand = current && Math.abs(1 - need / current) <= band + 1e-12;
  const isKept = oomKills ? current && need <= current : inBand;
  // If a running workload's request is not known, any new request might be lowering it.
  const present = evidence.fromCluster && !inManifest(slot) ? Infinity : effective(slot, "requests", context);
  if (!isKept && lowerBoundOnly && need < (present ?? 0)) return skip(lowerBoundOnly);
  if (why) notes.push(why);
  if (isKept) return keep;
  if (lowerBoundOnly) notes.push(`it may need more: ${lowerBoundOnly}`);

  const limit = settings.limits === "scale" ? scaledLimit(slot, roundUp(resource, need), evidence, context) : undefined;
  // A pod that is Guaranteed stays so, even when its limit must be above what it usually needs.
  const isGuaranteed = limit && qosClass(slot.workload, context) === "Guaranteed";
  const wanted = isGuaranteed ? Math.max(limit.amount, roundUp(resource, need)) : roundUp(resource, need);
  if (limit?.why) notes.push(limit.why);
  const bounds = requestBounds(slot, limit?.amount ?? effective(slot, "limits", context), context);
  const { amount, by: cappedBy } = clamp(resource, wanted, bounds);
  if (wanted === current) return keep;
  if (amount === undefined) return skip(`no request fits within ${cappedBy}`);

  const wayOut =
    cappedBy === "the limit" && settings.limits === "keep" ? ". Pass --limits scale to move the limit" : "";
  const held = `${formatAmount(resource, wanted)} is called for, but ${cappedBy} does not allow it${wayOut}`;
  const noCloser = current !== null && Math.sign(amount - current) * Math.sign(wanted - current) <= 0;
  if (noCloser && oomKills) return skip(held);
  if (cappedBy) notes.push(held);
  if (noCloser) return { ...keep, cappedBy };
  const action = current === null ? "set" : amount > current ? "raise" : "lower";
  const oldLimit = declared(slot, "limits");
  const moved =
    limit && oldLimit && limit.amount !== oldLimit ? { current: oldLimit, recommended: limit.amount } : undefined;
  return { action, current, recommended: amount, cappedBy, limit: moved, notes };
}

/** Reasons to leave a request alone, whatever was measured. */
function whyLeaveAlone(slot: Slot, evidence: Evidence, context: Context): string | undefined {
  const { workload, container, resource } = slot;
  for (const field of resource === "memory" ? (["requests", "limits"] as const) : []) {
    const question = milliByteWarning(container.resources[field]?.memory ?? "");
    if (question) return `${field}.memory: ${question}`;
  }
  if (evidence.estimate === undefined && !evidence.oomKills) return undefined;
  const autoscalers = container.longRunning ? context.autoscalers(workload) : [];
  const vpa = autoscalers.find((autoscaler) => autoscaler.controls?.(container.name, resource));
  if (vpa) return `${kindAndName(vpa.object)} sets this request, so it is left to that`;
  const targets = context.settings.allowHpa ? [] : targetsFor(slot, context);
  const [stuck] = targets.flatMap((target) => whyNotRetarget(slot, target, evidence, context) ?? []);
  if (stuck) return stuck;
  if ((evidence.oomKills?.raises ?? 0) >= mostOomRaises) {
    return `still OOM-killed after ${mostOomRaises} raises. Look for a leak, or set a limit by hand`;
  }
  return undefined;
}

/** What the request must cover besides the strategy's estimate. */
function otherNeeds(slot: Slot, evidence: Evidence, context: Context): Need[] {
  const { resource, container } = slot;
  const needs = needUnderAutoscaler(slot, evidence, context);
  if (context.settings.strategy === "safe") {
    // The floor only limits how far a request is lowered. One that is already below it is not raised.
    const amount = Math.min(floors[resource], effective(slot, "requests", context) || Infinity);
    needs.push({ amount, why: `no request is lowered or set below ${formatAmount(resource, floors[resource])}` });
  }
  if (resource === "memory" && container.leastMemory) {
    const { bytes, why } = container.leastMemory;
    needs.push({ amount: bytes, why: `it needs at least ${formatAmount(resource, bytes)}: ${why}` });
  }
  return needs;
}

/** A container that was killed had reached its limit, even if no sample saw it there. */
function needAfterOom(slot: Slot, { analysis, estimate, oomKills }: Evidence, context: Context): number | undefined {
  const request = effective(slot, "requests", context) ?? 0;
  const limit = effective(slot, "limits", context);
  // The limit has been raised since. Raising from the new one would never end while the kill is in the history.
  if (oomKills?.limit && limit && oomKills.limit < limit) return Math.max(oomRaise * oomKills.limit, estimate ?? 0);
  return oomRaise * Math.max(analysis?.peak ?? 0, oomKills?.limit ?? limit ?? 0, request) || undefined;
}

/** The limit keeps its proportion to the request, but stays clear of the peak, start-up included, and of the heap. */
function scaledLimit(slot: Slot, request: number, evidence: Evidence, context: Context): Need | undefined {
  const { resource, container } = slot;
  const current = declared(slot, "limits");
  if (!current) return undefined;
  const { oomKills, analysis, missedStart } = evidence;
  const peak = analysis?.peak ?? 0;
  const ratio = oomKills ? 1 : Math.max(1, current / (declared(slot, "requests") || current));
  const noLowerThan = ({ amount, why }: Need): Need => ({
    amount: Math.min(current, amount),
    why: `the limit goes no lower, because ${why}`,
  });
  const needs: Need[] = [{ amount: ratio * request }, { amount: oomKills ? current : 0 }];
  if (resource === "memory") {
    const heap = heapNeed(container, peak);
    needs.push({ amount: headroom * peak }, ...(heap ? [noLowerThan(heap)] : []));
  } else {
    needs.push(noLowerThan({ amount: headroom * peak, why: `use peaks at ${formatAmount(resource, peak)}` }));
    if (missedStart)
      needs.push(noLowerThan({ amount: current, why: "no start was measured, and a start may need all of it" }));
  }
  const { amount: wanted, why } = greatest(needs);
  if (wanted === current) return { amount: current, why };
  const { amount = current } = clamp(resource, roundUp(resource, wanted), limitBounds(slot, context));
  return { amount, why };
}

/** On a tie the first one wins, so that its note is the one that is shown. */
function greatest(needs: readonly Need[]): Need {
  return needs.reduce((most, need) => (need.amount > most.amount ? need : most));
}

function times(count: number): string {
  return count === 1 ? "once" : `${count} times`;
}
