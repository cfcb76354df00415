import type { Clock } from "../../src/time.js";

const day = 86_400_000;
const settled = Promise.resolve();

/** A link in a ring of timers, which is in the order of their times. Half of all timers are cancelled. */
class Timer {
  earlier: Timer = this;
  later: Timer = this;

  constructor(
    readonly at: number,
    readonly run: () => unknown,
  ) {}

  insertBefore(later: Timer): void {
    this.earlier = later.earlier;
    this.later = later;
    later.earlier = this.earlier.later = this;
  }

  remove(): void {
    this.earlier.later = this.later;
    this.later.earlier = this.earlier;
    this.earlier = this.later = this;
  }
}

/** Time that jumps from one timer to the next. Between two timers, all that can run without one has run. */
export class VirtualClock implements Clock {
  /** Near the wall clock, which dates certificates, and on a whole day, so that a seed always rounds alike. */
  readonly start = Date.now() - (Date.now() % day);
  #now = this.start;
  /** The timer after it is the next to run. */
  readonly #never = new Timer(Infinity, () => {});
  readonly #realWork: Promise<unknown>[] = [];

  constructor(readonly random: () => number) {}

  readonly now = () => this.#now;

  after(milliseconds: number, run: () => unknown): () => void {
    const timer = new Timer(this.#now + Math.max(Math.ceil(milliseconds), 0), run);
    let later = this.#never.later;
    while (later.at <= timer.at && later !== this.#never) later = later.later;
    timer.insertBefore(later);
    return () => timer.remove();
  }

  /** Stops time during work that Node.js does on other threads, such as cryptography, whose speed must decide nothing. */
  standStillFor<T>(work: Promise<T>): Promise<T> {
    this.#realWork.push(work.catch(() => {}));
    return work;
  }

  /** Runs timers until `isDone` says so, which it is asked before each. At the limit it stops, and resolves to false. */
  runUntil(limit: number, isDone: () => boolean): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const step = () => {
        try {
          if (this.#realWork.length > 0) return void this.#realWork.pop().then(() => setImmediate(step));
          if (isDone()) return resolve(true);
          const timer = this.#never.later;
          this.#now = Math.min(timer.at, limit);
          if (timer.at > limit) return resolve(false);
          timer.remove();
          timer.run();
          settled.then(stepWhenIdle);
        } catch (error) {
          reject(error);
        }
      };
      // A tick that a promise asks for comes once no promise has anything left to run. It costs far less than a turn
      // of the event loop.
      const stepWhenIdle = () => process.nextTick(step);
      // What the caller has just set in motion comes before any timer.
      setImmediate(step);
    });
  }
}
