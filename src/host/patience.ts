// Deadlines that a slow host stretches. Time counts only while the processes that are waited for do nothing.
import { Failure, messageOf } from "../errors.js";
import { formatDuration, waitFor } from "../time.js";
import { isWorking } from "./activity.js";

export interface Patience {
  /** The IDs of the processes whose work is waited for. Their children count too. */
  workers(): (number | undefined)[];
  /** For how long, in all, they may be idle. */
  idleMs?: number;
}

/** A process that spins looks like one that works, so every wait ends after this many times its `idleMs`. */
export const mostStretch = 10;

/** Runs `work` with a signal that aborts when patience runs out. */
export async function withPatience<T>(
  { workers, idleMs = 60_000 }: Patience,
  work: (givenUp: AbortSignal) => Promise<T>,
): Promise<T> {
  const givenUp = new AbortController();
  const tickMs = Math.min(250, idleMs);
  let [idle, total] = [0, 0];
  // Ticks are counted, and not the clock's time, so that a host that was suspended has used up nothing.
  const timer = setInterval(() => {
    total += tickMs;
    if (!workers().some((pid) => pid && isWorking(pid))) idle += tickMs;
    if (idle >= idleMs || total >= mostStretch * idleMs) givenUp.abort();
  }, tickMs);
  try {
    return await work(givenUp.signal);
  } finally {
    clearInterval(timer);
  }
}

/** Like `waitFor`, with patience in place of a deadline. */
export function waitWhileWorking<T>(
  what: string,
  probe: () => T | Promise<T>,
  { intervalMs, signal, ...patience }: Patience & { intervalMs?: number; signal?: AbortSignal },
): ReturnType<typeof waitFor<T>> {
  const began = Date.now();
  return withPatience(patience, (givenUp) => {
    const ended = new AbortController();
    // The last word is a probe's, so a thing that was done just in time counts.
    const probing = async (): Promise<T | undefined> => {
      const isLast = givenUp.aborted;
      let cause = "";
      try {
        const answer = await probe();
        if (answer) return answer;
      } catch (error) {
        cause = `: ${messageOf(error)}`;
      }
      if (isLast)
        ended.abort(new Failure(`gave up waiting for ${what} after ${formatDuration(Date.now() - began)}${cause}`));
      return undefined;
    };
    const either = AbortSignal.any([ended.signal, signal ?? []].flat());
    return waitFor(what, probing as () => Promise<T>, { timeoutMs: Infinity, intervalMs, signal: either });
  });
}

/** Waits for a child to end, and kills it if patience runs out first. */
export function killIfIdle<T>(
  child: { pid?: number; kill(signal: "SIGKILL"): unknown },
  ended: Promise<T>,
  { workers = () => [], idleMs }: Partial<Patience> = {},
): Promise<T> {
  return withPatience({ workers: () => [child.pid, ...workers()], idleMs }, (givenUp) => {
    givenUp.addEventListener("abort", () => child.kill("SIGKILL"));
    return ended;
  });
}
