import { batcher } from "../../concurrency.js";
import { pause } from "../../time.js";
import { CloudError } from "../drivers.js";

const longestWaitMs = 20_000;

/** Spaces calls evenly, in the order of their asking. */
export class Throttle {
  #nextTurn = 0;

  constructor(readonly callsPerSecond: number) {}

  async turn(): Promise<void> {
    const waitMs = Math.max(this.#nextTurn - performance.now(), 0);
    if (waitMs > longestWaitMs) {
      const cause = `calls to the cloud are held up for ${Math.ceil(waitMs / 1000)} s`;
      throw new CloudError("unavailable", `${cause}, by callsPerSecond or by the cloud's own limit`);
    }
    this.#nextTurn = performance.now() + waitMs + 1000 / this.callsPerSecond;
    if (waitMs > 0) await pause(waitMs);
  }

  /** Delays all further calls, after the cloud has answered 429. */
  holdFor(milliseconds: number): void {
    this.#nextTurn = Math.max(this.#nextTurn, performance.now() + milliseconds);
  }
}

/** This many marks keep a URL below the 4 KB that proxies allow. */
const marksInBatch = 40;

/** Lets callers share list calls. Each call lists what carries any of the marks that were asked for since the last. */
export function batched<T>(list: (marks: string[]) => Promise<T>, spacingMs = 500): (mark: string) => Promise<T> {
  let lastStart = Number.NEGATIVE_INFINITY;
  const run = (marks: string[]): Promise<T> => {
    lastStart = performance.now();
    return list([...new Set(marks)]);
  };
  const add = batcher(run, {
    capacity: marksInBatch,
    size: (mark, marks) => (marks.includes(mark) ? 0 : 1),
    gather: () => pause(Math.max(lastStart + spacingMs - performance.now(), 0)),
  });
  return async (mark) => (await add(mark)).result;
}

/** Asks again only once the last answer is older than the caller can accept. A failure is not cached. */
export function cached<T>(ask: () => Promise<T>): (maxAgeMs: number) => Promise<T> {
  let last: { askedAt: number; answer: Promise<T> } | undefined;
  return (maxAgeMs) => {
    if (last && performance.now() - last.askedAt < maxAgeMs) return last.answer;
    const fresh = { askedAt: performance.now(), answer: ask() };
    fresh.answer.catch(() => {
      if (last === fresh) last = undefined;
    });
    last = fresh;
    return fresh.answer;
  };
}

/** Gives the cloud a while to finish a change, and then goes on regardless. A controller's pass has a minute in all. */
export async function waitBriefly(isDone: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + 20_000;
  while (!(await isDone()) && performance.now() <= deadline) await pause(1000);
}
