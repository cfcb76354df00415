// The containers of a pod, init containers included, and how they ended.
import type { Container, ContainerStateTerminated, ContainerStatus, PodSpec } from "kubernetes-types/core/v1.js";
import type { Pod } from "./kinds.js";
import { isDeleting } from "./objects.js";

const statusAfterSigkill = 137;

export function containersOf({ spec }: Pod): Container[] {
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
}

export function isSidecar({ restartPolicy }: Container): boolean {
  return restartPolicy === "Always";
}

/** Those that run for as long as the pod does. */
export function longRunning({ containers = [], initContainers = [] }: Partial<PodSpec> = {}): Container[] {
  return [...containers, ...initContainers.filter(isSidecar)];
}

export function restartsToResize({ resizePolicy = [] }: Container, resource: string): boolean {
  return resizePolicy.some((policy) => policy.resourceName === resource && policy.restartPolicy === "RestartContainer");
}

export function statusesOf({ status }: Pod): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

/**
 * Whether this end of a container was for lack of memory. containerd now and then hears of the exit before it hears
 * of the OOM kill, and then says only "Error". So a SIGKILL under a memory limit counts, unless the kubelet may have
 * sent it. `probesPassed` is for a caller who knows that no failed probe made it do so.
 */
export function isOomKill(end: ContainerStateTerminated, pod: Pod, name: string, probesPassed = false): boolean {
  if (end.reason === "OOMKilled") return true;
  if (end.reason !== "Error" || end.exitCode !== statusAfterSigkill) return false;
  const container = containersOf(pod).find((one) => one.name === name);
  if (container?.resources?.limits?.memory === undefined || kubeletMayStop(container, pod)) return false;
  return probesPassed || !(container.livenessProbe ?? container.startupProbe);
}

/** Whether this end was for lack of memory or for a failed probe, and the pod's status does not say which. */
export function isUnexplainedKill(end: ContainerStateTerminated, pod: Pod, name: string): boolean {
  return isOomKill(end, pod, name, true) && !isOomKill(end, pod, name);
}

function kubeletMayStop({ lifecycle, resizePolicy = [] }: Container, pod: Pod): boolean {
  const restartsToResize = resizePolicy.some(({ restartPolicy }) => restartPolicy === "RestartContainer");
  const podIsStopped = isDeleting(pod) || pod.status?.reason !== undefined;
  return Boolean(lifecycle?.postStart) || restartsToResize || podIsStopped;
}
