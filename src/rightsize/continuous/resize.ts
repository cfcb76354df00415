// Which pods are resized now.
import type { Container } from "kubernetes-types/core/v1.js";
import { longRunning, restartsToResize } from "../../kube/objects/containers.js";
import type { Pod } from "../../kube/objects/kinds.js";
import { containerStatus, isReady, podCondition } from "../live/pods.js";
import { type ContainerRecord, type Size, sizeChanges } from "./record.js";

/** The learnt size. If a person has raised this pod by hand, any amount that would lower it again is left out. */
function sizeFor(pod: Pod, { name, resources }: Container, learnt: ContainerRecord[]): Size | undefined {
  const { size, raisedByHand } = learnt.find((one) => one.name === name) ?? {};
  if (!size || !raisedByHand?.[String(pod.metadata.uid)]) return size;
  const kept = structuredClone(size);
  for (const { field, resource, by } of sizeChanges(resources, size)) if (by < 0) delete kept[field]?.[resource];
  return kept;
}

/** The strategic merge patch that gives a pod the learnt sizes, or nothing if it has them. */
export function patchFor(pod: Pod, learnt: ContainerRecord[]): object | undefined {
  const changesIn = (containers: Container[] = []) => {
    const changes = containers.flatMap((container) => {
      const size = sizeFor(pod, container, learnt);
      return sizeChanges(container.resources, size).length > 0 ? { name: container.name, resources: size } : [];
    });
    return changes.length > 0 ? changes : undefined;
  };
  const [containers, initContainers] = [changesIn(pod.spec?.containers), changesIn(pod.spec?.initContainers)];
  return (containers ?? initContainers) && { spec: { containers, initContainers } };
}

/** Why its node cannot give a pod the size that it has been told to have, if so. */
export function whyResizePending(pod: Pod): string | undefined {
  const pending = podCondition(pod, "PodResizePending");
  return pending?.status === "True" ? pending.message : undefined;
}

function wouldRestart(pod: Pod, learnt: ContainerRecord[]): boolean {
  return longRunning(pod.spec).some((container) =>
    sizeChanges(container.resources, sizeFor(pod, container, learnt)).some(({ resource }) =>
      restartsToResize(container, resource),
    ),
  );
}

/** Why a pod that serves must not be resized now, if its resize would restart it. */
function whyNotRestart(pod: Pod, pods: Pod[], learnt: ContainerRecord[], replicas: number): string | undefined {
  if (!wouldRestart(pod, learnt)) return undefined;
  const ready = pods.filter(isReady).length;
  if (ready < Math.max(replicas, pods.length)) return "a resize restarts its pods, so it waits until all are Ready";
  // Left as it is, a pod that has been killed for its limit would be killed again.
  const escapesKill = longRunning(pod.spec).some(({ name, resources }) => {
    const { kill, size } = learnt.find((one) => one.name === name) ?? {};
    return kill && sizeChanges(resources, size).some(({ field, by }) => field === "limits" && by > 0);
  });
  if (ready > 1 || escapesKill) return undefined;
  return "a resize would restart its only pod. Add a replica, or restart it when that suits: a new pod gets the new size";
}

/**
 * A pod that is not Ready serves nobody, so it is resized at once: that is how a new pod gets its size, even before it
 * has a node. Those that serve go one at a time, each once the one before has its new size and is Ready.
 */
export function planResizes(
  pods: Pod[],
  learnt: ContainerRecord[],
  replicas: number,
): { due: Pod[]; heldBecause?: string } {
  const hasArrived = (pod: Pod): boolean =>
    longRunning(pod.spec).every(
      (container) =>
        sizeChanges(containerStatus(pod, container.name)?.resources, sizeFor(pod, container, learnt)).length === 0,
    );
  // A kubelet that resizes a container that is not running leaves the pod's own memory limit as it was.
  const isBetweenRuns = (pod: Pod): boolean =>
    learnt.some(
      ({ name, size }) => size?.limits?.memory && pod.spec?.nodeName && !containerStatus(pod, name)?.state?.running,
    );
  const behind = pods.filter((pod) => patchFor(pod, learnt) && !isBetweenRuns(pod));
  const ahead = pods.filter((pod) => !patchFor(pod, learnt) && pod.status?.phase === "Running");
  // A pod whose node has no room may wait for ever, so it does not hold up the others.
  const isBusy = ahead.some((pod) => !isReady(pod) || !(hasArrived(pod) || whyResizePending(pod)));
  const next = isBusy ? undefined : behind.find(isReady);
  const heldBecause = next && whyNotRestart(next, pods, learnt, replicas);
  return { due: behind.filter((pod) => !isReady(pod) || (pod === next && !heldBecause)), heldBecause };
}
