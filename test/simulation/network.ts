import { CloudError } from "../../src/providers/drivers.js";
import type { VirtualClock } from "./clock.js";
import type { Random } from "./random.js";

export interface Call {
  to: "manager" | "cloud" | "cluster";
  /** Such as `patch machines`, `compute.createServer` or `cordon`. */
  name: string;
  args: unknown[];
  writes: boolean;
  /** The ID of the user cluster that is called. */
  cluster?: string;
}

/** `late` fails at once, and takes effect a little later. `hung` takes until its deadline to fail. */
export type Fate = "answered" | "refused" | "lost" | "late" | "hung";

/** What the simulation decides about each call, and is told of it. */
export interface FaultInjector {
  decideFate(call: Call): Fate;
  /** The share of calls, and of what watches carry, that take seconds. */
  slowness: number;
  perform<T>(call: Call, effect: () => T): Promise<T>;
}

export const callDeadlineMs = 30_000;

/** All that passes between one manager process and the rest. Each call takes time, which is where passes interleave. */
export class Network {
  readonly #inFlight = new Set<(reason: unknown) => void>();

  constructor(
    readonly clock: VirtualClock,
    readonly random: Random,
    readonly injector: FaultInjector,
    readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => {
      for (const reject of this.#inFlight) reject(signal.reason);
    });
  }

  lag(): number {
    return this.random.chance(this.injector.slowness) ? this.random.between(200, 4000) : this.random.between(1, 20);
  }

  /** A timer that ends with the process. */
  after(milliseconds: number, run: () => unknown): () => void {
    return this.clock.after(milliseconds, () => !this.signal.aborted && run());
  }

  send<T>(call: Call, effect: () => T): Promise<Awaited<T>> {
    const { promise, resolve, reject } = this.#reply<Awaited<T>>();
    const fate = this.injector.decideFate(call);
    const perform = () => this.injector.perform(call, effect);
    const fail = () => reject(new CloudError("unavailable", `${call.name}: the reply was ${fate}`));
    this.after(fate === "hung" ? callDeadlineMs : this.lag(), async () => {
      if (fate === "answered") return perform().then(resolve, reject);
      if (fate === "lost") await perform().catch(() => {});
      if (fate === "late") this.clock.after(this.random.between(50, 2000), () => perform().catch(() => {}));
      fail();
    });
    return promise;
  }

  /** Delays what a stream brings, as a watch would. */
  carry<T>(coming: Promise<T>): Promise<T> {
    const { promise, resolve } = this.#reply<T>();
    void coming.then((value) => this.after(this.lag(), () => resolve(value)));
    return promise;
  }

  #reply<T>() {
    let resolve: (value: T) => void;
    let reject: (reason: unknown) => void;
    const promise = new Promise<T>((...settlers) => {
      [resolve, reject] = settlers;
    }).finally(() => this.#inFlight.delete(reject));
    if (this.signal.aborted) reject(this.signal.reason);
    this.#inFlight.add(reject);
    return { promise, resolve, reject };
  }
}
