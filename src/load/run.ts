import { setImmediate } from "node:timers/promises";
import { InputError } from "../errors.js";
import { Connections } from "./connections.js";
import { type LoadPlan, loadDefaults, type ScheduledRequest } from "./plan.js";
import { Findings, type LoadReport } from "./report.js";
import { schedule } from "./schedule.js";
import { Tally } from "./tally.js";
import { parseTargetUrl } from "./url.js";

export interface LoadProgress {
  elapsedMs: number;
  /** Requests that have ended, well or badly. */
  requests: number;
  errors: number;
  redirects: number;
  inFlight: number;
  dropped: number;
}

interface RunOptions {
  /** Stops the run, which then resolves with the report so far. */
  signal?: AbortSignal;
  /** Called once a second. */
  onProgress?: (progress: LoadProgress) => void;
}

/** How long past its deadline a request may still be sent, and how long an aborted run waits for answers. */
const graceMs = 1000;
/** A run that is catching up looks for answers and signals at least once in this many requests. */
const burst = 64;

/** Throws the InputError that a run with these settings would throw for its file, and sends nothing. */
export async function checkLoad(plan: LoadPlan): Promise<void> {
  const requests = schedule(plan, parseTargetUrl(plan.url), new Findings());
  await requests.next();
  await requests.return();
}

/** Sends each request when it is due, whatever became of the earlier ones. Bad input throws before any is sent. */
export async function runLoad(plan: LoadPlan, { signal, onProgress }: RunOptions = {}): Promise<LoadReport> {
  const url = parseTargetUrl(plan.url);
  const findings = new Findings();
  const requests = schedule(plan, url, findings, signal);
  // A log is read ahead before it gives its first request, and that time is not the target's.
  let next = await requests.next();

  const run = new Run(plan, url);
  const abort = () => run.abort();
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  const ticker = onProgress && setInterval(() => onProgress(run.progress()), 1000);
  let ended: LoadReport["ended"] = "done";
  try {
    try {
      while (!next.done && (await run.offer(next.value))) next = await requests.next();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      findings.notes.add(error.message);
      ended = "bad_input";
    }
    await run.drain();
    return run.tally.report({
      ended: signal?.aborted ? "aborted" : ended,
      cutAt: next.done || ended === "bad_input" ? undefined : run.endsAt,
      findings,
    });
  } finally {
    clearInterval(ticker);
    signal?.removeEventListener("abort", abort);
    await Promise.all([requests.return(), run.connections.close()]);
  }
}

/** The clock of a run. Times are milliseconds from its start. */
class Run {
  readonly connections: Connections;
  readonly tally = new Tally(Date.now());
  endsAt: number;
  readonly #start = performance.now();
  readonly #timeoutMs: number;
  readonly #maxInFlight: number;
  #abortedAt = Infinity;
  #countUntil = Infinity;
  #offered = 0;
  #sleeper?: { wake: () => void; forAnswer: boolean };

  constructor(plan: LoadPlan, url: URL) {
    this.endsAt = plan.durationMs ?? Infinity;
    this.#timeoutMs = plan.timeoutMs ?? loadDefaults.timeoutMs;
    this.#maxInFlight = plan.maxInFlight ?? loadDefaults.maxInFlight;
    this.connections = new Connections(url, { ...plan, timeoutMs: this.#timeoutMs });
  }

  /**
   * Sends a request when it is due and there is room for it, or drops it. False once the run is over.
   * A backlog is only the part of the schedule that has not been read yet, so it takes no memory.
   */
  async offer({ at, request }: ScheduledRequest): Promise<boolean> {
    while (this.#now() < Math.min(at, this.endsAt)) await this.#sleep(Math.min(at, this.endsAt), false);
    if (at >= this.endsAt) return false;
    // Answers that have come in but are not yet read would free connections. Opening new ones instead is slow enough
    // to put the run further behind.
    if (++this.#offered % burst === 0 || this.#wouldConnect()) await setImmediate();

    const giveUpAt = Math.min(at + this.#timeoutMs, this.endsAt) + graceMs;
    const wanted = () => this.#now() < Math.min(giveUpAt, this.#abortedAt);
    while (this.tally.inFlight >= this.#maxInFlight && wanted()) await this.#sleep(giveUpAt, true);
    if (!wanted()) {
      this.tally.drop(at);
      // After the run's end, the rest of the backlog is only counted as dropped, and for a second at most.
      if (this.#now() > this.endsAt) this.#countUntil = Math.min(this.#countUntil, this.#now() + graceMs);
      return this.#now() < this.#countUntil;
    }
    this.tally.send(at, this.#now());
    this.connections.send(request, (result) => {
      this.tally.finish(at, this.#now(), result);
      if (this.#sleeper?.forAnswer) this.#sleeper.wake();
    });
    return true;
  }

  /** Waits for the answers that are still to come. */
  async drain(): Promise<void> {
    while (this.tally.inFlight > 0 && this.#now() < this.#abortedAt + graceMs) {
      await this.#sleep(this.#abortedAt + graceMs, true);
    }
  }

  abort(): void {
    this.#abortedAt = this.#now();
    this.endsAt = Math.min(this.endsAt, this.#abortedAt);
    this.#sleeper?.wake();
  }

  progress(): LoadProgress {
    const { requests, errors, redirects, inFlight, dropped } = this.tally;
    return { elapsedMs: this.#now(), requests, errors, redirects, inFlight, dropped };
  }

  #wouldConnect(): boolean {
    return this.connections.idle === 0 && this.tally.inFlight < this.#maxInFlight;
  }

  #now(): number {
    return performance.now() - this.#start;
  }

  /** May wake early. `pause` would add and remove a listener on the signal a thousand times a second. */
  #sleep(until: number, forAnswer: boolean): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.#sleeper = undefined;
        resolve();
      };
      // Linux lets a timer run late by a thousandth of its length, so a long sleep ends with a short one.
      const rest = until - this.#now();
      const timer = setTimeout(wake, rest > 100 ? Math.min(rest - 50, 10_000) : Math.ceil(rest));
      this.#sleeper = { wake, forAnswer };
    });
  }
}
