import type { LoadSettings } from "../../load/index.js";
import type { Change } from "../advise.js";
import type { Settings } from "../settings.js";
import type { Resource } from "../usage.js";
import type { Allowances } from "./isolation.js";
import type { MeterName } from "./meter.js";
import type { Choice } from "./scope.js";
import type { LoadTarget } from "./target.js";
import type { Tolerances } from "./validity.js";

export interface RunPlan extends Choice, Tolerances {
  /** Use the workloads where they run, and not a copy. */
  live: boolean;
  allowances: Allowances;
  target: LoadTarget;
  load: LoadSettings;
  settings: Settings;
  resources: readonly Resource[];
  meter?: MeterName;
  runs: number;
  /** The length of a run, or its cap if it is `untilSteady`. */
  durationMs: number;
  untilSteady: boolean;
  intervalMs: number;
  /** How long to try the new requests. Without it, no request is changed in a live workload. */
  verifyMs?: number;
  /** Throws if the changes could not be written to the manifest. It is called before any pod is resized. */
  checkChanges(changes: Change[]): Promise<void>;
  /** Never resize in place. */
  rollOut: boolean;
  /** How long pods may take to become ready. */
  timeoutMs: number;
}

/** How a run shows its progress, and is stopped. */
export interface RunControl {
  signal: AbortSignal;
  step<T>(title: string, work: (detail: (text: string) => void) => Promise<T>): Promise<T>;
  note(text: string): void;
}
