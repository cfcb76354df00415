import { type Quantity, toBytes, toMillicores } from "../kube/objects/quantity.js";

/** Every amount of memory is in bytes, and every amount of CPU in millicores. */
export const resources = ["memory", "cpu"] as const;
export type Resource = (typeof resources)[number];

export const MiB = 2 ** 20;

/** The most samples of one resource that a source may give. */
export const mostSamples = 10_000_000;

/** What one replica used: `values[i]` at `times[i]`, in milliseconds, oldest first. */
export interface Series {
  times: number[];
  values: number[];
  /** How many of the first samples were taken before a load test began. They are start-up, whatever they show. */
  beforeLoad?: number;
  pod?: string;
  /** The most that it used, where that is known to be more than the values show: a rate smooths a burst. */
  peak?: number;
}

export interface Measurement {
  /** What the values are, in words for the report: "working set". */
  metric: string;
  replicas: Series[];
  /** What was asked of the source. Printed when there is no answer. */
  query?: string;
  /** Where the history that was asked for ends. Without it, at the last sample of any container. */
  until?: number;
  /** The source's own warning that it has left some samples out. */
  partial?: string;
  /** Why nothing can be made of the samples. */
  unusable?: string;
  /** The source knows that no container started while it measured. */
  missedStart?: boolean;
}

export interface OomKills {
  count: number;
  /** The memory limit at the time, if that may not be the manifest's. */
  limit?: number;
  /** How many raises have already failed to stop the kills. */
  raises?: number;
}

/** What was measured of one container. A name that is left out matches any, if that leaves just one container. */
export interface Usage {
  workload: string;
  container?: string;
  namespace?: string;
  kind?: string;
  memory?: Measurement;
  cpu?: Measurement;
  oomKills?: OomKills;
  /** Ends by SIGKILL whose cause is not known: lack of memory, or a failed probe. */
  unexplainedKills?: number;
}

export function toAmount(resource: Resource, quantity: Quantity): number {
  return resource === "memory" ? toBytes(quantity) : toMillicores(quantity);
}

const steps = { memory: MiB, cpu: 1 };

/** To a whole MiB or millicore. The allowance keeps 100 × 1.1, which is 110.00000000000001, from becoming 111. */
export function roundUp(resource: Resource, amount: number): number {
  return Math.max(1, Math.ceil(amount / steps[resource] - 1e-9)) * steps[resource];
}

export function roundDown(resource: Resource, amount: number): number {
  return Math.floor(amount / steps[resource]) * steps[resource];
}

/** `150Mi` or `250m`: an exact quantity for a whole amount, and to one decimal for any other. */
export function formatAmount(resource: Resource, amount: number): string {
  return `${Number((amount / steps[resource]).toFixed(1))}${resource === "memory" ? "Mi" : "m"}`;
}

/** `300m` of memory is 0.3 bytes. The API accepts it, and nobody means it. */
export function milliByteWarning(quantity: Quantity): string | undefined {
  const text = String(quantity);
  if (!text.endsWith("m") || toBytes(text) >= MiB) return undefined;
  return `${text} is ${Number.parseFloat(text) / 1000} bytes. Did you mean ${text.slice(0, -1)}Mi?`;
}
