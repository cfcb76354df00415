import { forgottenRestores } from "../../domain/backups.js";
import type { MachineState } from "../../domain/pool/machine-state.js";
import { partition } from "../../domain/pool/partition.js";
import type { SeenPool } from "../../domain/pool/state.js";
import { electionMs } from "../../domain/quorum.js";
import { create, type PoolStep, retire } from "./choose.js";

/** The machines that hold the present data, rather than what a restore replaces. */
function current({ machines, pool }: SeenPool): MachineState[] {
  return machines.filter(({ machine }) => machine.spec.template.restore === pool.spec.template.restore);
}

/** Whether etcd has held data that no running quorum holds now. A member is healthy only as part of a quorum. */
export function hasLostQuorum(seen: SeenPool): boolean {
  const members = current(seen).filter(({ joined }) => joined);
  if (members.length === 0) return Boolean(seen.cluster.status?.founded) && !seen.pool.spec.template.restore;
  // A member that has just got its vote says nothing either way, until it has failed its checks for too long.
  // Nor does one on its way out, once it has left the load balancer that checked it.
  const checked = members.filter(({ health, failed, retiring, machine }) => {
    if (retiring && health === "unknown") return false;
    return health !== "starting" || (failed && machine.status?.balancer);
  });
  return checked.length > 0 && checked.every(({ health }) => health !== "healthy" && health !== "unknown");
}

/** For how much longer members that fail their checks may only be electing a leader. That takes a running majority. */
export function electionLeftMs(seen: SeenPool): number {
  const members = current(seen).filter(({ joined }) => joined);
  const running = members.filter(({ health }) => health !== "dead");
  if (running.length <= members.length / 2) return 0;
  const failingSince = running.flatMap(({ health, machine }) =>
    health === "unhealthy" ? Date.parse(String(machine.status?.healthSince)) : [],
  );
  return Math.max(0, Math.max(...failingSince) + electionMs - seen.now);
}

/**
 * Changes etcd by one member at a time. A healthy member is replaced by adding first, and a failed one by removing
 * first, since adding beside a dead member would raise the quorum without adding a vote.
 */
export function etcdSteps(seen: SeenPool): PoolStep[] {
  const { replicas, template } = seen.pool.spec;
  // Adopted machines may hold the data of a restore that has yet to reach this pool's template.
  const adopted = seen.machines.flatMap(({ machine }) => (machine.spec.adopted ? machine : []));
  const isBehind = template.restore !== seen.cluster.status?.restore?.id;
  if (adopted.length > 0 && (isBehind || forgottenRestores(seen.cluster, adopted).length > 0)) return [];

  const machines = current(seen);
  const active = machines.filter(({ retiring }) => !retiring);
  const retiring = machines.filter(({ retiring }) => retiring);
  const { keepers, unwanted } = partition(machines, replicas);

  const hasMember = machines.some(({ joined }) => joined);
  // With no member yet, an adopted server is a restore's founder, and gets its time to join.
  const neverJoined = unwanted.find(
    ({ joined, failed, machine }) => !joined && (hasMember || failed || !machine.spec.adopted),
  );
  if (neverJoined) return [retire(neverJoined)];
  if (hasLostQuorum(seen)) return [];
  if (!hasMember) return active.length === 0 ? create(seen, keepers, 1, true) : [];

  const superseded = seen.machines.filter((machine) => !machines.includes(machine) && !machine.retiring);
  if (superseded.length > 0) {
    // An adopted server counts as a member at once, but only its Machine can say that its data is whole.
    const isReplaced = machines.some(({ machine }) => machine.status?.joined);
    return isReplaced ? superseded.map((machine) => retire({ ...machine, why: "the cluster was restored" })) : [];
  }

  const isHealthy = ({ health }: MachineState): boolean => health === "healthy";
  const broken = unwanted.find((machine) => machine.failed || machine.health === "dead");
  // A healthy member on its way out may be waiting for the broken one to go, so that one need not wait its turn.
  // Its health is unknown once it has left the load balancer.
  const mayBeWaiting = (machine: MachineState): boolean => isHealthy(machine) || machine.health === "unknown";
  if (broken && active.some(isHealthy) && retiring.every(mayBeWaiting)) return [retire(broken)];
  if (retiring.length > 0 || !active.every(isHealthy)) return [];

  const [next] = unwanted;
  if (next && active.length > replicas) return [retire(next)];
  return create(seen, keepers, Math.min(replicas - keepers.length, 1));
}
