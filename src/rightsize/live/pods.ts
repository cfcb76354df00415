import type { ContainerStatus, PodCondition } from "kubernetes-types/core/v1.js";
import { containersOf, isOomKill, isUnexplainedKill, statusesOf } from "../../kube/objects/containers.js";
import type { Pod } from "../../kube/objects/kinds.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { toBytes } from "../../kube/objects/quantity.js";
import type { Workload } from "../workloads.js";

/** The end of a container that was meant to go on. */
export interface Termination {
  /** The same however often it is seen. */
  id: string;
  pod: string;
  container: string;
  oom: boolean;
  /** The memory that it was allowed, or else promised. */
  allowed?: number;
  limited: boolean;
  /** What happened, in words that follow its name. */
  how: string;
  /** It has been restarted since, or its pod is over. */
  past: boolean;
}

/** Why a pod is not ready. Waiting does not help with a cause that is `stuck`, unless someone steps in. */
export interface NotReady {
  cause: string;
  stuck: boolean;
  unscheduled?: boolean;
}

const stuckReasons = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/** A few crashes are usual while a database is still starting. */
const mostRestarts = 4;

/** By its owner, since selectors may overlap. A ReplicaSet is named for its Deployment, and a Job for its CronJob. */
export function belongsTo(pod: Pod, { kind, name }: Pick<Workload, "kind" | "name">): boolean {
  if (kind === "Pod") return pod.metadata.name === name;
  const owner = pod.metadata.ownerReferences?.find(({ controller }) => controller);
  if (owner?.kind === kind) return owner.name === name;
  if (kind === "CronJob") return owner?.kind === "Job" && /^(.+)-\d{8,}$/.exec(owner.name)?.[1] === name;
  const direct = ["StatefulSet", "DaemonSet", "ReplicationController", "Job"].includes(kind);
  return !direct && owner?.kind === "ReplicaSet" && owner.name.replace(/-[^-]+$/, "") === name;
}

export function hasEnded(pod: Pod): boolean {
  return pod.status?.phase === "Failed" || pod.status?.phase === "Succeeded";
}

export function isActive(pod: Pod): boolean {
  return !isDeleting(pod) && !hasEnded(pod);
}

export function isReady(pod: Pod): boolean {
  return isActive(pod) && podCondition(pod, "Ready")?.status === "True";
}

export function podCondition(pod: Pod, type: string): PodCondition | undefined {
  return pod.status?.conditions?.find((condition) => condition.type === type);
}

export function containerStatus(pod: Pod, name: string): ContainerStatus | undefined {
  return statusesOf(pod).find((one) => one.name === name);
}

/** `probesPassed` says whether it is known that no failed probe made the kubelet kill a container. */
export function terminationsIn(pod: Pod, probesPassed = false): Termination[] {
  if (isDeleting(pod)) return [];
  return statusesOf(pod).flatMap((status) => {
    const { name, state, lastState } = status;
    const isInit = pod.status?.initContainerStatuses?.includes(status);
    return [lastState?.terminated, state?.terminated].flatMap((end) => {
      if (!end || (isInit && end.exitCode === 0)) return [];
      const oom = isOomKill(end, pod, name, probesPassed);
      const evicted = pod.status?.reason === "Evicted" && `was evicted: ${pod.status.message}`;
      return {
        ...identify(pod, name, end.containerID),
        oom,
        how: oom ? "was OOM-killed" : evicted || `exited with status ${end.exitCode}`,
        past: Boolean(state?.running) || hasEnded(pod),
      };
    });
  });
}

export function hasUnexplainedKill(pod: Pod): boolean {
  return statusesOf(pod).some(({ name, state, lastState }) =>
    [state?.terminated, lastState?.terminated].some((end) => end && isUnexplainedKill(end, pod, name)),
  );
}

/** The kernel may kill only a worker. The container then runs on, and its status shows nothing. */
export function processKill(pod: Pod, name: string): Termination {
  const { containerID } = containerStatus(pod, name) ?? {};
  return { ...identify(pod, name, containerID), oom: true, how: "had a process OOM-killed", past: true };
}

function identify(pod: Pod, name: string, containerID?: string): Omit<Termination, "oom" | "how" | "past"> {
  const { limits, requests } = containersOf(pod).find((container) => container.name === name)?.resources ?? {};
  const allowed = limits?.memory ?? requests?.memory;
  return {
    id: `${pod.metadata.uid} ${name} ${containerID}`,
    pod: pod.metadata.name,
    container: name,
    allowed: allowed === undefined ? undefined : toBytes(allowed),
    limited: limits?.memory !== undefined,
  };
}

export function whyNotReady(pod: Pod): NotReady {
  const { phase, reason, message } = pod.status ?? {};
  if (hasEnded(pod))
    return { cause: [`it has ended (${reason ?? phase})`, message].filter(Boolean).join(": "), stuck: true };
  const scheduled = podCondition(pod, "PodScheduled");
  // Not stuck: an autoscaler may be adding a node.
  if (scheduled?.status === "False") {
    return { cause: `no node takes it: ${scheduled.message}`, stuck: false, unscheduled: true };
  }

  const status = statusesOf(pod).find(({ ready }) => !ready);
  if (!status) return { cause: "it is starting", stuck: false };
  const { name, state, lastState, restartCount } = status;
  const crash = state?.terminated ?? lastState?.terminated;
  if (crash && !state?.running) {
    return { cause: `${name} keeps exiting, with status ${crash.exitCode}`, stuck: restartCount >= mostRestarts };
  }
  if (!state?.waiting) return { cause: `${name} is running, but is not ready`, stuck: false };
  const why = state.waiting.reason ?? "waiting";
  const stuck = stuckReasons.includes(why) || why.startsWith("CreateContainer");
  return { cause: [name, why, state.waiting.message].filter(Boolean).join(": "), stuck };
}
