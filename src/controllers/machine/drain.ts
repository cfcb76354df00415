// How a retired machine is emptied of pods.

import { atLeast, floors } from "../../api/durations.js";
import { taints } from "../../api/names.js";
import { expecting, stalled, waiting } from "../../domain/reasons/index.js";
import { rest, take } from "../../kube/controller/reconcile.js";
import type { Condition } from "../../kube/objects/conditions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import { shortList } from "../../words.js";
import type { EvictionRefusal, WorkloadNode, WorkloadPod } from "../../workload-cluster/workload-cluster.js";
import { hasJoined, isOff, nodeFault } from "./health.js";
import type { SeenMachine } from "./observe.js";
import type { Next } from "./steps.js";

const soonMs = 500;

/** How long nghttpx and other DaemonSet pods get to finish their connections. */
const daemonDeadlineMs = 60_000;

/** How long volumes get to detach. A DaemonSet's pod may hold one to the end, and the power-off is a fence too. */
export const detachDeadlineMs = 120_000;

/**
 * Kubernetes deletes the pods of a Node that is not Ready after this long, unless a webhook or a toleration stops it.
 */
const notReadyDeadlineMs = 300_000;

export function drain(seen: SeenMachine): Next {
  const { machine, node, unreachable } = seen;
  // A worker may be running pods before its join is on record.
  const mayRunPods = hasJoined(seen) || (machine.spec.role === "worker" && seen.server?.state === "running");
  if (isOff(seen) || seen.server?.state === "stopping" || !mayRunPods) return undefined;
  if (unreachable)
    return rest(waiting("Draining", `cannot drain it: the cluster's API does not answer: ${unreachable}`));
  if (!node) return undefined;
  if (!node.cordoned) return take({ do: "cordon", say: "cordoned its Node" });
  // A silent kubelet will never say that its pods have ended. The power-off sees to that.
  return movePods(seen, node) ?? (node.silent ? undefined : (detachVolumes(seen, node) ?? stopDaemons(seen, node)));
}

/**
 * A pod that comes after the cordon is pinned to the Node, and its controller may answer each eviction with another.
 * So such pods go last, in one round, and what comes after that round is stopped with the DaemonSets' pods.
 */
function movePods(seen: SeenMachine, node: WorkloadNode): Next {
  const { machine, pods = [], now } = seen;
  const { waitingSince, evictsUpTo = "" } = machine.status ?? {};
  const movable = pods.filter((pod) => !pod.stays);
  const until = (waitingSince ? Date.parse(waitingSince) : now) + podWaitMs(seen);
  const awaited = now < until ? movable.filter((pod) => pod.mustFinish && !pod.terminating) : [];
  if (awaited.length > 0 && !waitingSince)
    return take({ do: "record-waiting", status: { waitingSince: timestamp(now) }, say: awaiting(awaited, until) });

  const due = movable.filter((pod) => !awaited.includes(pod) && (pod.cameLateAt ?? "") <= evictsUpTo);
  const running = due.filter((pod) => !pod.terminating);
  if (running.length > 0) return moveOut(seen, node, running);
  if (awaited.length > 0) return rest(expecting("WaitingForPods", awaiting(awaited, until), 2000));
  if (due.length > 0 && !node.silent) return rest(waiting("Draining", `waiting for ${names(due)} to end`, soonMs));

  const newest = movable
    .flatMap((pod) => pod.cameLateAt ?? [])
    .sort()
    .at(-1);
  return newest && !evictsUpTo ? take({ do: "record-last-round", status: { evictsUpTo: newest } }) : undefined;
}

function unhealthyForMs({ machine: { status }, now }: SeenMachine): number {
  return status?.health === "unhealthy" ? now - Date.parse(String(status.healthSince)) : 0;
}

/** A fault that lasts only a moment does not turn a planned drain into healing. */
function hasFailed(seen: SeenMachine): boolean {
  const { machine, cluster } = seen;
  const isLasting =
    unhealthyForMs(seen) >= parseDuration(atLeast(floors.unhealthyAfter, cluster.spec.healing.unhealthyAfter));
  return nodeFault(seen) !== undefined && (isLasting || !machine.status?.served);
}

/** Only a planned replacement waits. Healing, a restore, and a sleep that a person has just asked for, do not. */
function podWaitMs(seen: SeenMachine): number {
  const { machine, cluster, pool } = seen;
  const isRestored = machine.spec.template.restore !== cluster.status?.restore?.id;
  const isPutToSleep = pool?.asleep && cluster.spec.hibernation?.requested;
  return !pool || hasFailed(seen) || isRestored || isPutToSleep ? 0 : parseDuration(pool.strategy.waitForPods);
}

function awaiting(pods: WorkloadPod[], until: number): string {
  const listed = names(pods, (pod) => ` (it ${pod.mustFinish})`);
  const wayOut = "To go on sooner, delete the pod, or set its annotation sendan.dev/safe-to-evict to true";
  return `waiting until ${timestamp(until)} for ${listed} to finish. ${wayOut}`;
}

function moveOut(seen: SeenMachine, node: WorkloadNode, pods: WorkloadPod[]): Next {
  const isGivenUp = !node.ready && unhealthyForMs(seen) > notReadyDeadlineMs;
  // No disruption budget can be met by a cluster that has no nodes.
  if (seen.pool?.asleep || isGivenUp) return take({ do: "stop-pods", pods, say: `stopped ${names(pods)}` });
  return take({ do: "evict", pods, healing: hasFailed(seen), say: `evicted ${names(pods)}` });
}

/** What to say of evictions that were refused. */
export function refusalCondition(refused: (EvictionRefusal & { pod: WorkloadPod })[]): Condition {
  const named = ({ pod }: { pod: WorkloadPod }): string => `the pod ${pod.namespace}/${pod.name}`;
  const overlap = refused.find(({ budgets = [] }) => budgets.length > 1);
  if (overlap) {
    const cause = `${named(overlap)} is under the PodDisruptionBudgets ${overlap.budgets?.join(" and ")}`;
    const message = `${cause}, and Kubernetes evicts no pod that has more than one. Delete or narrow the others.`;
    return stalled("OverlappingBudgets", message, 2000);
  }
  const held = refused.slice(0, 3).map((one) => {
    const holder = one.webhook ? `the webhook ${one.webhook}` : `the PodDisruptionBudget ${one.budgets?.[0]}`;
    return `${named(one)} is held by ${holder}`;
  });
  const reason = refused[0]?.webhook ? "EvictionRefused" : "DisruptionBudget";
  return { ...waiting(reason, held.join("; "), 1000), advice: "Make it allow an eviction, or delete the pod." };
}

function detachVolumes({ machine, now }: SeenMachine, { volumes }: WorkloadNode): Next {
  if (!volumes) return undefined;
  const since = machine.status?.detachingSince;
  if (!since) return take({ do: "record-detaching", status: { detachingSince: timestamp(now) } });
  if (now > Date.parse(since) + detachDeadlineMs) return undefined;
  return rest(waiting("Draining", `waiting for volumes to detach: ${shortList(volumes, 3)}`, soonMs));
}

function stopDaemons({ machine, pods = [], now }: SeenMachine, node: WorkloadNode): Next {
  const daemons = pods.filter((pod) => !pod.staysToTheEnd);
  const since = machine.status?.stoppingSince;
  if (daemons.length === 0) return undefined;
  if (!node.taints.includes(taints.leaving)) return take({ do: "stop-daemons", say: `stopping ${names(daemons)}` });
  if (!since) return take({ do: "record-stopping", status: { stoppingSince: timestamp(now) } });
  if (now > Date.parse(since) + daemonDeadlineMs) return undefined;
  return rest(waiting("Draining", `waiting for ${names(daemons)} to finish their connections`, soonMs));
}

function names(pods: WorkloadPod[], note: (pod: WorkloadPod) => string = () => ""): string {
  return shortList(
    pods.map((pod) => `${pod.namespace}/${pod.name}${note(pod)}`),
    3,
  );
}
