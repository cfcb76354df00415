// Series along their time axis.

import { getOrInsert } from "../group-by.js";
import { differences, largest, median, sum } from "./statistics.js";
import type { Series } from "./usage.js";

export const hour = 3_600_000;
export const day = 24 * hour;

/** When any replica was measured. */
export interface Span {
  from: number;
  to: number;
  /** The time between those two, less the gaps. */
  measuredMs: number;
  /** The unbroken stretches of samples: for a Job, its runs. */
  stretches: number;
  longestGapMs: number;
}

export function samplePeriod(replicas: readonly Series[]): number {
  const gaps = replicas.flatMap(({ times }) => differences(times));
  return gaps.length === 0 ? 0 : median(gaps);
}

export function lastTime(replicas: readonly Series[]): number {
  return largest(replicas.flatMap(({ times }) => times.at(-1) ?? []));
}

/** The highest use of any replica at each moment. All get the same request, so it must suit the busiest. */
export function busiest(replicas: readonly Series[]): Series {
  const [only, second] = replicas;
  if (only && !second) return only;
  const period = samplePeriod(replicas) || 1;
  const peaks = new Map<number, number>();
  for (const { times, values } of replicas) {
    for (const [index, time] of times.entries()) {
      const step = Math.round(time / period);
      peaks.set(step, Math.max(peaks.get(step) ?? 0, values[index] ?? 0));
    }
  }
  const steps = [...peaks.keys()].sort((a, b) => a - b);
  return { times: steps.map((step) => step * period), values: steps.map((step) => peaks.get(step) ?? 0) };
}

export function recent(series: Series, lengthMs: number): Series {
  return between(series, lastTime([series]) - lengthMs + 1, Infinity);
}

/** The samples from `start` on, and before `end`. */
export function between({ times, values }: Series, start: number, end: number): Series {
  const [first, last] = [start, end].map((edge) => times.findLastIndex((time) => time < edge) + 1);
  return { times: times.slice(first, last), values: values.slice(first, last) };
}

/** The values in windows of one length, oldest first, by how many windows ago they were. Empty ones are left out. */
export function windows({ times, values }: Series, lengthMs: number): Map<number, number[]> {
  const end = times.at(-1) ?? 0;
  const found = new Map<number, number[]>();
  for (const [index, time] of times.entries()) {
    getOrInsert(found, Math.floor((end - time) / lengthMs), () => []).push(values[index] ?? 0);
  }
  return found;
}

/** Each sample counts for the usual time between two, or an hour if that is less. There must be at least one. */
export function measuredSpan(replicas: readonly Series[]): Span {
  const times = [...new Set(replicas.flatMap((series) => series.times))].sort((a, b) => a - b);
  const period = Math.min(samplePeriod(replicas), hour);
  const gaps = differences(times);
  const isBreak = (gap: number) => gap > 3 * period;
  return {
    from: times[0] ?? 0,
    to: times.at(-1) ?? 0,
    measuredMs: period + sum(gaps.map((gap) => (isBreak(gap) ? period : gap))),
    stretches: 1 + gaps.filter(isBreak).length,
    longestGapMs: largest([0, ...gaps]),
  };
}

/** Whether memory was so near its limit before a SIGKILL that this is taken for an OOM kill. */
export function wasNearLimit(memory: Series | undefined, limit: number, killedAt: number): boolean {
  const before = memory ? between(memory, killedAt - hour / 3, killedAt + 1).values : [];
  return limit > 0 && largest(before) >= 0.8 * limit;
}
