import { allValues } from "./analysis.js";
import { safe, type tuning } from "./safe.js";
import { day, lastTime } from "./series.js";
import type { StrategyName } from "./settings.js";
import { largest, median, percentile, sum } from "./statistics.js";
import type { Resource, Series } from "./usage.js";

/** What a request is for. Only `safe` heeds it: the other rules are as published. */
interface StrategyOptions {
  runsToCompletion?: boolean;
  /** It will be decided again within the hour, and need not last for days. */
  hourly?: boolean;
  /** Other constants than the usual ones, for cross-validation. */
  constants?: typeof tuning;
}

/** From what the replicas of one container used, at least one sample each, to the request that it needs. */
export type Strategy = Record<Resource, (replicas: readonly Series[], options?: StrategyOptions) => number>;

/** The Vertical Pod Autoscaler's target with its default flags, less its floors of 250 MiB and 25m a pod. */
const vpa: Strategy = {
  memory: (replicas) => 1.15 * bucketEnd(decayedP90(replicas.map(dailyPeaks)), 1e7),
  cpu: (replicas) => 1.15 * bucketEnd(decayedP90(replicas), 10),
};

function dailyPeaks({ times, values }: Series): Series {
  const first = times[0] ?? 0;
  const peaks = new Map<number, number>();
  for (const [index, time] of times.entries()) {
    const dayStart = time - ((time - first) % day);
    peaks.set(dayStart, Math.max(peaks.get(dayStart) ?? 0, values[index] ?? 0));
  }
  return { times: [...peaks.keys()], values: [...peaks.values()] };
}

/** A sample's weight halves with each day of age. */
function decayedP90(replicas: readonly Series[]): number {
  const now = lastTime(replicas);
  const samples = replicas
    .flatMap(({ times, values }) =>
      values.map((value, at) => ({ value, weight: 2 ** (((times[at] ?? 0) - now) / day) })),
    )
    .sort((a, b) => a.value - b.value);
  let rest = 0.9 * sum(samples.map(({ weight }) => weight));
  for (const { value, weight } of samples) {
    rest -= weight;
    if (rest <= 0) return value;
  }
  return Number.NaN;
}

/** VPA keeps a histogram whose buckets each are 5% wider than the last, and answers with the end of a bucket. */
function bucketEnd(value: number, firstWidth: number): number {
  const index = Math.floor(Math.log(1 + (0.05 * value) / firstWidth) / Math.log(1.05));
  return (firstWidth * (1.05 ** (index + 1) - 1)) / 0.05;
}

/** Robusta KRR's `simple` strategy with its default flags, less its floors. */
const krr: Strategy = {
  memory: (replicas) => 1.15 * largest(allValues(replicas)),
  cpu: (replicas) => largest(replicas.map((series) => percentile(series.values, 0.95))),
};

/** Morii and Kushida's method. */
const medianOfAll = (replicas: readonly Series[]) => median(allValues(replicas));

export const strategies: Record<StrategyName, Strategy> = {
  safe,
  median: { memory: medianOfAll, cpu: medianOfAll },
  vpa,
  krr,
};
