import { createHistogram } from "node:perf_hooks";
import type { TimelinePoint } from "./report.js";

/** Latency and errors over a run, in a bounded number of points: when they fill up, each covers twice the time. */
export class Timeline {
  /** Seconds a point. */
  step = 1;
  #points: TimelinePoint[] = [];
  #second = 0;
  #errors = 0;
  #max = 0;
  readonly #latencies = createHistogram({ figures: 3 });

  constructor(private readonly mostPoints = 1800) {}

  /** Requests must be recorded in the order in which they ended. */
  record(endedAtMs: number, latencyNs: number, failed: boolean): void {
    if (endedAtMs >= (this.#second + this.step) * 1000) {
      this.#closePoint();
      this.#second = this.#intervalStart(endedAtMs / 1000);
    }
    this.#latencies.record(latencyNs);
    this.#max = Math.max(this.#max, latencyNs);
    if (failed) this.#errors++;
  }

  points(): TimelinePoint[] {
    this.#closePoint();
    return this.#points;
  }

  #closePoint(): void {
    const latencies = this.#latencies;
    if (latencies.count === 0) return;
    this.#add({
      second: this.#second,
      requests: latencies.count,
      errors: this.#errors,
      p50: Math.min(latencies.percentile(50), this.#max),
      p99: Math.min(latencies.percentile(99), this.#max),
      max: this.#max,
    });
    latencies.reset();
    this.#errors = 0;
    this.#max = 0;
    while (this.#points.length > this.mostPoints) {
      this.step *= 2;
      for (const point of this.#points.splice(0)) this.#add(point);
    }
  }

  #add(point: TimelinePoint): void {
    const second = this.#intervalStart(point.second);
    const earlier = this.#points.at(-1)?.second === second ? this.#points.pop() : undefined;
    this.#points.push(earlier ? merged(earlier, point) : { ...point, second });
  }

  #intervalStart(second: number): number {
    return Math.floor(second / this.step) * this.step;
  }
}

/** Percentiles cannot be merged exactly. The worse 99th is kept, so that merging never hides a slow spell. */
function merged(a: TimelinePoint, b: TimelinePoint): TimelinePoint {
  const requests = a.requests + b.requests;
  return {
    second: a.second,
    requests,
    errors: a.errors + b.errors,
    p50: Math.round((a.p50 * a.requests + b.p50 * b.requests) / requests),
    p99: Math.max(a.p99, b.p99),
    max: Math.max(a.max, b.max),
  };
}
