// What owners write on pods and Nodes to keep them from being moved. Many charts carry the Cluster Autoscaler's keys.
import type { KubeObject } from "../kube/objects/objects.js";

const upstream = "cluster-autoscaler.kubernetes.io";

/** On a pod: whether it may be moved to free its machine. */
export const safeToEvict = ["sendan.dev/safe-to-evict", `${upstream}/safe-to-evict`];

/** On a pod: the names of its local volumes whose data may be lost, with commas between them. */
export const safeLocalVolumes = `${upstream}/safe-to-evict-local-volumes`;

/** On a Node: `"true"` keeps the autoscaler from removing it. */
export const scaleDownDisabled = `${upstream}/scale-down-disabled`;

export function markedSafeToEvict({ metadata }: KubeObject): boolean | undefined {
  const mark = safeToEvict.map((key) => metadata.annotations?.[key]).find(Boolean);
  return mark === undefined ? undefined : mark === "true";
}

export function controllerKind({ metadata }: KubeObject): string | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller)?.kind;
}

/** Why the pod should be left to finish rather than evicted, if so. The words follow its name. */
export function whyMustFinish(pod: KubeObject): string | undefined {
  const isSafe = markedSafeToEvict(pod);
  if (isSafe !== undefined) return isSafe ? undefined : "is marked as not safe to evict";
  const kind = controllerKind(pod);
  if (!kind) return "has no controller to make it again";
  return kind === "Job" ? "would lose its Job's work" : undefined;
}
