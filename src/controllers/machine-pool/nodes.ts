import type { MachineState } from "../../domain/pool/machine-state.js";
import { partition } from "../../domain/pool/partition.js";
import type { SeenPool } from "../../domain/pool/state.js";
import { create, type PoolStep, retire } from "./choose.js";

/**
 * Scales, heals and rolls a pool of control-plane, ingress or worker machines. All three are the same two rules: make
 * wanted machines as far as the surge allows, and retire unwanted ones as far as the capacity allows.
 */
export function nodeSteps(seen: SeenPool): PoolStep[] {
  const { machines, pool } = seen;
  const { replicas, role, strategy } = pool.spec;
  const { keepers, unwanted } = partition(machines, replicas, pool.spec.removeFirst);

  // A machine that is of no use takes none of the surge, so healing never waits behind a roll.
  const useless = ({ failed, outdated, health }: MachineState): boolean =>
    Boolean(failed || (outdated && (health === "unhealthy" || health === "dead")));
  const inUse = machines.filter((machine) => !useless(machine));
  const draining = inUse.filter((machine) => machine.retiring).length;
  // Nor does it wait behind a scale-in that a disruption budget holds up.
  const size = inUse.length - draining + Math.min(draining, strategy.maxSurge + strategy.maxUnavailable);
  const steps = create(seen, keepers, Math.min(replicas - keepers.length, replicas + strategy.maxSurge - size));

  const floor = Math.max(replicas - strategy.maxUnavailable, role === "control-plane" ? 1 : 0);
  const active = machines.filter((machine) => !machine.retiring);
  let healthy = active.filter(({ health }) => health === "healthy").length;
  let proven = active.filter(({ served, health }) => served && health !== "dead").length;
  for (const machine of unwanted.toSorted((a, b) => Number(a.health === "healthy") - Number(b.health === "healthy"))) {
    if (machine.health === "unknown") continue;
    if (machine.health === "healthy") {
      if (healthy <= floor) continue;
      healthy--;
    }
    // A merely unhealthy machine may still be serving, so it too waits for its replacement.
    if (machine.health === "unhealthy") {
      if (proven <= floor) continue;
      proven--;
    }
    steps.push(retire(machine));
  }
  return steps;
}
