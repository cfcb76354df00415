// Whether a load tells anything about what a program needs.
import { formatLatency, type LoadProgress, type LoadReport } from "../../load/index.js";
import { percent } from "../report/report.js";

/** What a load may show and still be sized from. */
export interface Tolerances {
  /** The share of requests that may fail. */
  maxErrors: number;
  /** For nine requests in ten. */
  maxLatencyMs: number;
  allowRedirects: boolean;
}

/** A program that got less load than was asked, turned requests away or was starved does not behave as it will. */
export function whyInvalid(load: LoadReport, allowed: Tolerances, cause?: string): string | undefined {
  const { requests, success, redirects, latencies } = load;
  if (load.ended === "bad_input") return `the load ended early: ${load.notes.at(-1)}`;
  if (requests === 0) return "no request was answered";
  if (1 - success > allowed.maxErrors + 1e-9) {
    const failed = `${Math.round((1 - success) * requests)} of ${requests} requests failed`;
    return `${failed} (${cause ?? load.errors[0]}), and --max-errors allows ${percent(allowed.maxErrors)}`;
  }
  if (!allowed.allowRedirects && redirects > (success * requests) / 2) {
    return `${redirects} of ${requests} requests were only redirected, the first to ${load.first_redirect}. Ask for that with --path or -H, or pass --allow-redirects if redirecting is its job`;
  }
  if (latencies["90th"] > allowed.maxLatencyMs * 1e6) {
    return `one request in ten took ${formatLatency(latencies["90th"])} or more, and --max-latency allows ${formatLatency(allowed.maxLatencyMs * 1e6)}. The program or its node is overloaded`;
  }
  if (!load.missed_rate) return undefined;
  return `the load missed its rate: ${load.achieved_rate.toFixed(2)} of ${load.asked_rate.toFixed(2)} requests a second`;
}

/** The median of fewer requests can be one hiccup. */
const fewestToCompare = 30;

/** A lower CPU limit can slow a program badly and fail no request. The margin is above the noise between two runs. */
export function slowdown(before: LoadReport, after: LoadReport): string | undefined {
  const [was, is] = [before.latencies["50th"], after.latencies["50th"]];
  if (after.requests < fewestToCompare || is <= 3 * was + 250e6) return undefined;
  return `the median request took ${formatLatency(is)}, where it had taken ${formatLatency(was)}`;
}

/** There is no need to sit out twenty minutes of 404s, or of redirects. */
export function isSureToFail({ requests, errors, redirects }: LoadProgress, allowed: Tolerances): boolean {
  const onlyRedirects = !allowed.allowRedirects && redirects === requests;
  return requests >= 20 && (errors / requests > (1 + allowed.maxErrors) / 2 || onlyRedirects);
}
