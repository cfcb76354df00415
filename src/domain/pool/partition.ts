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

/** An unhealthy machine before a healthy one, then one from the fullest zone, then the newest. */
function bestToRemove(machines: MachineState[]): MachineState {
  const perZone = countByZone(machines);
  const worth = ({ health, machine }: MachineState): number =>
    (health === "healthy" ? machines.length : 0) - (perZone.get(machine.spec.zone) ?? 0);
  return machines.reduce((least, next) => (worth(next) <= worth(least) ? next : least));
}

export function countByZone(machines: MachineState[]): Map<string | undefined, number> {
  const counts = new Map<string | undefined, number>();
  for (const { machine } of machines) counts.set(machine.spec.zone, (counts.get(machine.spec.zone) ?? 0) + 1);
  return counts;
}
