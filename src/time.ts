import { setTimeout as sleep } from "node:timers/promises";
import { Failure, InputError, messageOf } from "./errors.js";

/** Time and chance, as the runtime is given them. The simulation gives its own, so that a seed decides a whole run. */
export interface Clock {
  now(): number;
  /** Returns the function that cancels the timer. With no delay, it runs in the next turn of the event loop. */
  after(milliseconds: number, run: () => void): () => void;
  /** From 0 up to 1, to spread timers out. */
  random(): number;
}

/** Node.js takes a longer delay for none at all. */
const longestTimerMs = 2 ** 31 - 1;

/** Its delays keep no process alive. */
export const wallClock: Clock = {
  now: () => Date.now(),
  random: Math.random,
  after(milliseconds, run) {
    if (milliseconds <= 0) {
      const immediate = setImmediate(run);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(run, Math.min(milliseconds, longestTimerMs)).unref();
    return () => clearTimeout(timer);
  },
};

export function elapsed(clock: Clock, milliseconds: number): Promise<void> {
  return new Promise((resolve) => clock.after(milliseconds, resolve));
}

const units = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** Milliseconds in a duration such as `90s`, `1h30m` or `7d`. */
export function parseDuration(text: string): number {
  const [, count, unit] = /^(\d+)(ms|s|m|h|d)$/.exec(text) ?? [];
  if (unit) return Number(count) * units[unit as keyof typeof units];
  if (!/^(\d+(\.\d+)?(ms|s|m|h|d))+$/.test(text)) {
    throw new InputError(`"${text}" is not a duration. Write a number and a unit, such as 30s, 5m or 1h30m.`);
  }
  const parts = [...text.matchAll(/([\d.]+)([a-z]+)/g)];
  return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * units[unit as keyof typeof units], 0);
}

/** A duration for people, in its two largest units: `45s`, `3m20s`, `2d4h`. */
export function formatDuration(milliseconds: number): string {
  let rest = Math.max(0, Math.round(milliseconds / 1000)) * 1000;
  const parts = Object.entries(units).map(([unit, size]) => {
    const amount = Math.floor(rest / size);
    rest -= amount * size;
    return amount > 0 ? `${amount}${unit}` : "";
  });
  const first = parts.findIndex(Boolean);
  return first < 0 ? "0s" : parts.slice(first, first + 2).join("");
}

/** Resolves after the time, or as soon as the signal aborts. */
export async function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  await sleep(milliseconds, undefined, { signal }).catch(() => {});
}

export interface WaitOptions {
  timeoutMs?: number;
  intervalMs?: number;
  signal?: AbortSignal;
}

type Truthy<T> = Exclude<T, false | undefined | null | "" | 0>;

/** Asks until the answer is truthy. A probe that throws counts as "not yet", and its last error explains a timeout. */
export async function waitFor<T>(
  what: string,
  probe: () => T | Promise<T>,
  { timeoutMs = 60_000, intervalMs = 100, signal }: WaitOptions = {},
): Promise<Truthy<T>> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    signal?.throwIfAborted();
    let cause = "";
    try {
      const answer = await probe();
      if (answer) return answer as Truthy<T>;
    } catch (error) {
      cause = `: ${messageOf(error)}`;
    }
    if (Date.now() >= deadline)
      throw new Failure(`gave up waiting for ${what} after ${formatDuration(timeoutMs)}${cause}`);
    await pause(intervalMs, signal);
  }
}
