import type { PodSpec } from "kubernetes-types/core/v1.js";
import { isNodeReady, type Node, type Pod } from "../../kube/objects/kinds.js";
import { isDeleting, keyOf } from "../../kube/objects/objects.js";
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
import { conditionOf, hasEnded } from "./pods.js";

export interface Survey {
  nodes: readonly Node[];
  pods: readonly Pod[];
  /** What each pod uses, by `namespace/name`. One that was not measured is taken to use what it requests. */
  use: ReadonlyMap<string, Partial<Record<Resource, number>>>;
}

/** One pod's share of one resource. */
export interface Holding {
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
  overRequest: Holding[];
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
  unused: Holding[];
}

export interface Audit {
  nodes: NodeAudit[];
  blocked: BlockedPod[];
}

/** A node, its pods, and the waiting pods that have been given its unused room. */
interface Floor {
  node: Node;
  pods: Pod[];
  holdings: Record<Resource, Holding[]>;
  admitted: Pod[];
}

/** Which nodes have promised more memory than they have, and which pods only unused requests keep out. Pure. */
export function audit({ nodes, pods, use }: Survey): Audit {
  const placed = new Map(nodes.map(({ metadata }): [string | undefined, Pod[]] => [metadata.name, []]));
  for (const pod of pods) if (!hasEnded(pod)) placed.get(pod.spec?.nodeName)?.push(pod);
  const floors = nodes.map((node): Floor => {
    const own = placed.get(node.metadata.name) ?? [];
    const holdings = (resource: Resource) => own.map((pod) => holdingOf(pod, resource, use));
    return { node, pods: own, holdings: { memory: holdings("memory"), cpu: holdings("cpu") }, admitted: [] };
  });
  // In the scheduler's order, since two pods cannot both have the same unused room.
  const waiting = pods.filter(lacksRoom).sort((a, b) => (b.spec?.priority ?? 0) - (a.spec?.priority ?? 0));
  return {
    nodes: floors.map((floor) => auditNode(floor, use)),
    blocked: waiting.flatMap((pod) => admit(pod, floors) ?? []),
  };
}

/** The scheduler, or for a pod that names its node the kubelet, has said so itself. */
export function lacksRoom(pod: Pod): boolean {
  if (isDeleting(pod)) return false;
  if (hasEnded(pod)) return /^OutOf(memory|cpu)$/.test(pod.status?.reason ?? "");
  return !pod.spec?.nodeName && /Insufficient (memory|cpu)/.test(conditionOf(pod, "PodScheduled")?.message ?? "");
}

function holdingOf(pod: Pod, resource: Resource, use: Survey["use"]): Holding {
  const requested = requestOf(pod, resource);
  const used = use.get(keyOf(pod.metadata))?.[resource] ?? requested;
  return { namespace: pod.metadata.namespace, pod: pod.metadata.name, requested, used };
}

/**
 * Use cannot pass what a node has for long, because the kubelet evicts. So a node also counts as overcommitted once it
 * could not give every pod its request on top of what the others have taken beyond theirs.
 */
function auditNode({ node, pods, holdings }: Floor, use: Survey["use"]): NodeAudit {
  const total = (amount: (holding: Holding) => number) => sum(holdings.memory.map(amount));
  const memory = {
    allocatable: allocatableOf(node, "memory"),
    requested: total(({ requested }) => requested),
    used: total(({ used }) => used),
    committed: total(({ requested, used }) => Math.max(requested, used)),
  };
  const conditions = node.status?.conditions ?? [];
  const memoryPressure = conditions.some(({ type, status }) => type === "MemoryPressure" && status === "True");
  return {
    name: node.metadata.name,
    measured: pods.length === 0 || pods.some(({ metadata }) => use.has(keyOf(metadata))),
    memory,
    memoryPressure,
    overcommitted: memory.committed > memory.allocatable || memoryPressure,
    overRequest: worstFirst(holdings.memory, ({ requested, used }) => used - requested),
  };
}

/** Finds a node where the pod would fit if requests were use, unless there is one where it fits as they are. */
function admit(pod: Pod, floors: readonly Floor[]): BlockedPod | undefined {
  const candidates = floors.filter((floor) => mayRunOn(pod, floor.node) && hasAllElse(floor, pod));
  const lacking = (floor: Floor, by: "requested" | "used", others: readonly Pod[] = []) =>
    resources.find((resource) => {
      const request = requestOf(pod, resource);
      return (
        request > 0 && request + sum(others.map((other) => requestOf(other, resource))) > free(floor, resource, by)
      );
    });
  if (candidates.some((floor) => !lacking(floor, "requested"))) return undefined;
  const floor = candidates.find((each) => !lacking(each, "used", each.admitted));
  const resource = floor && lacking(floor, "requested");
  if (!resource) return undefined;
  floor.admitted.push(pod);
  return {
    namespace: pod.metadata.namespace,
    pod: pod.metadata.name,
    state: pod.status?.reason ?? "Pending",
    node: floor.node.metadata.name,
    resource,
    requested: requestOf(pod, resource),
    free: free(floor, resource, "requested"),
    freeByUse: free(floor, resource, "used"),
    unused: worstFirst(floor.holdings[resource], ({ requested, used }) => requested - used),
  };
}

function free({ node, holdings }: Floor, resource: Resource, by: "requested" | "used"): number {
  return allocatableOf(node, resource) - sum(holdings[resource].map((holding) => holding[by]));
}

/** A place among the node's pods, its host ports, and resources that right-sizing does not free, such as GPUs. */
function hasAllElse({ node, pods, admitted }: Floor, pod: Pod): boolean {
  const neighbours = [...pods, ...admitted];
  const others = Object.keys(demandOf(pod)).filter((name) => name !== "memory" && name !== "cpu");
  return (
    !sharesHostPort(pod, neighbours) &&
    others.every((name) => sum([pod, ...neighbours].map((each) => requestOf(each, name))) <= allocatableOf(node, name))
  );
}

function allocatableOf({ status }: Node, resource: string): number {
  return amountsOf(status?.allocatable)[resource] ?? 0;
}

/** Whether the pod could go to the node, if it had room. A pod that names its node passes the scheduler by. */
function mayRunOn(pod: Pod, node: Node): boolean {
  const spec: Partial<PodSpec> = pod.spec ?? {};
  if (!choosesNode(spec, node.metadata)) return false;
  if (spec.nodeName) return spec.nodeName === node.metadata.name;
  return toleratesAll(spec, node.spec?.taints) && isNodeReady(node) && !node.spec?.unschedulable;
}

function worstFirst(holdings: readonly Holding[], excess: (holding: Holding) => number): Holding[] {
  return holdings.filter((holding) => excess(holding) > 0).sort((a, b) => excess(b) - excess(a));
}
