import { mayRestorePlainSecrets } from "../../domain/owner-rights.js";
import type { MachineState } from "../../domain/pool/machine-state.js";
import type { SeenPool } from "../../domain/pool/state.js";
import { expecting, stalled, type WaitReason, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, currentCondition, ready, relayed } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { PoolStep } from "./choose.js";
import { electionLeftMs, etcdSteps, hasLostQuorum } from "./etcd.js";
import { nodeSteps } from "./nodes.js";
import { failedStarts } from "./status.js";

export function decide(seen: SeenPool): Decision<PoolStep> {
  const { pool, cluster, machines, now } = seen;
  if (isDeleting(cluster)) return rest(expecting("Deleting", "its cluster is being deleted"));
  if (isFenced(seen)) return rest(waiting("Restoring", "its API servers are off until etcd is restored"));

  const retired = machines.filter(({ retiring, machine }) => retiring && !isDeleting(machine));
  const steps: PoolStep[] = [
    ...retired.map(({ machine }) => ({ do: "delete-machine", machine }) as const),
    ...(pool.spec.role === "etcd" ? etcdSteps(seen) : nodeSteps(seen)),
  ];
  if (steps.length > 0) return take(...steps);
  const { againMs = Infinity, ...said } = condition(seen);
  return rest({ ...said, againMs: Math.min(againMs, ...machines.map(({ changesAt }) => changesAt - now)) });
}

/** The restore has powered its machines off, and would do the same to any that were made before the pool's turn. */
function isFenced({ pool: { spec }, cluster, machines }: SeenPool): boolean {
  const awaitsRestore = spec.role === "control-plane" && spec.template.restore !== cluster.status?.restore?.id;
  return awaitsRestore && mayRestorePlainSecrets(cluster) && machines.some(({ health }) => health === "dead");
}

function condition(seen: SeenPool): Condition {
  const { pool, cluster, machines, healing } = seen;
  const { replicas, role } = pool.spec;
  const unsettled = machines.filter(
    ({ machine, health, retiring }) =>
      retiring || health !== "healthy" || currentCondition(machine).state === "stalled",
  );
  const outdated = machines.filter((machine) => machine.outdated);
  if (unsettled.length + outdated.length === 0 && machines.length === replicas) {
    return ready(`${replicas} of ${replicas} machines are healthy`);
  }

  const isLost = role === "etcd" && hasLostQuorum(seen);
  const electingMs = role === "etcd" && (isLost || healing.halted) && electionLeftMs(seen);
  if (electingMs) return waiting("Electing", "waiting for etcd to elect a leader", electingMs);
  if (isLost) {
    const otherwise = cluster.status?.founded
      ? `run: sendan restore ${cluster.metadata.name} --at latest`
      : "delete the cluster, which has never run, and apply it again";
    const wayOut = `Bring its machines back (sendan machine recover), or ${otherwise}`;
    const cause = "etcd has no quorum, so no member can be replaced";
    // After a restart of every member, etcd needs a moment.
    const given =
      machines.length === 0 || machines.some(({ failed, health }) => failed || health === "dead") || healing.halted;
    return (given ? stalled : waiting)("NoQuorum", `${cause}. ${wayOut}`);
  }
  if (healing.halted) return stalled("HealingHalted", `healing is halted: ${healing.halted}`);

  const first =
    unsettled.find(({ machine }) => currentCondition(machine).state === "stalled") ??
    unsettled.find(({ retiring }) => retiring) ??
    unsettled.at(-1);
  const detail = first ? `${first.name}: ${currentCondition(first.machine).message}` : "waiting for its machines";
  const failures = failedStarts(seen);
  if (failures.length > 1 || failures[0]?.timedOut) {
    const names = failures.map(({ name }) => name).join(", ");
    return stalled("MachinesDoNotStart", `${names} never became healthy, so the old machines stay. Now ${detail}`);
  }
  if (first && currentCondition(first.machine).state === "stalled")
    return { ...currentCondition(first.machine), message: detail };
  const message = outdated.length > 0 ? `${outdated.length} to replace; ${detail}` : detail;
  const awaited = first && currentCondition(first.machine);
  return { ...(awaited?.state === "waiting" && relayed(awaited)), ...waiting(activity(machines), message) };
}

function activity(machines: MachineState[]): WaitReason {
  if (machines.some(({ outdated }) => outdated)) return "Rolling";
  return machines.some(({ health }) => health !== "healthy" && health !== "starting") ? "Healing" : "Scaling";
}
