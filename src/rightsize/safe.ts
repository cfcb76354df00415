// The default strategy. Use exceeds a request when its level drifts upwards, or when it peaks. A drift lasts for days,
// so the level gets headroom. A peak is over in minutes, so it gets no headroom, and is covered only if it recurs.
import { allValues, fewestSamples } from "./analysis.js";
import { busiest, day, hour, recent, windows } from "./series.js";
import { largest, median, percentile } from "./statistics.js";
import type { Strategy } from "./strategies.js";
import type { Series } from "./usage.js";

/** The room that is left above typical use, and above a peak that must not be passed. */
export const headroom = 1.1;
const hourlyHeadroom = 1.05;
const daysForTrend = 3;

/** The constants that were chosen on public traces. bench/backtest.js cross-validates that choice. */
export const tuning = {
  /** The least room above a high level of use, once there are enough days to tell how that level moves. */
  leastHeadroom: 1.04,
  /** A busier week adds to the part of use that comes and goes with the load. This share of it is added. */
  swingShare: 0.5,
  /** How many more days of an upward trend are covered. */
  daysAhead: 2,
};

export const safe: Strategy = {
  memory: (replicas, { runsToCompletion, hourly, constants = tuning } = {}) => {
    const use = busiest(replicas);
    if (runsToCompletion) return headroom * largest(use.values);
    const days = windows(use, day);
    const recurrent = recurringPeak(use, days);
    if (hourly && days.size > 1) return Math.max(nextHour(use), recurring(use, 0.9), recurrent);
    const peak = Math.max(recurring(use, 0.995), recurrent);
    if (days.size < daysForTrend) return Math.max(headroom * level(use), peak);
    const { leastHeadroom, swingShare, daysAhead } = constants;
    const high = level(use);
    const roomy = Math.min(leastHeadroom * high + swingShare * (high - median(use.values)), headroom * high);
    return Math.max(headroom * median(recent(use, day).values), roomy + daysAhead * dailyRise(days), peak);
  },
  // A burst of CPU above the request is served from idle cores, or waits. Only one that comes most days is paid for.
  cpu: (replicas, { runsToCompletion } = {}) => {
    if (runsToCompletion) return headroom * largest(replicas.map(({ values, peak }) => peak ?? largest(values)));
    const use = busiest(replicas);
    const busiestLevel = level(use);
    // Every replica gets the request, so one that is far busier than the rest is covered, but without headroom.
    const sharedLevel = Math.min(busiestLevel, 2 * percentile(allValues(replicas), 0.95));
    const mostDays = Math.max(2, Math.ceil(windows(use, day).size / 2));
    return Math.max(busiestLevel, headroom * sharedLevel, scheduledPeak(use, mostDays));
  },
};

/** A request that is decided again each hour starts from present use. It adds what use has often risen by in an hour. */
function nextHour(use: Series): number {
  const hours = [...windows(use, hour).values()];
  const rises = hours.slice(1).flatMap((values, index) => {
    const before = median(hours[index] ?? []);
    return before > 0 ? values.map((value) => value / before - 1) : [];
  });
  const present = Math.max(median(hours.at(-1) ?? []), use.values.at(-1) ?? 0);
  // Without the cap, use that comes in bursts would get the room for another burst on top of each one.
  return Math.min(
    present * (hourlyHeadroom + Math.max(0, percentile([0, ...rises], 0.95))),
    headroom * largest(use.values),
  );
}

/** A high level of use. The last day and hour are also measured alone, in case a new release needs more. */
function level(use: Series): number {
  return Math.max(recurring(use, 0.95), recurring(recent(use, day), 0.95), median(recent(use, hour).values));
}

/** A percentile that is never the single largest sample, which in a short test any high percentile would be. */
function recurring({ values }: Series, share: number): number {
  const allButOne = 1 - 1.5 / values.length;
  if (values.length >= fewestSamples) return percentile(values, Math.min(share, allButOne));
  // Among a few samples, the largest is likely to come again, unless it dwarfs the rest.
  const [peak, next] = [largest(values), percentile(values, allButOne)];
  return values.length >= 5 && peak > 1.5 * next ? next : peak;
}

/** A peak that came on two days: at the same time of day, or at any time if it is twice the usual level. */
function recurringPeak(use: Series, days: Map<number, number[]>): number {
  // What comes once a day has not yet had the chance to come twice.
  if ((use.times.at(-1) ?? 0) - (use.times[0] ?? 0) < 2 * day) return recurring(use, 1);
  const twice = nthLargest([...days.values()].map(largest), 2);
  return Math.max(scheduledPeak(use, 2), twice > 2 * level(use) ? twice : 0);
}

/** The most that was used on so many days within the same two hours, which allows for jitter and summer time. */
function scheduledPeak(use: Series, days: number): number {
  const peaks = new Map([...windows(use, hour)].map(([hoursAgo, values]) => [hoursAgo, largest(values)]));
  const byTimeOfDay: number[][] = Array.from({ length: 24 }, () => []);
  for (const [hoursAgo, peak] of peaks) byTimeOfDay[hoursAgo % 24]?.push(Math.max(peak, peaks.get(hoursAgo + 1) ?? 0));
  return largest(byTimeOfDay.map((sameTime) => nthLargest(sameTime, days)));
}

/** The median slope between any two of the last 14 days' medians (Theil and Sen's estimator). A fall is not trusted. */
function dailyRise(days: Map<number, number[]>): number {
  const levels = [...days].slice(-14).map(([daysAgo, values]) => ({ daysAgo, typical: median(values) }));
  const slopes = levels.flatMap((later, index) =>
    levels.slice(0, index).map((earlier) => (later.typical - earlier.typical) / (earlier.daysAgo - later.daysAgo)),
  );
  return Math.max(0, median(slopes));
}

function nthLargest(values: readonly number[], rank: number): number {
  return values.toSorted((a, b) => b - a)[rank - 1] ?? 0;
}
