import type { PodSpec } from "kubernetes-types/core/v1.js";
import { groupBy } from "../../group-by.js";
import { isNodeReady, type Node, type Pod } from "../../kube/objects/kinds.js";
import { isDeleting, namespacedName } from "../../kube/objects/objects.js";
import {
  amountsOf,
  choosesNode,
  demandOf,
  requestOf,
  sharesHostPort,
  toleratesAll,
} from "../../kube/objects/scheduler.js";
import { sum } from "../statistics.js";
import { type Resource, resources } from "../usage.js";
import { hasEnded, podCondition } from "./pods.js";

export interface Survey {
  nodes: readonly Node[];
  pods: readonly Pod[];
  /** What each pod uses, by `namespace/name`. One that was not measured is taken to use what it requests. */
  use: ReadonlyMap<string, Partial<Record<Resource, number>>>;
}

/** One pod's share of one resource. */
export interface PodUsage {
  namespace?: string;
  pod: string;
  requested: number;
  used: number;
}

export interface NodeAudit {
  name: string;
  /** Whether any of its pods was measured. */
  measured: boolean;
  /** `committed` counts each pod's request or use, whichever is more. */
  memory: { allocatable: number; requested: number; used: number; committed: number };
  memoryPressure: boolean;
  overcommitted: boolean;
  /** The pods that use more memory than they request, the worst first. */
  overRequest: PodUsage[];
}

export interface BlockedPod {
  namespace?: string;
  pod: string;
  /** `Pending`, or the kubelet's reason for refusing it, such as `OutOfmemory`. */
  state: string;
  /** Where it would fit, and what it lacks there. */
  node: string;
  resource: Resource;
  requested: number;
  free: number;
  freeByUse: number;
  /** The node's pods that request more than they use, the worst first. */
  unused: PodUsage[];
}

export interface Audit {
  nodes: NodeAudit[];
  blocked: BlockedPod[];
}

/** A node, its pods, and the waiting pods that have been given its unused room. */
interface NodeState {
  node: Node;
  pods: Pod[];
  usages: Record<Resource, PodUsage[]>;
  admitted: Pod[];
}

/** Which nodes have promised more memory than they have, and which pods only unused requests keep out. Pure. */
export function audit({ nodes, pods, use }: Survey): Audit {
  const notEnded = pods.filter((pod) => !hasEnded(pod));
  const placed = groupBy(notEnded, ({ spec }) => spec?.nodeName);
  const states = nodes.map((node): NodeState => {
    const own = placed.get(node.metadata.name) ?? [];
    const usages = (resource: Resource) => own.map((pod) => podUsage(pod, resource, use));
    return { node, pods: own, usages: { memory: usages("memory"), cpu: usages("cpu") }, admitted: [] };
  });
  // In the scheduler's order, since two pods cannot both have the same unused room.
  const waiting = pods.filter(lacksRoom).sort((a, b) => (b.spec?.priority ?? 0) - (a.spec?.priority ?? 0));
  return {
    nodes: states.map((state) => auditNode(state, use)),
    blocked: waiting.flatMap((pod) => admit(pod, states) ?? []),
  };
}

/** The scheduler, or for a pod that names its node the kubelet, has said so itself. */
export function lacksRoom(pod: Pod): boolean {
  if (isDeleting(pod)) return false;
  if (hasEnded(pod)) return /^OutOf(memory|cpu)$/.test(pod.status?.reason ?? "");
  return !pod.spec?.nodeName && /Insufficient (memory|cpu)/.test(podCondition(pod, "PodScheduled")?.message ?? "");
}

function podUsage(pod: Pod, resource: Resource, use: Survey["use"]): PodUsage {
  const requested = requestOf(pod, resource);
  const used = use.get(namespacedName(pod.metadata))?.[resource] ?? requested;
  return { namespace: pod.metadata.namespace, pod: pod.metadata.name, requested, used };
}

/**
 * Use cannot pass what a node has for long, because the kubelet evicts. So a node also counts as overcommitted once it
 * could not give every pod its request on top of what the others have taken beyond theirs.
 */
function auditNode({ node, pods, usages }: NodeState, use: Survey["use"]): NodeAudit {
  const total = (amount: (usage: PodUsage) => number) => sum(usages.memory.map(amount));
  const memory = {
    allocatable: nodeAllocatable(node, "memory"),
    requested: total(({ requested }) => requested),
    used: total(({ used }) => used),
    committed: total(({ requested, used }) => Math.max(requested, used)),
  };
  const conditions = node.status?.conditions ?? [];
  const memoryPressure = conditions.some(({ type, status }) => type === "MemoryPressure" && status === "True");
  return {
    name: node.metadata.name,
    measured: pods.length === 0 || pods.some(({ metadata }) => use.has(namespacedName(metadata))),
    memory,
    memoryPressure,
    overcommitted: memory.committed > memory.allocatable || memoryPressure,
    overRequest: worstFirst(usages.memory, ({ requested, used }) => used - requested),
  };
}

/** Finds a node where the pod would fit if requests were use, unless there is one where it fits as they are. */
function admit(pod: Pod, states: readonly NodeState[]): BlockedPod | undefined {
  const candidates = states.filter((state) => mayRunOn(pod, state.node) && hasAllElse(state, pod));
  const lacking = (state: NodeState, by: "requested" | "used", others: readonly Pod[] = []) =>
    resources.find((resource) => {
      const request = requestOf(pod, resource);
      const promised = sum(others.map((other) => requestOf(other, resource)));
      return request > 0 && request + promised > free(state, resource, by);
    });
  if (candidates.some((state) => !lacking(state, "requested"))) return undefined;
  const state = candidates.find((each) => !lacking(each, "used", each.admitted));
  const resource = state && lacking(state, "requested");
  if (!resource) return undefined;
  state.admitted.push(pod);
  return {
    namespace: pod.metadata.namespace,
    pod: pod.metadata.name,
    state: pod.status?.reason ?? "Pending",
    node: state.node.metadata.name,
    resource,
    requested: requestOf(pod, resource),
    free: free(state, resource, "requested"),
    freeByUse: free(state, resource, "used"),
    unused: worstFirst(state.usages[resource], ({ requested, used }) => requested - used),
  };
}

function free({ node, usages }: NodeState, resource: Resource, by: "requested" | "used"): number {
  return nodeAllocatable(node, resource) - sum(usages[resource].map((usage) => usage[by]));
}

/** A place among the node's pods, its host ports, and resources that right-sizing does not free, such as GPUs. */
function hasAllElse({ node, pods, admitted }: NodeState, pod: Pod): boolean {
  const neighbours = [...pods, ...admitted];
  const others = Object.keys(demandOf(pod)).filter((name) => name !== "memory" && name !== "cpu");
  const fits = (name: string) =>
    sum([pod, ...neighbours].map((each) => requestOf(each, name))) <= nodeAllocatable(node, name);
  return !sharesHostPort(pod, neighbours) && others.every(fits);
}

function nodeAllocatable({ status }: Node, resource: string): number {
  return amountsOf(status?.allocatable)[resource] ?? 0;
}

/** Whether the pod could go to the node, if it had room. A pod that names its node passes the scheduler by. */
function mayRunOn(pod: Pod, node: Node): boolean {
  const spec: Partial<PodSpec> = pod.spec ?? {};
  if (!choosesNode(spec, node.metadata)) return false;
  if (spec.nodeName) return spec.nodeName === node.metadata.name;
  return toleratesAll(spec, node.spec?.taints) && isNodeReady(node) && !node.spec?.unschedulable;
}

function worstFirst(usages: readonly PodUsage[], excess: (usage: PodUsage) => number): PodUsage[] {
  return usages.filter((usage) => excess(usage) > 0).sort((a, b) => excess(b) - excess(a));
}
