import type { LoadRequest, LoadSettings, ScheduledRequest } from "./plan.js";
import { replay } from "./replay.js";
import { Findings } from "./report.js";
import { readTargets } from "./targets.js";

/** The requests of a run, in the order in which they are due. It may be endless: the run decides when to stop. */
export async function* schedule(
  { source, repeat = false, headers = [] }: LoadSettings,
  url: URL,
  findings: Findings,
  signal?: AbortSignal,
): AsyncGenerator<ScheduledRequest, void, void> {
  if (source.kind === "replay") {
    const host = headers.findLast(([name]) => name.toLowerCase() === "host")?.[1] ?? url.host;
    let start = 0;
    // Only the first pass is counted, so that the counts are of lines in the file.
    for (let pass = findings; ; pass = new Findings()) {
      start = yield* replay(source, url, { start, host, findings: pass, signal });
      if (!repeat || signal?.aborted) return;
    }
  }

  const requests: LoadRequest[] =
    source.kind === "targets"
      ? await readTargets(source, url, findings)
      : [{ method: "GET", path: url.pathname + url.search }];
  let sent = 0;
  do {
    for (const request of requests) yield { at: (sent++ * 1000) / source.rate, request };
  } while (repeat || source.kind === "constant");
}
