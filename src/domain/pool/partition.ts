import type { Health } from "../../api/machine.js";
import type { MachineState } from "./machine-state.js";

export interface Unwanted extends MachineState {
  why: string;
}

/** Splits the machines that are not yet retiring into those that the pool keeps, and those that should go. */
export function partition(
  machines: MachineState[],
  replicas: number,
  removeFirst?: string,
): { keepers: MachineState[]; unwanted: Unwanted[] } {
  const active = machines.filter((machine) => !machine.retiring);
  const keepers = active.filter(({ failed, outdated }) => !failed && !outdated);
  while (keepers.length > replicas) {
    keepers.splice(keepers.indexOf(keepers.find(({ name }) => name === removeFirst) ?? bestToRemove(keepers)), 1);
  }
  const unwanted = active
    .filter((machine) => !keepers.includes(machine))
    .map((machine) => ({ ...machine, why: machine.failed ?? machine.outdated ?? "its pool is scaling in" }));
  return { keepers, unwanted };
}

/**
 * A failed machine counts as a keeper again when healing's timeouts start anew, as after a halt, a pause or a restart.
 * Its replacement must outrank it even while that is starting, or the pool would give up one after another.
 */
const ranks: Record<Health, number> = { dead: 0, unhealthy: 0, unknown: 1, starting: 1, healthy: 2 };

/** The least healthy machine, then one from the fullest zone, then the newest. */
function bestToRemove(machines: MachineState[]): MachineState {
  const perZone = countByZone(machines);
  const worth = ({ health, machine }: MachineState): number =>
    ranks[health] * machines.length - (perZone.get(machine.spec.zone) ?? 0);
  return machines.reduce((least, next) => (worth(next) <= worth(least) ? next : least));
}

export function countByZone(machines: MachineState[]): Map<string | undefined, number> {
  const counts = new Map<string | undefined, number>();
  for (const { machine } of machines) counts.set(machine.spec.zone, (counts.get(machine.spec.zone) ?? 0) + 1);
  return counts;
}
