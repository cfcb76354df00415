/** How long things take in the simulated world, in milliseconds. */
export const defaultTimings = {
  boot: 1000,
  shutdown: 1000,
  /** A balancer is busy with a change. */
  balancerChange: 200,
  /** A balancer's opinion of a member follows the truth. */
  healthCheck: 500,
  election: 1000,
  /** A learner catches up, and members count as well connected. */
  etcdSettle: 1000,
  nodeReady: 500,
  /** A kubelet may say nothing before its Node is silent. */
  nodeGrace: 20_000,
  podStart: 500,
  podStop: 500,
  /** Pods stay on a silent Node before they are replaced. */
  podToleration: 300_000,
};
export type Timings = typeof defaultTimings;

/** One look at the clock. It notes the earliest time that it was asked about and that is still to come. */
export class Moment {
  next = Infinity;

  constructor(
    readonly now: number,
    readonly timings: Timings,
  ) {}

  reached(at: number): boolean {
    if (at > this.now) this.next = Math.min(this.next, at);
    return at <= this.now;
  }

  passed(timing: keyof Timings, since: number): boolean {
    return this.reached(since + this.timings[timing]);
  }
}
