import { hour, samplePeriod } from "./series.js";
import { differences, largest, mean, median, smallest, spread, stretchMedians, sum } from "./statistics.js";
import type { Series } from "./usage.js";

/** How much of each replica's beginning is start-up: `auto` to find out, or milliseconds. */
export type WarmUp = "auto" | number;

export interface Analysis {
  samples: number;
  /** The median of the steady state. */
  typical: number;
  /** Where the true median lies, with 95% confidence. Absent while there are too few samples to say. */
  interval?: { low: number; high: number };
  /** The extremes of all samples, start-up and lone spikes included. */
  peak: number;
  lowest: number;
  startUp?: { durationMs: number; peak: number };
  /** Present when use is still climbing at the end. `total` is the whole rise. */
  growth?: { perHour: number; total: number };
  /** More samples would not move `typical`: a load test may stop. */
  settled: boolean;
}

/** How far a request is from use. Each sample's gap is |1 - use / request|. */
export interface Fit {
  gap: { mean: number; largest: number; smallest: number };
  /** The mean share of the request that is unused. */
  slack: number;
  /** The share of samples above the request, and the time that they stand for, summed over the replicas. */
  over: number;
  timeAboveMs: number;
}

const longestStartUpMs = 15 * 60_000;
const briefStartUpMs = 5 * 60_000;
/** Differences smaller than this share of the level are neither start-up nor growth. */
const negligible = 0.05;
const stretches = 6;
/** Student's t for 95%, with one degree of freedom fewer than there are stretches. */
const studentT = 2.571;
/** With fewer, there is no confidence interval, and only a gross spike can be told from the usual. */
export const fewestSamples = 2 * stretches;
const settledWithin = 0.02;

export function allValues(replicas: readonly Series[]): number[] {
  return replicas.flatMap((series) => series.values);
}

/** Each replica's samples after its start-up. Replicas with none are left out. */
export function steadyState(replicas: readonly Series[], warmUp: WarmUp): Series[] {
  return replicas
    .map((series) => {
      const start = startUpLength(series, warmUp);
      return { times: series.times.slice(start), values: series.values.slice(start) };
    })
    .filter((series) => series.values.length > 0);
}

/** Undefined when there is no sample of the steady state. */
export function analyse(replicas: readonly Series[], warmUp: WarmUp = "auto"): Analysis | undefined {
  const steady = steadyState(replicas, warmUp);
  if (steady.length === 0) return undefined;
  const all = allValues(replicas);
  const typical = median(allValues(steady));
  const margin = marginOfError(steady);
  const growth = findGrowth(steady);
  return {
    samples: all.length,
    typical,
    interval: margin === undefined ? undefined : { low: Math.max(0, typical - margin), high: typical + margin },
    peak: largest([largest(all), ...replicas.flatMap(({ peak }) => peak ?? [])]),
    lowest: smallest(all),
    startUp: findStartUp(replicas, warmUp),
    growth,
    settled: !growth && margin !== undefined && margin <= settledWithin * typical,
  };
}

/** A request is meant to fit the steady state. Time above it does harm during start-up too, so that counts `all`. */
export function measureFit(steady: readonly Series[], request: number, all = steady): Fit {
  const [values, everyValue] = [allValues(steady), allValues(all)];
  const gaps = values.map((value) => Math.abs(1 - value / request));
  const above = everyValue.filter((value) => value > request).length;
  return {
    gap: { mean: mean(gaps), largest: largest(gaps), smallest: smallest(gaps) },
    slack: mean(values.map((value) => Math.max(0, 1 - value / request))),
    over: above / everyValue.length,
    timeAboveMs: Math.round(above * samplePeriod(all)),
  };
}

/**
 * Start-up lasts until three samples in a row are within the range of the later half. One that takes more than half
 * of the samples, or a quarter of an hour, is a change of level, and counts like any other use. So does one that is
 * busy for over five minutes and a tenth of the replica's life: that is the work of a pod that soon ends.
 */
function startUpLength({ times, values, beforeLoad }: Series, warmUp: WarmUp): number {
  if (beforeLoad) {
    return beforeLoad + startUpLength({ times: times.slice(beforeLoad), values: values.slice(beforeLoad) }, warmUp);
  }
  const first = times[0] ?? 0;
  if (warmUp !== "auto") return times.filter((time) => time - first < warmUp).length;
  if (values.length < stretches) return 0;
  const later = values.slice(values.length >> 1);
  const level = median(later);
  const range = Math.max(negligible * level, 3 * spread(later));
  const usual = (value: number) => Math.abs(value - level) <= range;
  for (let index = 0; index <= values.length / 2 && (times[index] ?? 0) - first <= longestStartUpMs; index++) {
    if (!values.slice(index, index + 3).every(usual)) continue;
    const isLong = (times[index] ?? 0) - first > Math.max(briefStartUpMs, extent(times) / 10);
    return isLong && largest(values.slice(0, index)) > level + range ? 0 : index;
  }
  return 0;
}

function findStartUp(replicas: readonly Series[], warmUp: WarmUp): Analysis["startUp"] {
  const startUps = replicas.flatMap((series) => {
    const length = startUpLength(series, warmUp);
    if (length === 0) return [];
    return { durationMs: extent(series.times.slice(0, length + 1)), peak: largest(series.values.slice(0, length)) };
  });
  if (startUps.length === 0) return undefined;
  return {
    durationMs: largest(startUps.map(({ durationMs }) => durationMs)),
    peak: largest(startUps.map(({ peak }) => peak)),
  };
}

/** By the method of batch means: neighbouring samples are alike, so each stretch of time counts as one observation. */
function marginOfError(replicas: readonly Series[]): number | undefined {
  const long = replicas.filter((series) => series.values.length >= fewestSamples);
  if (long.length === 0) return undefined;
  const byReplica = long.map((series) => stretchMedians(series.values, stretches));
  const batches = Array.from({ length: stretches }, (_, index) => median(byReplica.flatMap((row) => row[index] ?? [])));
  const centre = mean(batches);
  const variance = sum(batches.map((batch) => (batch - centre) ** 2)) / (stretches - 1);
  return studentT * Math.sqrt(variance / stretches);
}

/** Growth counts when it shows in most of the samples: one young replica that fills its cache is not a leak. */
function findGrowth(replicas: readonly Series[]): Analysis["growth"] {
  const climbs = replicas.map(findClimb);
  if (2 * allValues(replicas.filter((_, index) => climbs[index])).length < allValues(replicas).length) return undefined;
  const growing = climbs.filter((climb) => climb !== undefined);
  const perHour = growing.map(({ times, values }) => {
    return (hour * extent(stretchMedians(values, 2))) / Math.max(1, extent(stretchMedians(times, 2)));
  });
  const total = growing.map(({ values }) => 2 * extent(stretchMedians(values, 2)));
  return { perHour: median(perHour), total: median(total) };
}

/**
 * The samples over which use keeps growing: all, or the later half for a leak that starts late or gathers speed.
 * A busy afternoon also rises through half of the samples, so that must end well above all that came before.
 */
function findClimb(series: Series): Series | undefined {
  if (keepsGrowing(series)) return series;
  const half = series.values.length >> 1;
  const later = { times: series.times.slice(half), values: series.values.slice(half) };
  if (!keepsGrowing(later)) return undefined;
  const before = largest(stretchMedians(series.values, 2 * stretches).slice(0, stretches));
  return largest(stretchMedians(later.values, stretches)) > 1.5 * before ? later : undefined;
}

/** Every stretch is above the one before, by a fair part of the whole rise: not one step, and not levelling off. */
function keepsGrowing({ values }: Series): boolean {
  if (values.length < stretches) return false;
  const levels = stretchMedians(values, stretches);
  const rise = extent(levels);
  const rises = differences(levels);
  return rise > negligible * median(levels) && smallest(rises) >= mean(rises) / 3;
}

function extent(values: readonly number[]): number {
  return (values.at(-1) ?? 0) - (values[0] ?? 0);
}
