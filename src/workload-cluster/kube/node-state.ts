import { whyMustFinish } from "../../api/eviction.js";
import { taints } from "../../api/names.js";
import { isNodeReady, type Node, type Pod } from "../../kube/objects/kinds.js";
import type { WorkloadNode, WorkloadPod } from "../workload-cluster.js";

/** Conditions that mean trouble when true. The last two are node-problem-detector's. */
const troubles = ["NetworkUnavailable", "KernelDeadlock", "ReadonlyFilesystem"];

const pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"];

/** Every new Node lacks the pod network for a moment, and its kubelet's words for that read like a fault. */
function whyNotReady(message = "no status"): string {
  return message.includes("cni plugin not initialized")
    ? "its Node is waiting for the pod network"
    : `its Node is not Ready: ${message}`;
}

export function nodeState(node: Node): WorkloadNode {
  const conditions = node.status?.conditions ?? [];
  const readiness = conditions.find(({ type }) => type === "Ready");
  const trouble = conditions.find(({ type, status }) => troubles.includes(type) && status === "True");
  const [pressure] = conditions
    .filter(({ type, status }) => pressures.includes(type) && status === "True")
    .map(({ type, lastTransitionTime }) => ({ type, since: Date.parse(lastTransitionTime ?? "") || 0 }))
    .sort((a, b) => a.since - b.since);
  const ready = isNodeReady(node);
  const silent = readiness?.status === "Unknown";
  const notReady = silent ? "its kubelet has stopped reporting" : whyNotReady(readiness?.message);
  const { volumesAttached = [], volumesInUse = [] } = node.status ?? {};
  const volumes = [...new Set([...volumesAttached.map(({ name }) => name), ...volumesInUse])];
  return {
    name: node.metadata.name,
    ready,
    silent,
    fault: ready ? trouble && `its Node reports ${trouble.type}` : notReady.slice(0, 200),
    cordoned: node.spec?.unschedulable ?? false,
    taints: node.spec?.taints?.map(({ key }) => key) ?? [],
    ...(pressure && { pressure }),
    ...(volumes.length > 0 && { volumes }),
  };
}

/** Nothing for a pod that has finished, or whose deletion only a finalizer or a webhook still holds up. */
export function podState(pod: Pod, node: Node | undefined, now: number): WorkloadPod | undefined {
  const { metadata, spec, status } = pod;
  const cordon = node?.spec?.taints?.find(({ key }) => key === "node.kubernetes.io/unschedulable");
  const isLate = Date.parse(metadata.creationTimestamp ?? "") > Date.parse(cordon?.timeAdded ?? "") + 30_000;
  const overdue = now > Date.parse(metadata.deletionTimestamp ?? "") + 60_000;
  if (overdue || status?.phase === "Succeeded" || status?.phase === "Failed") return undefined;
  const isStatic = metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;
  const toleratesLeaving = spec?.tolerations?.some(
    ({ key, effect }) => (!key || key === taints.leaving) && (!effect || effect === "NoExecute"),
  );
  return {
    namespace: String(metadata.namespace),
    name: metadata.name,
    stays: isStatic || (metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet") ?? false),
    staysToTheEnd: isStatic || (toleratesLeaving ?? false),
    terminating: metadata.deletionTimestamp !== undefined,
    mustFinish: whyMustFinish(pod),
    cameLateAt: isLate ? metadata.creationTimestamp : undefined,
  };
}
