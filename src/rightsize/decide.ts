import { formatDuration } from "../time.js";
import { clamp, declared, effective, limitBounds, requestBounds, type Slot, type Surroundings } from "./admission.js";
import { type Analysis, analyse, fewestSamples, steadyState } from "./analysis.js";
import { autoscalerOn } from "./policies.js";
import { type Settings, warmUpOf } from "./settings.js";
import { headroom, strategies } from "./strategies.js";
import {
  formatAmount,
  type Measurement,
  MiB,
  milliByteQuestion,
  type OomKills,
  type Resource,
  roundUp,
} from "./usage.js";

/** R7. Each round raises by half, and after this many the cause is not the size. */
export const mostOomRaises = 3;
const oomRaise = 1.5;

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

/** What the samples say, before any rule of the cluster is heard. */
export interface Evidence {
  analysis?: Analysis;
  /** The strategy's answer. Without one, `doubt` says why. */
  estimate?: number;
  doubt?: string;
  oomKills?: OomKills;
  notes: string[];
}

export function weigh(resource: Resource, { replicas, query }: Measurement, settings: Settings): Evidence {
  const analysis = analyse(replicas, warmUpOf(settings));
  if (!analysis) {
    const empty = replicas.every(({ values }) => values.length === 0);
    const asked = query ? `. The query was: ${query}` : "";
    return { doubt: empty ? `no samples${asked}` : "no samples after the warm-up. Shorten --warm-up", notes: [] };
  }
  const show = (amount: number) => formatAmount(resource, amount);
  const { startUp, growth, typical, peak, samples } = analysis;
  const estimate = strategies[settings.strategy][resource](steadyState(replicas, warmUpOf(settings)));
  const notes =
    samples < fewestSamples ? [`only ${samples} of the ${fewestSamples} samples that a firm figure needs`] : [];
  if (startUp && startUp.peak > headroom * estimate) {
    const took = formatDuration(startUp.durationMs);
    notes.push(`start-up (${took}) peaks at ${show(startUp.peak)}; the request is for the steady ${show(typical)}`);
  }
  if (resource === "cpu") return { analysis, estimate, notes };

  if (peak === 0) return { analysis, doubt: "the samples are zero: it was not running", notes };
  if (estimate === 0) {
    return { analysis, doubt: "most samples are zero. Leave out those from when it was not running", notes };
  }
  if (peak < MiB / 16)
    notes.push(`the largest sample is only ${Math.round(peak)} bytes. Is a unit such as Mi missing?`);
  if (peak > headroom * estimate && peak !== startUp?.peak && !growth) {
    notes.push(`use peaks at ${show(peak)}, well above the estimate. Keep any limit higher than that`);
  }
  if (growth) {
    const growing = `memory keeps growing, by ${show(growth.perHour)} an hour. Look for a leak, or measure for longer`;
    // A creep that the headroom absorbs for days is sized from where it has got to. The other rules are as published.
    const runsAway = 24 * growth.perHour > (headroom - 1) * typical || growth.total > typical / 2;
    if (runsAway && settings.strategy === "safe") return { analysis, doubt: growing, notes };
    notes.push(growing);
    if (runsAway) notes.push(`${settings.strategy} takes no account of growth, so use will outgrow its figure`);
  }
  return { analysis, estimate, notes };
}

/** What to do with one request. */
export function decide(slot: Slot, evidence: Evidence, around: Surroundings, settings: Settings): Decision {
  const { resource } = slot;
  const current = declared(slot, "requests") ?? null;
  const notes = [...evidence.notes];
  const skip = (reason = ""): Decision => ({ action: "skip", current, recommended: null, reason, notes });

  const { oomKills } = evidence;
  const need = oomKills ? needAfterOom(slot, evidence, around) : evidence.estimate;
  if (oomKills) notes.push(`OOM-killed ${times(oomKills.count)}, so its samples are only a lower bound`);
  const objection = objectionTo(slot, evidence, around, settings);
  if (objection || need === undefined) return skip(objection ?? evidence.doubt);

  const wanted = roundUp(resource, need);
  const keep: Decision = { action: "keep", current, recommended: current, notes };
  // The allowance keeps 210 against 200, which is 0.05000000000000004 off, inside a band of 0.05.
  const inBand = current && Math.abs(1 - need / current) <= settings.deadBand + 1e-12;
  if (oomKills ? current && need <= current : inBand) return keep;

  const limit = settings.limits === "scale" ? scaledLimit(slot, wanted, evidence, around) : undefined;
  const bounds = requestBounds(slot, limit?.recommended ?? effective(slot, "limits", around), around);
  const { amount, by: cappedBy } = clamp(resource, wanted, bounds);
  if (amount === undefined) return skip(`no request fits within ${cappedBy}`);

  const wayOut =
    cappedBy === "the limit" && settings.limits === "keep" ? ". Pass --limits scale to move the limit" : "";
  const held = `${formatAmount(resource, wanted)} is called for, but ${cappedBy} does not allow it${wayOut}`;
  const noCloser = current !== null && Math.sign(amount - current) * Math.sign(wanted - current) <= 0;
  if (noCloser && oomKills) return skip(held);
  if (cappedBy) notes.push(held);
  if (noCloser) return { ...keep, cappedBy };
  const action = current === null ? "set" : amount > current ? "raise" : "lower";
  return { action, current, recommended: amount, cappedBy, limit, notes };
}

/** Reasons to leave a request alone, whatever was measured. */
function objectionTo(slot: Slot, evidence: Evidence, around: Surroundings, settings: Settings): string | undefined {
  const { workload, container, resource } = slot;
  for (const field of resource === "memory" ? (["requests", "limits"] as const) : []) {
    const question = milliByteQuestion(container.resources[field]?.memory ?? "");
    if (question) return `${field}.memory: ${question}`;
  }
  if (evidence.estimate === undefined && !evidence.oomKills) return undefined;
  const autoscaler = settings.allowHpa ? undefined : autoscalerOn(workload, container.name, resource, around);
  if (autoscaler) {
    return `${autoscaler.title} targets ${resource} utilisation, so a new request would change the replica count. Pass --allow-hpa to go on`;
  }
  if ((evidence.oomKills?.raises ?? 0) >= mostOomRaises) {
    return `still OOM-killed after ${mostOomRaises} raises. Look for a leak, or set a limit by hand`;
  }
  return undefined;
}

/** R7. A container that was killed had reached its limit, even if no sample saw it there. */
function needAfterOom(
  slot: Slot,
  { analysis, estimate, oomKills }: Evidence,
  around: Surroundings,
): number | undefined {
  const request = effective(slot, "requests", around) ?? 0;
  const limit = effective(slot, "limits", around);
  // The limit has been raised since. Raising from the new one would never end while the kill is in the history.
  if (oomKills?.limit && limit && oomKills.limit < limit) return Math.max(oomRaise * oomKills.limit, estimate ?? 0);
  return oomRaise * Math.max(analysis?.peak ?? 0, oomKills?.limit ?? limit ?? 0, request) || undefined;
}

/** The limit keeps its proportion to the request, and a memory limit stays clear of the peak, start-up included. */
function scaledLimit(slot: Slot, request: number, evidence: Evidence, around: Surroundings): Decision["limit"] {
  const { resource } = slot;
  const current = declared(slot, "limits");
  if (!current) return undefined;
  const ratio = evidence.oomKills ? 1 : Math.max(1, current / (declared(slot, "requests") || current));
  const peak = resource === "memory" ? headroom * (evidence.analysis?.peak ?? 0) : 0;
  const wanted = Math.max(ratio * request, peak, evidence.oomKills ? current : 0);
  const { amount = current } = clamp(resource, roundUp(resource, wanted), limitBounds(slot, around));
  return amount === current ? undefined : { current, recommended: amount };
}

function times(count: number): string {
  return count === 1 ? "once" : `${count} times`;
}
