import { setImmediate } from "node:timers/promises";
import type { Clock } from "../../src/time.js";

const day = 86_400_000;

interface Timer {
  at: number;
  run(): unknown;
}

/** Time that jumps from one timer to the next. Between two timers, all that can run without one has run. */
export class VirtualClock implements Clock {
  /** Near the wall clock, which dates certificates, and on a whole day, so that a seed always rounds alike. */
  readonly start = Date.now() - (Date.now() % day);
  #now = this.start;
  /** Latest first. */
  readonly #timers: Timer[] = [];
  readonly #realWork: Promise<unknown>[] = [];

  constructor(readonly random: () => number) {}

  readonly now = () => this.#now;

  after(milliseconds: number, run: () => unknown): () => void {
    const timer = { at: this.#now + Math.max(Math.ceil(milliseconds), 0), run };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  /** Stops time during work that Node.js does on other threads, such as cryptography, whose speed must decide nothing. */
  standStillFor<T>(work: Promise<T>): Promise<T> {
    this.#realWork.push(work.catch(() => {}));
    return work;
  }

  /** Runs the next timer. If none is due by the limit, it moves to the limit and returns false. */
  async step(limit: number): Promise<boolean> {
    while (this.#realWork.length > 0) {
      await this.#realWork.pop();
      await setImmediate();
    }
    const timer = this.#timers.at(-1);
    if (!timer || timer.at > limit) {
      this.#now = limit;
      return false;
    }
    this.#timers.pop();
    this.#now = timer.at;
    await timer.run();
    await setImmediate();
    return true;
  }
}
