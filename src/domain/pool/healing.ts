import type { Cluster } from "../../api/cluster.js";
import { atLeast, floors } from "../../api/durations.js";
import type { Machine } from "../../api/machine.js";
import type { MachinePool } from "../../api/machine-pool.js";
import type { Role } from "../../api/names.js";
import { parseDuration } from "../../time.js";
import { type ControlPlanePart, controlPlaneState } from "../control-plane/state.js";

/** When a pool may give up on a machine and replace it. */
export interface Healing {
  enabled: boolean;
  unhealthyAfterMs: number;
  joinWithinMs: number;
  /** Why no unhealthy machine is replaced now, if so. */
  halted?: string;
  /** The timeouts stand still: healing is halted, or the pool is paused. */
  stopped: boolean;
  resumedAt?: number;
  /** No timeout counts from before this. It is infinitely far off while they do not run. */
  clockStart: number;
}

/** A machine cannot join without the manager, so time in which that was away or paused does not count against it. */
export interface Attention {
  startedAt: number;
  paused: boolean;
}

/** The part of the control plane that a role's machines need in order to be healthy. */
const foundations: Partial<Record<Role, ControlPlanePart>> = {
  "control-plane": "etcd",
  ingress: "control-plane",
  worker: "control-plane",
};

export function healingTerms(
  now: number,
  pool: MachinePool,
  cluster: Cluster,
  allMachines: Machine[],
  { startedAt, paused }: Attention = { startedAt: 0, paused: false },
): Healing {
  const { enabled, unhealthyAfter, joinWithin, maxUnhealthyPercent } = cluster.spec.healing;
  // A restore replaces the machines from before it, and takes away the Nodes of those that are newer than its data.
  const active = allMachines.filter(
    ({ spec }) => !spec.retire && spec.template.restore === cluster.status?.restore?.id,
  );
  const own = active.filter(({ spec }) => spec.pool === pool.metadata.name);
  const nodes = pool.spec.role === "etcd" ? [] : active.filter(({ spec }) => spec.role !== "etcd");
  const halted =
    manySilent(own, "machines of this pool", maxUnhealthyPercent) ?? manySilent(nodes, "nodes", maxUnhealthyPercent);

  const { healingHalted, healingResumedAt } = pool.status ?? {};
  const stopped = paused || halted !== undefined;
  const resumedAt = healingHalted && !stopped ? now : healingResumedAt ? Date.parse(healingResumedAt) : undefined;
  return {
    enabled,
    unhealthyAfterMs: parseDuration(atLeast(floors.unhealthyAfter, unhealthyAfter)),
    joinWithinMs: parseDuration(atLeast(floors.joinWithin, joinWithin)),
    halted,
    stopped,
    resumedAt,
    clockStart: stopped
      ? Infinity
      : Math.max(startedAt, resumedAt ?? 0, foundedSince(pool.spec.role, cluster, allMachines)),
  };
}

/** When many fall silent together, the cause is most likely something that they share, which new machines would too. */
function manySilent(machines: Machine[], what: string, maxPercent: number): string | undefined {
  const served = machines.filter(({ status }) => status?.served);
  const silent = served.filter(({ status }) => status?.health === "unhealthy").length;
  if (silent < 2 || silent * 100 <= served.length * maxPercent) return undefined;
  return `${silent} of ${served.length} ${what} are unhealthy at once, which points to a shared cause such as the network`;
}

function foundedSince(role: Role, cluster: Cluster, machines: Machine[]): number {
  const foundation = foundations[role];
  return foundation ? controlPlaneState(cluster, machines).healthySince(foundation) : 0;
}
