import type { Machine } from "../../api/machine.js";
import type { SeenPool } from "./observe.js";
import type { Standing } from "../../domain/pool/machine-state.js";

export type PoolStep = { say?: string } & (
  | { do: "create-machine"; name: string; zone?: string; founder?: boolean }
  | { do: "retire-machine"; machine: Machine; why: string }
  | { do: "delete-machine"; machine: Machine }
);

export interface Unwanted extends Standing {
  why: string;
}

/** Parts the machines that are not yet retiring into those that the pool keeps, and those that should go. */
export function partition(
  machines: Standing[],
  replicas: number,
  removeFirst?: string,
): { keepers: Standing[]; unwanted: Unwanted[] } {
  const active = machines.filter((machine) => !machine.retiring);
  const keepers = active.filter(({ failed, outdated }) => !failed && !outdated);
  while (keepers.length > replicas) {
    keepers.splice(keepers.indexOf(keepers.find(({ name }) => name === removeFirst) ?? leastMissed(keepers)), 1);
  }
  const unwanted = active
    .filter((machine) => !keepers.includes(machine))
    .map((machine) => ({ ...machine, why: machine.failed ?? machine.outdated ?? "its pool is scaling in" }));
  return { keepers, unwanted };
}

/** An unhealthy machine before a healthy one, then one from the fullest zone, then the newest. */
function leastMissed(machines: Standing[]): Standing {
  const crowd = countByZone(machines);
  const worth = ({ health, machine }: Standing): number =>
    (health === "healthy" ? machines.length : 0) - (crowd.get(machine.spec.zone) ?? 0);
  return machines.reduce((least, next) => (worth(next) <= worth(least) ? next : least));
}

function countByZone(machines: Standing[]): Map<string | undefined, number> {
  const counts = new Map<string | undefined, number>();
  for (const { machine } of machines) counts.set(machine.spec.zone, (counts.get(machine.spec.zone) ?? 0) + 1);
  return counts;
}

export function lastOrdinal({ pool, machines }: SeenPool): number {
  return Math.max(pool.status?.lastOrdinal ?? 0, machines.at(-1)?.ordinal ?? 0);
}

/**
 * New machines, each in the emptiest zone. Their names follow from what was seen, so a pass that has not yet seen an
 * earlier one's machine tries the same name, and is refused, rather than make a second.
 */
export function create(seen: SeenPool, keepers: Standing[], count: number, founder?: boolean): PoolStep[] {
  const crowd = countByZone(keepers);
  return Array.from({ length: Math.max(count, 0) }, (_, index) => {
    const name = `${seen.pool.metadata.name}-${lastOrdinal(seen) + 1 + index}`;
    const zone = nextZone(seen, crowd);
    crowd.set(zone, (crowd.get(zone) ?? 0) + 1);
    return { do: "create-machine", name, zone, founder, say: `created ${name}` };
  });
}

/** A preferred zone may be the one that is down, so once a machine has failed to start, the cloud chooses. */
function nextZone({ pool, machines }: SeenPool, crowd: Map<string | undefined, number>): string | undefined {
  const hasFailed = pool.status?.failedStarts?.length || machines.some(({ failed, served }) => failed && !served);
  const zones = pool.spec.zones?.length ? pool.spec.zones : hasFailed ? [] : pool.spec.preferredZones;
  return zones?.toSorted((a, b) => (crowd.get(a) ?? 0) - (crowd.get(b) ?? 0))[0];
}

export function retire({ machine, name, why }: Unwanted): PoolStep {
  return { do: "retire-machine", machine, why, say: `retiring ${name}: ${why}` };
}
