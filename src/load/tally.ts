import { createHistogram } from "node:perf_hooks";
import type { RequestResult } from "./connections.js";
import type { Findings, LoadReport } from "./report.js";
import { Timeline } from "./timeline.js";

interface Ending {
  ended: LoadReport["ended"];
  /** When the run's duration or an abort cut the schedule short, if one did. */
  cutAt?: number;
  findings: Findings;
}

const mostErrors = 20;

/** Adds a run up, in memory that does not grow with it. Times are milliseconds from the start of the run. */
export class Tally {
  requests = 0;
  errors = 0;
  redirects = 0;
  inFlight = 0;
  dropped = 0;
  #lastDueAt = 0;
  #firstSentAt?: number;
  #lastSentAt = 0;
  #lastEndedAt = 0;
  #firstLocation?: string;
  #bytesIn = 0;
  #bytesOut = 0;
  readonly #latency = { total: 0, min: Infinity, max: 0 };
  readonly #latencies = createHistogram({ figures: 3 });
  readonly #statuses: Record<number, number> = {};
  readonly #messages = new Set<string>();
  readonly #timeline = new Timeline();

  constructor(private readonly startedAtEpochMs: number) {}

  drop(dueAt: number): void {
    this.#lastDueAt = dueAt;
    this.dropped++;
  }

  send(dueAt: number, now: number): void {
    this.#lastDueAt = dueAt;
    this.#firstSentAt ??= now;
    this.#lastSentAt = now;
    this.inFlight++;
  }

  /** Latency runs from when the request was due, so a wait for room to send it is not hidden. */
  finish(dueAt: number, now: number, { status, error, location, bytesIn, bytesOut }: RequestResult): void {
    const latency = Math.max(1, nanoseconds(now - dueAt));
    this.inFlight--;
    this.requests++;
    this.#lastEndedAt = now;
    this.#bytesIn += bytesIn;
    this.#bytesOut += bytesOut;
    this.#statuses[status] = (this.#statuses[status] ?? 0) + 1;
    this.#latency.total += latency;
    this.#latency.min = Math.min(this.#latency.min, latency);
    this.#latency.max = Math.max(this.#latency.max, latency);
    this.#latencies.record(latency);
    this.#timeline.record(now, latency, error !== undefined);
    if (location !== undefined) {
      this.redirects++;
      // A query may hold a token, and the rest is a stranger's text on its way to a terminal.
      this.#firstLocation ??= location.replace(/[?#].*|(?<=\/\/)[^/]*@|[^!-~]/gs, "").slice(0, 200);
    }
    if (error === undefined) return;
    this.errors++;
    if (this.#messages.size < mostErrors) this.#messages.add(error);
  }

  report({ ended, cutAt, findings }: Ending): LoadReport {
    const { requests } = this;
    const { total, min, max } = this.#latency;
    const mean = (sum: number) => (requests > 0 ? sum / requests : 0);
    const percentile = (rank: number) => Math.min(this.#latencies.percentile(rank), max);
    const date = (at: number) => new Date(this.startedAtEpochMs + at).toISOString();
    const [earliest, latest] = [this.#firstSentAt ?? 0, this.#lastSentAt];
    const end = Math.max(latest, this.#lastEndedAt);
    const timeline = this.#timeline.points();
    return {
      latencies: {
        total,
        mean: Math.round(mean(total)),
        "50th": percentile(50),
        "90th": percentile(90),
        "95th": percentile(95),
        "99th": percentile(99),
        max,
        min: Math.min(min, max),
      },
      bytes_in: { total: this.#bytesIn, mean: mean(this.#bytesIn) },
      bytes_out: { total: this.#bytesOut, mean: mean(this.#bytesOut) },
      earliest: date(earliest),
      latest: date(latest),
      end: date(end),
      duration: nanoseconds(latest - earliest),
      wait: nanoseconds(end - latest),
      requests,
      rate: perSecond(requests, latest - earliest),
      throughput: perSecond(requests - this.errors, latest > earliest ? end - earliest : 0),
      success: mean(requests - this.errors),
      status_codes: this.#statuses,
      errors: [...this.#messages],
      format_version: 1,
      ended,
      ...this.#rates(cutAt),
      redirects: this.redirects,
      first_redirect: this.#firstLocation,
      dropped: this.dropped,
      unfinished: this.inFlight,
      skipped: findings.skipped,
      first_skipped_line: findings.firstLine,
      notes: [...findings.notes],
      timeline_step: this.#timeline.step,
      timeline,
    };
  }

  #rates(cutAt?: number): Pick<LoadReport, "asked_rate" | "achieved_rate" | "missed_rate"> {
    const sent = this.requests + this.inFlight;
    const due = sent + this.dropped;
    // The last request of a schedule owns a gap like the others': ten requests 100 ms apart fill a second.
    const planned = cutAt ?? (this.#lastDueAt * due) / Math.max(1, due - 1);
    const taken = Math.max(planned, due > 1 ? this.#lastSentAt : 0);
    return {
      asked_rate: perSecond(due, planned),
      achieved_rate: perSecond(sent, taken),
      // One request and a quarter of a second are allowed for, or a hiccup would fail every short run.
      missed_rate: this.dropped > Math.max(1, due * 0.01) || taken - planned > Math.max(250, planned * 0.01),
    };
  }
}

function nanoseconds(milliseconds: number): number {
  return Math.round(milliseconds * 1e6);
}

/** Like vegeta, gives the count itself when it took no time. */
function perSecond(count: number, milliseconds: number): number {
  return milliseconds > 0 ? (count * 1000) / milliseconds : count;
}
