import type { Clock } from "../../time.js";

export interface Rate {
  burst: number;
  perSecond: number;
}

/**
 * A token bucket for writes that only inform people. One cluster never empties it. A whole fleet in motion does, and
 * then leaves the API server to the writes that get work done.
 */
export class RateLimit {
  /** Oldest first. */
  readonly #refused = new Set<string>();
  #tokens: number;
  #countedAt: number;

  constructor(
    readonly rate: Rate,
    readonly clock: Clock,
    readonly retry?: (key: string) => void,
  ) {
    this.#tokens = rate.burst;
    this.#countedAt = clock.now();
  }

  /** Whether one more may be written now. If not, `retry` is called with the key when its turn comes. */
  take(key = ""): boolean {
    if (this.#refill() >= 1) {
      this.#tokens--;
      return true;
    }
    if (!this.retry) return false;
    if (this.#refused.size === 0) this.#awaitToken();
    this.#refused.add(key);
    return false;
  }

  #refill(): number {
    const { burst, perSecond } = this.rate;
    const now = this.clock.now();
    this.#tokens = Math.min(burst, this.#tokens + (Math.max(now - this.#countedAt, 0) * perSecond) / 1000);
    this.#countedAt = now;
    return this.#tokens;
  }

  /** A key with nothing left to write takes no token, so the line moves ever faster once the flood is over. */
  #awaitToken(): void {
    this.clock.after(Math.max(((1 - this.#tokens) * 1000) / this.rate.perSecond, 100), () => {
      const due = [...this.#refused].slice(0, this.#refill());
      for (const key of due) this.#refused.delete(key);
      if (this.#refused.size > 0) this.#awaitToken();
      for (const key of due) this.retry?.(key);
    });
  }
}
