// How each strategy would have done on a history: advice from its past, scored on what came next.
import { advise } from "./advise.js";
import { allValues, type Fit, fewestSamples, measureFit } from "./analysis.js";
import { hourlyRequests } from "./continuous/replay.js";
import { between, busiest, hour } from "./series.js";
import { defaultSettings, type StrategyName, strategyNames } from "./settings.js";
import { mean, sum } from "./statistics.js";
import { type Resource, resources, type Series, type Usage } from "./usage.js";

export const advisingShare = 0.7;

interface Score extends Pick<Fit, "slack" | "over"> {
  /** Absent when it changes by the hour. */
  request?: number;
}

/** One strategy on one resource. Its slack and overrun are the means of the containers that it sized, if any. */
export interface StrategyScore extends Partial<Pick<Score, "slack" | "over">> {
  resource: Resource;
  strategy: StrategyName;
  measured: number;
  containers: (Score & Pick<Usage, "namespace" | "workload" | "container">)[];
}

interface BacktestOptions {
  /** Decide again each hour, as continuous sizing does. */
  hourly?: boolean;
  strategies?: readonly StrategyName[];
}

export function backtest(
  usages: readonly Usage[],
  { hourly, strategies = strategyNames }: BacktestOptions = {},
): StrategyScore[] {
  return resources.flatMap((resource) => {
    const measured = usages.filter((usage) => usage[resource]?.replicas.length);
    return (measured.length > 0 ? strategies : []).map((strategy) => {
      const containers = measured.flatMap((usage) => {
        const { namespace, workload, container } = usage;
        const score = !usage[resource]?.unusable && (hourly ? scoreHourly : scoreOnce)(usage, resource, strategy);
        return score ? { namespace, workload, container, ...score } : [];
      });
      const [slack, over] = (["slack", "over"] as const).map((key) =>
        containers.length > 0 ? mean(containers.map((one) => one[key])) : undefined,
      );
      return { resource, strategy, measured: measured.length, slack, over, containers };
    });
  });
}

function scoreOnce(usage: Usage, resource: Resource, strategy: StrategyName): Score | undefined {
  const replicas = usage[resource]?.replicas ?? [];
  const times = [...new Set(replicas.flatMap((series) => series.times))].sort((a, b) => a - b);
  const cut = times[Math.floor(advisingShare * times.length)] ?? 0;
  const [past, future] = [part(replicas, -Infinity, cut), part(replicas, cut, Infinity)];
  if (allValues(past).length < fewestSamples) return undefined;

  const known = { workload: usage.workload, kind: usage.kind, [resource]: { metric: "", replicas: past } };
  const request = advise({ usage: [known] }, { strategy }).recommendations[0]?.[resource]?.recommended;
  if (!request) return undefined;
  const { slack, over } = measureFit(future, request);
  return { request, slack, over };
}

function scoreHourly(usage: Usage, resource: Resource, strategy: StrategyName): Score | undefined {
  // Continuous sizing is only for what keeps running.
  if (usage.kind === "Job" || usage.kind === "CronJob") return undefined;
  const replicas = usage[resource]?.replicas ?? [];
  const hours = [...hourlyRequests(resource, busiest(replicas), { ...defaultSettings, strategy })].flatMap(
    ({ from, request }) => {
      const next = part(replicas, from, from + hour);
      return next.length > 0 ? { ...measureFit(next, request), samples: allValues(next).length } : [];
    },
  );
  const samples = sum(hours.map((each) => each.samples));
  const overall = (key: "slack" | "over") => sum(hours.map((each) => each[key] * each.samples)) / samples;
  return samples > 0 ? { slack: overall("slack"), over: overall("over") } : undefined;
}

function part(replicas: readonly Series[], start: number, end: number): Series[] {
  return replicas.map((series) => between(series, start, end)).filter(({ values }) => values.length > 0);
}
