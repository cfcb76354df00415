// Which pods are resized now.
import type { Container } from "kubernetes-types/core/v1.js";
import { longRunning } from "../../kube/containers.js";
import type { Pod } from "../../kube/kinds.js";
import { conditionOf, isReady } from "../live/pods.js";
import { amountOf, resources } from "../usage.js";
import { statusIn } from "./learn.js";
import type { Learnt } from "./record.js";

function hasSize({ resources: own }: Pick<Container, "resources">, size: Learnt["size"]): boolean {
  return (["requests", "limits"] as const).every((field) =>
    resources.every((resource) => {
      const [wanted, actual] = [size?.[field]?.[resource], own?.[field]?.[resource]];
      return !wanted || (actual !== undefined && amountOf(resource, actual) === amountOf(resource, wanted));
    }),
  );
}

/** The strategic merge patch that gives a pod the learnt sizes, or nothing if it has them. */
export function patchFor({ spec }: Pod, learnt: Learnt[]): object | undefined {
  const changesIn = (containers: Container[] = []) => {
    const changes = containers.flatMap(({ name, resources }) => {
      const { size } = learnt.find((one) => one.name === name) ?? {};
      return hasSize({ resources }, size) ? [] : { name, resources: size };
    });
    return changes.length > 0 ? changes : undefined;
  };
  const [containers, initContainers] = [changesIn(spec?.containers), changesIn(spec?.initContainers)];
  return (containers ?? initContainers) && { spec: { containers, initContainers } };
}

/** Why its node cannot give a pod the size that it has been told to have, if so. */
export function shortageOf(pod: Pod): string | undefined {
  const pending = conditionOf(pod, "PodResizePending");
  return pending?.status === "True" ? pending.message : undefined;
}

/**
 * A pod that is not Ready serves nobody, so it is resized at once: that is how a new pod gets its size, even before it
 * has a node. Those that serve go one at a time, each once the one before has its new size and is Ready.
 */
export function dueForResize(pods: Pod[], learnt: Learnt[]): Pod[] {
  const hasArrived = (pod: Pod): boolean =>
    longRunning(pod.spec).every(({ name }) =>
      hasSize(statusIn(pod, name) ?? {}, learnt.find((one) => one.name === name)?.size),
    );
  // A kubelet that resizes a container that is not running leaves the pod's own memory limit as it was.
  const isBetweenRuns = (pod: Pod): boolean =>
    learnt.some(({ name, size }) => size?.limits?.memory && pod.spec?.nodeName && !statusIn(pod, name)?.state?.running);
  const behind = pods.filter((pod) => patchFor(pod, learnt) && !isBetweenRuns(pod));
  const ahead = pods.filter((pod) => !patchFor(pod, learnt) && pod.status?.phase === "Running");
  // One whose node has no room may wait for ever, and holds up no other.
  const isBusy = ahead.some((pod) => !isReady(pod) || !(hasArrived(pod) || shortageOf(pod)));
  return [...behind.filter((pod) => !isReady(pod)), ...behind.filter(isReady).slice(0, isBusy ? 0 : 1)];
}
