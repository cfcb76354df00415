// The deprecated APIs that a cluster's clients use. An API server forgets them when it restarts, so the status keeps them.
import { z } from "zod";
import { timestamp } from "../kube/objects/objects.js";
import { time } from "./resource.js";
import { minorVersion } from "./versions.js";

export const deprecatedApi = z.object({
  api: z.string().describe("Its group, version and resource."),
  removedIn: z.string().describe("The first minor version that does not serve it."),
  lastSeen: time.describe("When an API server last told of its use, to within a day."),
});
export type RecordedApi = z.output<typeof deprecatedApi>;
export type DeprecatedApi = Omit<RecordedApi, "lastSeen">;

const dayMs = 86_400_000;

/** Long enough for a client that runs once a month. */
const keptMs = 35 * dayMs;

/** Adds to the record what API servers of this version report as in use. An entry changes at most once a day. */
export function recordedUse(
  recorded: RecordedApi[] | undefined,
  inUse: DeprecatedApi[],
  version: string,
  now: number,
): RecordedApi[] {
  const record = new Map(recorded?.map((entry) => [entry.api, entry]));
  const ageMs = (entry?: RecordedApi): number => (entry ? now - Date.parse(entry.lastSeen) : Infinity);
  for (const use of inUse) {
    if (ageMs(record.get(use.api)) >= dayMs) record.set(use.api, { ...use, lastSeen: timestamp(now) });
  }
  return [...record.values()]
    .filter((entry) => ageMs(entry) < keptMs && minorVersion(entry.removedIn) > minorVersion(version))
    .sort((a, b) => a.api.localeCompare(b.api));
}

/** The names of those that this version no longer serves. */
export function removedBy(version: string, apis: DeprecatedApi[]): string[] {
  return apis.filter(({ removedIn }) => minorVersion(removedIn) <= minorVersion(version)).map(({ api }) => api);
}
