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
  readonly #inFlight = new Set<() => void>();
  #isKilled = false;

  constructor(
    readonly clock: VirtualClock,
    readonly random: Random,
    readonly injector: FaultInjector,
    readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => {
      this.#isKilled = true;
      for (const fail of this.#inFlight) fail();
    });
  }

  lag(): number {
    return this.random.chance(this.injector.slowness) ? this.random.between(200, 4000) : this.random.between(1, 20);
  }

  /** A timer that ends with the process. */
  after(milliseconds: number, run: () => unknown): () => void {
    return this.clock.after(milliseconds, () => this.#isKilled || run());
  }

  send<T>(call: Call, effect: () => T): Promise<Awaited<T>> {
    const fate = this.injector.decideFate(call);
    const perform = () => this.injector.perform(call, effect);
    return new Promise((resolve, reject) => {
      const failIfKilled = () => reject(this.signal.reason);
      if (this.#isKilled) return failIfKilled();
      this.#inFlight.add(failIfKilled);
      this.after(fate === "hung" ? callDeadlineMs : this.lag(), async () => {
        try {
          if (fate === "answered") return resolve(await perform());
          if (fate === "lost") await perform().catch(() => {});
          if (fate === "late") this.clock.after(this.random.between(50, 2000), () => perform().catch(() => {}));
          reject(new CloudError("unavailable", `${call.name}: the reply was ${fate}`));
        } catch (error) {
          reject(error);
        } finally {
          this.#inFlight.delete(failIfKilled);
        }
      });
    });
  }

  /** Delays what a stream brings, as a watch would. */
  carry<T>(coming: Promise<T>): Promise<T> {
    return new Promise((resolve) => coming.then((value) => this.after(this.lag(), () => resolve(value))));
  }
}
