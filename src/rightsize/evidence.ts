// What the samples alone say. The cluster's rules are applied afterwards, in decide.ts.
import { formatDuration } from "../time.js";
import { counted } from "../words.js";
import { type Analysis, analyse, fewestSamples, steadyState } from "./analysis.js";
import { headroom } from "./safe.js";
import { hour, measuredSpan, type Span } from "./series.js";
import { effectiveWarmUp, type Settings } from "./settings.js";
import { median } from "./statistics.js";
import { strategies } from "./strategies.js";
import { formatAmount, type Measurement, MiB, type OomKills, type Resource, type Series } from "./usage.js";

const fewestRuns = 3;

export interface Evidence {
  analysis?: Analysis;
  /** Each replica's samples after its start-up. */
  steady?: Series[];
  span?: Span;
  /** The strategy's answer. Without one, `doubt` says why. */
  estimate?: number;
  doubt?: string;
  /** Why the estimate may raise a request, and may not lower one. */
  lowerBoundOnly?: string;
  /** No container started while it was measured, so what a start needs is not known. */
  missedStart?: boolean;
  /** The samples are from a cluster's monitoring, and not from a file that someone chose. */
  fromCluster?: boolean;
  oomKills?: OomKills;
  notes: string[];
}

interface EvidenceOptions {
  /** A Job or an init container. All that it does is its work: none of it is start-up, and none a leak. */
  runsToCompletion: boolean;
  /** Where the source's history ends. */
  now: number;
}

export function gatherEvidence(
  resource: Resource,
  measurement: Measurement,
  { runsToCompletion, now }: EvidenceOptions,
  settings: Settings,
): Evidence {
  const { replicas, query, unusable, partial, until } = measurement;
  if (unusable) return { doubt: unusable, notes: [] };
  const usualWarmUp = effectiveWarmUp(settings);
  const warmUp = runsToCompletion && usualWarmUp === "auto" ? 0 : usualWarmUp;
  const found = analyse(replicas, warmUp);
  if (!found) {
    const empty = replicas.every(({ values }) => values.length === 0);
    const asked = query ? `. The query was: ${query}` : "";
    const none = partial ? `no samples, in a partial answer (${partial})` : "no samples";
    return { doubt: empty ? `${none}${asked}` : "no samples after the warm-up. Shorten --warm-up", notes: [] };
  }
  const analysis = runsToCompletion ? { ...found, growth: undefined, interval: undefined } : found;
  const span = measuredSpan(replicas);
  if (analysis.peak === 0) return { analysis, span, doubt: "the samples are zero: it was not running", notes: [] };

  const options = { runsToCompletion, hourly: settings.hourly };
  const steady = steadyState(replicas, warmUp);
  const estimate = strategies[settings.strategy][resource](steady, options);
  const lowerBoundOnly = partial
    ? `the store says that its answer is partial (${partial})`
    : (whyStale(span, now) ?? whyTooShort(span, analysis.samples, runsToCompletion, settings.minSpanMs));
  const notes = [...remarks(resource, analysis, estimate), ...hotReplica(resource, replicas, analysis)];
  const missedStart = measurement.missedStart && !analysis.startUp && !runsToCompletion;
  const evidence = { analysis, steady, span, lowerBoundOnly, missedStart, fromCluster: until !== undefined, notes };
  if (resource === "cpu") return { ...evidence, estimate };
  if (estimate === 0)
    return { ...evidence, doubt: "most samples are zero. Leave out those from when it was not running" };

  const { growth, typical } = analysis;
  if (growth) {
    const perHour = formatAmount(resource, growth.perHour);
    const growing = `memory keeps growing, by ${perHour} an hour. Look for a leak, or measure for longer`;
    // A creep that the headroom absorbs for days is sized from where it has got to. The other rules are as published.
    const runsAway = 24 * growth.perHour > (headroom - 1) * typical || growth.total > typical / 2;
    if (runsAway && settings.strategy === "safe") return { ...evidence, doubt: growing };
    notes.push(growing);
    if (runsAway) notes.push(`${settings.strategy} takes no account of growth, so use will outgrow its figure`);
  }
  return { ...evidence, estimate };
}

/** What runs now and then, as a CronJob does, may be silent for twice as long as it has been before. */
function whyStale({ to, longestGapMs }: Span, now: number): string | undefined {
  if (now - to <= Math.max(hour, 2 * longestGapMs)) return undefined;
  return `its last sample is ${formatDuration(now - to)} older than the end of the history`;
}

function whyTooShort(span: Span, samples: number, runsToCompletion: boolean, minSpanMs = 0): string | undefined {
  if (minSpanMs === 0 || (span.measuredMs >= minSpanMs && samples >= fewestSamples)) return undefined;
  const wayOut = "Measure for longer, or pass --min-span";
  const needs = `${fewestSamples} samples over ${formatDuration(minSpanMs)}`;
  if (runsToCompletion) {
    if (span.stretches >= fewestRuns && samples >= fewestSamples && span.to - span.from >= minSpanMs) return undefined;
    const has = `${counted(span.stretches, "run")} with ${counted(samples, "sample")}`;
    return `too little history: ${has}, and lowering takes ${fewestRuns} runs with ${needs}. ${wayOut}`;
  }
  const has = `${counted(samples, "sample")} over ${formatDuration(span.measuredMs)}`;
  return `too little history: ${has}, and lowering takes ${needs}. ${wayOut}`;
}

function remarks(
  resource: Resource,
  { startUp, growth, typical, peak, samples }: Analysis,
  estimate: number,
): string[] {
  const show = (amount: number) => formatAmount(resource, amount);
  const notes =
    samples < fewestSamples ? [`only ${samples} of the ${fewestSamples} samples that a firm figure needs`] : [];
  if (startUp && startUp.peak > headroom * estimate) {
    const took = formatDuration(startUp.durationMs);
    notes.push(`start-up (${took}) peaks at ${show(startUp.peak)}; the request is for the steady ${show(typical)}`);
  }
  if (resource === "cpu" || estimate === 0) return notes;
  if (peak < MiB / 16)
    notes.push(`the largest sample is only ${Math.round(peak)} bytes. Is a unit such as Mi missing?`);
  if (peak > headroom * estimate && peak !== startUp?.peak && !growth) {
    notes.push(`use peaks at ${show(peak)}, well above the estimate. Keep any limit higher than that`);
  }
  return notes;
}

function hotReplica(resource: Resource, replicas: readonly Series[], { typical }: Analysis): string[] {
  const [hottest] = replicas
    .filter(({ values }) => values.length >= fewestSamples)
    .map(({ pod = "one replica", values }) => ({ pod, level: median(values) }))
    .sort((a, b) => b.level - a.level);
  if (!hottest || hottest.level <= 2 * typical) return [];
  return [`${hottest.pod} typically uses ${formatAmount(resource, hottest.level)}, far more than the others`];
}
