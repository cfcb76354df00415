import type { LoadReport } from "../../load/index.js";
import { formatDuration } from "../../time.js";
import { counted } from "../../words.js";
import type { Fit } from "../analysis.js";
import { formatAmount, MiB } from "../usage.js";

export interface Resize {
  workload: string;
  how: "in-place" | "rollout";
  /** Why it was not in place. */
  why?: string;
}

/** How a container's memory fitted its new request when that was tried. */
export interface Check extends Fit {
  workload: string;
  container: string;
  peak: number;
}

/** What a run did, besides its advice. */
export interface Outcome {
  result: "verified" | "unverified" | "unchanged" | "rolled-back" | "failed";
  /** Why it failed or was rolled back. */
  reason?: string;
  namespace: string;
  live: boolean;
  runs: number;
  loadedMs: number;
  /** How often the measuring began again with more memory, after an OOM kill. */
  raises: number;
  /** Containers whose typical memory was not yet known to within 2% when the load ended. */
  unsettled: string[];
  /** The cached files from start-up that each container's samples leave out of its working set. */
  startUpFiles: { workload: string; container: string; bytes: number }[];
  resizes: Resize[];
  verification?: { load: LoadReport; memory: Check[] };
}

/** The outcome in sentences. */
export function describeOutcome(outcome: Outcome): string[] {
  const { runs, loadedMs, raises, unsettled, resizes, live, result } = outcome;
  const after = raises > 0 ? `, after ${counted(raises, "raise")} for OOM kills` : "";
  const kept = live && result === "verified" && resizes.some(({ how }) => how === "in-place");
  const files = outcome.startUpFiles
    .filter(({ bytes }) => bytes >= MiB)
    .map(({ workload, container, bytes }) => `${formatAmount("memory", bytes)} in ${workload}/${container}`);
  return [
    `Measured under load for ${formatDuration(loadedMs)}${runs > 1 ? ` in ${runs} runs` : ""}${after}.`,
    ...(files.length > 0 ? [`Files that were cached during start-up are not counted: ${files.join(", ")}.`] : []),
    ...(unsettled.length > 0 ? [`Not yet steady to within 2%: ${unsettled.join(", ")}.`] : []),
    ...resizes.map(({ workload, why }) => `${workload} was ${why ? `rolled out: ${why}` : "resized in place"}.`),
    describeResult(outcome),
    ...(kept ? ["Pods that replace those resized in place get the old requests, until you apply the manifest."] : []),
  ];
}

function describeResult({ result, reason, verification }: Outcome): string {
  if (result === "unchanged") return "No request needs to change.";
  if (result === "unverified") return "The new requests were not tried.";
  if (result === "verified") return `Verified: ${verification?.load.requests} more requests, and no container died.`;
  return `${result === "failed" ? "Failed" : "Rolled back"}: ${reason}`;
}
