import { type Clock, elapsed, wallClock } from "../../time.js";

export interface QueueOptions {
  clock?: Clock;
  /** How many keys are worked on at once. Urgent ones may double that. */
  workers?: number;
  /** Work that takes longer is waiting on something remote. It carries on, but frees its worker for other keys. */
  slowMs?: number;
  /** How long a key rests after its work, however often it is added meanwhile. */
  gapMs?: number;
  firstRetryMs?: number;
  longestRetryMs?: number;
  onError?: (key: string, error: unknown) => void;
  onDone?: (tookMs: number, failed: boolean) => void;
}

/** Resolves to when the key should be worked on again, if ever. A rejection retries it with backoff. */
export type Work = (key: string) => Promise<number | undefined>;

/** A key that goes again at once this often is probably fighting another writer, so it must wait out a window. */
const spin = { passes: 30, windowMs: 10_000 };

/** Keys that wait for work. A key waits once however often it is added, and is never worked on twice at a time. */
export class WorkQueue {
  readonly #waiting = new Set<string>();
  /** Keys that go before the others, also if they are running and have to go again. */
  readonly #urgent = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #addedWhileRunning = new Set<string>();
  readonly #timers = new Map<string, { delayMs: number; cancel(): void }>();
  readonly #failures = new Map<string, number>();
  /** How often each key has asked to go again at once, lately. */
  #streaks = { since: 0, counts: new Map<string, number>() };
  readonly #cooling = new Set<string>();
  readonly #clock: Clock;
  #busyWorkers = 0;
  #stopped = false;

  constructor(
    readonly work: Work,
    readonly options: QueueOptions = {},
  ) {
    this.#clock = options.clock ?? wallClock;
  }

  get depth(): number {
    return this.#waiting.size;
  }

  add(key: string, { urgent = false } = {}): void {
    if (this.#stopped || this.#cooling.has(key)) return;
    (this.#running.has(key) ? this.#addedWhileRunning : this.#waiting).add(key);
    if (urgent) this.#urgent.add(key);
    queueMicrotask(() => this.#dispatch());
  }

  /**
   * Adds every key once a period until the queue stops, one by one, so that a fleet never comes all at once. A key that
   * has asked to go again within a period keeps its own time.
   */
  async resync(periodMs: number, listKeys: () => string[]): Promise<void> {
    await elapsed(this.#clock, periodMs);
    while (!this.#stopped) {
      const keys = listKeys();
      const gapMs = Math.min(periodMs / keys.length, 1000);
      for (const key of keys) {
        if ((this.#timers.get(key)?.delayMs ?? Infinity) > periodMs) this.add(key);
        await elapsed(this.#clock, gapMs);
      }
      await elapsed(this.#clock, periodMs - gapMs * keys.length);
    }
  }

  /** Starts nothing more, and resolves when the work in hand is done. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#waiting.clear();
    for (const { cancel } of this.#timers.values()) cancel();
    await Promise.all(this.#running.values());
  }

  #dispatch(): void {
    const { workers = 8 } = this.options;
    for (const line of [this.#urgent, this.#waiting]) {
      for (const key of line) {
        if (this.#busyWorkers >= (line === this.#urgent ? 2 * workers : workers)) return;
        if (!this.#waiting.delete(key)) continue;
        this.#urgent.delete(key);
        this.#timers.get(key)?.cancel();
        this.#timers.delete(key);
        this.#running.set(key, this.#run(key, this.#takeWorker()));
      }
    }
  }

  /** Returns the function that gives the worker back. */
  #takeWorker(): () => void {
    let held = true;
    const release = (): void => {
      cancelSlow();
      if (held) this.#busyWorkers--;
      held = false;
      this.#dispatch();
    };
    const cancelSlow = this.#clock.after(this.options.slowMs ?? 500, release);
    this.#busyWorkers++;
    return release;
  }

  async #run(key: string, releaseWorker: () => void): Promise<void> {
    // Yielding first puts the key among the running ones before any of its work can add it again.
    await elapsed(this.#clock, 0);
    const began = performance.now();
    const againMs = await this.#attempt(key);
    this.options.onDone?.(performance.now() - began, this.#failures.has(key));
    if (this.options.gapMs && againMs !== 0 && !this.#stopped) {
      releaseWorker();
      await elapsed(this.#clock, this.options.gapMs);
    }
    this.#running.delete(key);
    const added = this.#addedWhileRunning.delete(key);
    if (againMs === 0 && this.#isSpinning(key)) {
      this.#cooling.add(key);
      this.#addAfter(key, spin.windowMs);
    } else if (added || againMs === 0) this.add(key);
    else if (againMs !== undefined && againMs < Infinity) this.#addAfter(key, againMs);
    releaseWorker();
  }

  #addAfter(key: string, delayMs: number): void {
    const add = (): void => {
      this.#cooling.delete(key);
      this.add(key);
    };
    if (!this.#stopped) this.#timers.set(key, { delayMs, cancel: this.#clock.after(delayMs, add) });
  }

  #isSpinning(key: string): boolean {
    const now = this.#clock.now();
    if (now - this.#streaks.since > spin.windowMs) this.#streaks = { since: now, counts: new Map() };
    const count = (this.#streaks.counts.get(key) ?? 0) + 1;
    this.#streaks.counts.set(key, count);
    return count > spin.passes;
  }

  async #attempt(key: string): Promise<number | undefined> {
    try {
      const againMs = await this.work(key);
      this.#failures.delete(key);
      return againMs;
    } catch (error) {
      const { firstRetryMs = 100, longestRetryMs = 30_000, onError } = this.options;
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      onError?.(key, error);
      return Math.min(firstRetryMs * 2 ** failures, longestRetryMs) * (0.75 + this.#clock.random() / 4);
    }
  }
}
