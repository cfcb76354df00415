/**
 * A budget for writes that only inform people. One cluster never exhausts it. A whole fleet in motion does, and then
 * leaves the API server to the writes that get work done.
 */
export class RateLimit {
  /** The keys that were refused, oldest first. */
  readonly #owed = new Set<string>();
  #left: number;
  #countedAt = Date.now();
  #timer?: NodeJS.Timeout;

  constructor(
    readonly burst: number,
    readonly perSecond: number,
    readonly retry?: (key: string) => void,
  ) {
    this.#left = burst;
  }

  /** Whether one more may be written now. If not, `retry` is told the key in its turn. */
  take(key = ""): boolean {
    if (this.#refill() >= 1) {
      this.#left--;
      return true;
    }
    if (!this.retry) return false;
    this.#owed.add(key);
    this.#timer ??= setInterval(() => this.#repay(), 100).unref();
    return false;
  }

  #refill(): number {
    const now = Date.now();
    this.#left = Math.min(this.burst, this.#left + (Math.max(now - this.#countedAt, 0) * this.perSecond) / 1000);
    this.#countedAt = now;
    return this.#left;
  }

  #repay(): void {
    // A key that has nothing left to write takes nothing, so the line moves ever faster once the flood is over.
    let room = this.#refill();
    for (const key of this.#owed) {
      if (room-- < 1) return;
      this.#owed.delete(key);
      this.retry?.(key);
    }
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
