import type { LoadReport } from "../../load/index.js";
import { formatDuration } from "../../time.js";
import type { Advice, Recommendation, ResourceAdvice } from "../advise.js";
import { sum } from "../statistics.js";
import { formatAmount, type Resource, resources } from "../usage.js";
import type { Outcome } from "./outcome.js";

/** What every form of the report shows. */
export interface Report extends Pick<Advice, "settings" | "recommendations"> {
  /** The load under which the samples were taken. */
  load?: LoadReport;
  /** Present after `rightsize run`. */
  outcome?: Outcome;
  /** What would be freed if use stayed as one reading found it, which is too little to advise from. */
  atThisMoment?: Record<Resource, number>;
  diff?: string;
}

/** One resource of one container. */
export interface Line {
  name: string;
  resource: Resource;
  advice: ResourceAdvice;
  recommendation: Recommendation;
}

export function reportLines({ recommendations }: Report): Line[] {
  const namespaces = new Set(recommendations.flatMap(({ namespace }) => namespace ?? []));
  return recommendations.flatMap((recommendation) => {
    const { namespace, workload, container } = recommendation;
    const name = `${namespace && namespaces.size > 1 ? `${namespace}/` : ""}${workload}/${container}`;
    return resources.flatMap((resource) => {
      const advice = recommendation[resource];
      return advice ? { name, resource, advice, recommendation } : [];
    });
  });
}

export function totalFreed({ recommendations }: Report): Record<Resource, number> {
  const total = (resource: Resource) => sum(recommendations.map((each) => each[resource]?.freed ?? 0));
  return { memory: total("memory"), cpu: total("cpu") };
}

/** Everything that there is to say about a line besides its figures. */
export function remarksOn({ resource, advice, recommendation }: Line): string[] {
  const { reason, notes, limit, action, targets = [] } = advice;
  const show = (amount: number) => formatAmount(resource, amount);
  const qos = action !== "keep" && action !== "skip" && recommendation.qosChange;
  return [
    ...(reason ? [reason] : []),
    ...notes,
    ...(limit ? [`the limit goes from ${show(limit.current)} to ${show(limit.recommended)}`] : []),
    ...targets.map(
      ({ autoscaler, current, recommended }) =>
        `the target of ${autoscaler} goes from ${current}% to ${recommended}% with it, so that it scales at the same load`,
    ),
    ...(qos
      ? [`the pod's QoS class goes from ${qos.from} to ${qos.to}, so it needs a rollout, not a resize in place`]
      : []),
  ];
}

/** A line's figures for people. Those of fit are for the new request. */
export function formatFigures({ resource, advice }: Line): Record<Figure, string> {
  const { current, recommended, analysis, after, span } = advice;
  const show = (amount?: number | null) => (typeof amount === "number" ? formatAmount(resource, amount) : "-");
  const margin = analysis?.interval && analysis.typical > 0 ? analysis.interval.high / analysis.typical - 1 : undefined;
  return {
    current: show(current),
    recommended: show(recommended),
    typical: show(analysis?.typical) + (margin === undefined ? "" : ` ±${percent(margin)}`),
    peak: show(analysis?.peak),
    gap: after ? `${percent(after.gap.mean)} (${percent(after.gap.smallest)} to ${percent(after.gap.largest)})` : "-",
    above: after ? `${formatDuration(after.timeAboveMs)} (${percent(after.over)})` : "-",
    span: span ? formatDuration(span.measuredMs) : "-",
  };
}

type Figure = "current" | "recommended" | "typical" | "peak" | "gap" | "above" | "span";

export function describeMetrics(report: Report): string {
  const measured = reportLines(report).filter(({ advice }) => advice.series.length > 0);
  return [...new Set(measured.map(({ resource, advice }) => `${resource}: ${advice.metric}`))].join("; ");
}

export function percent(share: number): string {
  return `${Number((100 * share).toFixed(1))}%`;
}

export function milliseconds(nanoseconds: number): string {
  return `${Number((nanoseconds / 1e6).toPrecision(3))} ms`;
}
