import type { MachinePool } from "../../api/machine-pool.js";
import type { SeenPool } from "../../domain/pool/state.js";
import { timestamp } from "../../kube/objects/objects.js";
import { lastOrdinal } from "./choose.js";

type Status = NonNullable<MachinePool["status"]>;

export function status(seen: SeenPool): Status {
  const { machines, healing } = seen;
  const failures = failedStarts(seen);
  return {
    machines: machines.length,
    healthy: machines.filter(({ health }) => health === "healthy").length,
    upToDate: machines.filter(({ outdated }) => !outdated).length,
    lastOrdinal: lastOrdinal(seen),
    failedStarts: failures.length > 0 ? failures : undefined,
    healingHalted: healing.stopped || undefined,
    healingResumedAt: healing.resumedAt === undefined ? undefined : timestamp(healing.resumedAt),
  };
}

/** The run of machines that never became healthy. It ends with a new spec, or when the newest machine serves. */
export function failedStarts({ pool, machines }: SeenPool): NonNullable<Status["failedStarts"]> {
  const { metadata, status } = pool;
  const newest = machines.at(-1);
  const recovered = newest?.served && newest.ordinal >= (status?.lastOrdinal ?? 0);
  if (recovered || status?.observedGeneration !== metadata.generation) return [];
  const known = status?.failedStarts ?? [];
  const latest = machines
    .filter(
      ({ served, failed, outdated, name }) => !served && failed && !outdated && !known.some((old) => old.name === name),
    )
    .map(({ name, health }) => ({ name, timedOut: health !== "dead" }));
  return [...known, ...latest].slice(-5);
}
