/** Why a line of a file was not sent. */
export type SkipCause = "unreadable" | "too_long" | "method" | "other_host" | "out_of_order";

/** What reading a file has to tell, filled in as it is read. */
export class Findings {
  readonly skipped: Partial<Record<SkipCause, number>> = {};
  readonly firstLine: Partial<Record<SkipCause, number>> = {};
  readonly notes = new Set<string>();

  skip(cause: SkipCause, line: number): void {
    this.skipped[cause] = (this.skipped[cause] ?? 0) + 1;
    this.firstLine[cause] ??= line;
  }
}

/** The requests that ended in one interval of the run. Latencies are in nanoseconds. */
export interface TimelinePoint {
  /** When the interval began, in seconds after the report's `earliest`. */
  second: number;
  requests: number;
  errors: number;
  p50: number;
  p99: number;
  max: number;
}

/** The keys of `vegeta report -type=json`, with its units (nanoseconds, RFC 3339), and then Sendan's own. */
export interface LoadReport {
  latencies: Record<"total" | "mean" | "50th" | "90th" | "95th" | "99th" | "max" | "min", number>;
  bytes_in: { total: number; mean: number };
  bytes_out: { total: number; mean: number };
  earliest: string;
  latest: string;
  end: string;
  duration: number;
  wait: number;
  requests: number;
  rate: number;
  throughput: number;
  /** The share of requests that were answered with a status from 200 to 399. */
  success: number;
  /** Status 0 counts the requests that got no whole answer. */
  status_codes: Record<string, number>;
  errors: string[];

  format_version: 1;
  ended: "done" | "aborted" | "bad_input";
  asked_rate: number;
  achieved_rate: number;
  /** The target was given less load than was asked for, so nothing should be sized from this run. */
  missed_rate: boolean;
  /** Answers that sent the client elsewhere, and where the first did, without its query. */
  redirects: number;
  first_redirect?: string;
  /** Requests that were due and never sent. */
  dropped: number;
  /** Requests that were still unanswered when the run was aborted. */
  unfinished: number;
  skipped: Findings["skipped"];
  first_skipped_line: Findings["firstLine"];
  notes: string[];
  /** The seconds that a point of the timeline covers: 1, and more in a long run. */
  timeline_step: number;
  /** Intervals in which no request ended are left out. */
  timeline: TimelinePoint[];
}

const causes: Record<SkipCause, string> = {
  unreadable: "with no request or time that can be read",
  too_long: "too long",
  method: "with a method that --methods does not list",
  other_host: "for another host, or a path outside --url",
  out_of_order: "too far out of order",
};

/** One phrase a cause, such as "3 too long (first on line 12)". */
export function describeSkipped(skipped: Findings["skipped"], firstLine: Findings["firstLine"]): string[] {
  return (Object.keys(skipped) as SkipCause[]).map(
    (cause) => `${skipped[cause]} ${causes[cause]} (first on line ${firstLine[cause]})`,
  );
}

export function formatLatency(nanoseconds: number): string {
  return nanoseconds < 999.5e6 ? `${(nanoseconds / 1e6).toPrecision(3)}ms` : `${(nanoseconds / 1e9).toFixed(2)}s`;
}

/** The report for people. */
export function formatLoadReport(report: LoadReport): string {
  const { latencies, requests, dropped, unfinished } = report;
  const rate = `${report.achieved_rate.toFixed(2)}/s achieved of ${report.asked_rate.toFixed(2)}/s asked`;
  const quantiles = (["min", "mean", "50th", "90th", "95th", "99th", "max"] as const).map(
    (name) => `${name} ${formatLatency(latencies[name])}`,
  );
  const statuses = Object.entries(report.status_codes).map(
    ([status, count]) => `${status === "0" ? "no answer" : status}: ${count}`,
  );
  // Rounded down, so that one failure among many requests never reads as 100%.
  const success = Math.floor(report.success * 10_000 + 1e-9) / 100;
  const rows: Record<string, string[]> = {
    Requests: [`${requests} in ${formatLatency(report.duration + report.wait)}, ${success}% succeeded`],
    Rate: [report.missed_rate ? `MISSED: ${rate}` : rate],
    Dropped: dropped > 0 ? [`${dropped} were due and never sent`] : [],
    Aborted: report.ended === "aborted" ? [`with ${unfinished} unanswered`] : [],
    Latency: requests > 0 ? [quantiles.join(", ")] : [],
    Statuses: requests > 0 ? [statuses.join(", ")] : [],
    Redirects: report.redirects > 0 ? [`${report.redirects} not followed, the first to ${report.first_redirect}`] : [],
    Bytes: [`${report.bytes_in.total} in, ${report.bytes_out.total} out`],
    Errors: report.errors,
    Skipped: describeSkipped(report.skipped, report.first_skipped_line),
    Notes: report.notes,
  };
  return Object.entries(rows)
    .flatMap(([label, lines]) => lines.map((line, index) => (index === 0 ? label : "").padEnd(10) + line))
    .join("\n");
}
