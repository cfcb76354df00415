import TinyQueue from "tinyqueue";
import type { LogEntry } from "./log-formats.js";

/**
 * Puts a log's entries in order of time while holding only so many. Servers write a line when a request ends, so
 * logs are never quite in order. Entries that give only their second leave spread evenly over it.
 */
export class ReorderWindow {
  readonly #heap = new TinyQueue<LogEntry & { arrival: number }>(
    [],
    (a, b) => a.time - b.time || a.arrival - b.arrival,
  );
  readonly #seconds = new Map<number, { added: number; taken: number }>();
  #characters = 0;
  #arrivals = 0;
  #passed = -Infinity;
  #lastTime = -Infinity;

  constructor(private readonly limits = { entries: 100_000, characters: 16 * 2 ** 20 }) {}

  get full(): boolean {
    return this.#heap.length > this.limits.entries || this.#characters > this.limits.characters;
  }

  /** False if a later entry has already left. */
  add({ time, coarse, method, target }: LogEntry): boolean {
    if (time < this.#passed) return false;
    if (coarse) {
      const second = this.#seconds.get(time) ?? { added: 0, taken: 0 };
      second.added++;
      this.#seconds.set(time, second);
    }
    this.#characters += target.length;
    // A substring keeps alive the whole chunk of the file that it was cut from. A copy does not.
    this.#heap.push({ time, coarse, method, target: Buffer.from(target).toString(), arrival: this.#arrivals++ });
    return true;
  }

  /** The earliest entry. Times never go back. */
  take(): LogEntry | undefined {
    const entry = this.#heap.pop();
    if (!entry) return undefined;
    this.#characters -= entry.target.length;
    if (entry.time > this.#passed) this.#seconds.delete(this.#passed);
    this.#passed = entry.time;
    const second = entry.coarse ? this.#seconds.get(entry.time) : undefined;
    const offset = second ? (1000 * second.taken++) / second.added : 0;
    this.#lastTime = Math.max(this.#lastTime, entry.time + offset);
    entry.time = this.#lastTime;
    return entry;
  }
}
