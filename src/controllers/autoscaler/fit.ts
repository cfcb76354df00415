// Whether a pod can run on a node: the hard rules of Kubernetes' scheduler.
import type { PodAffinityTerm, PodSpec, Taint } from "kubernetes-types/core/v1.js";
import type { Pod } from "../../kube/objects/kinds.js";
import type { Labels } from "../../kube/objects/objects.js";
import {
  type Amounts,
  choosesNode,
  demandOf,
  matchesNode,
  requestOf,
  sharesHostPort,
  toleratesAll,
} from "../../kube/objects/scheduler.js";
import { selects } from "../../kube/objects/selector.js";
import type { PodWithVolumes } from "./volumes.js";

/** A node, or one that could be made, with the pods that it has or would get. */
export interface Placement {
  name: string;
  labels: Labels;
  taints: Taint[];
  free: Amounts;
  /** By CSI driver. */
  attachLimits: Record<string, number | undefined>;
  pods: PodWithVolumes[];
  /** Those of the pods that have a required anti-affinity. */
  withAntiAffinity: Pod[];
}

export function withPod(placement: Placement, pod: Pod): Placement {
  const free = { ...placement.free };
  for (const [name, amount] of Object.entries(demandOf(pod))) free[name] = (free[name] ?? 0) - amount;
  const withAntiAffinity =
    requiredTerms(pod, "podAntiAffinity").length > 0
      ? [...placement.withAntiAffinity, pod]
      : placement.withAntiAffinity;
  return { ...placement, free, pods: [...placement.pods, pod], withAntiAffinity };
}

export function requestedMemory(pod: Pod): number {
  return requestOf(pod, "memory");
}

/** Whether its labels and taints suit the pod. */
export function suits(placement: Placement, spec: Partial<PodSpec> = {}): boolean {
  return choosesNode(spec, placement) && toleratesAll(spec, placement.taints);
}

/** `all` are the nodes whose pods count for affinity. */
export function fits(pod: Pod, placement: Placement, all: Placement[]): boolean {
  return (
    Object.entries(demandOf(pod)).every(([name, amount]) => amount === 0 || amount <= (placement.free[name] ?? 0)) &&
    suits(placement, pod.spec) &&
    !sharesHostPort(pod, placement.pods) &&
    attaches(pod, placement) &&
    meetsPodAffinity(pod, placement, all)
  );
}

function attaches({ persistentVolumes: own = [] }: PodWithVolumes, placement: Placement): boolean {
  return own.every(({ terms, driver = "" }) => {
    const all = [...own, ...placement.pods.flatMap((pod) => pod.persistentVolumes ?? [])];
    const claims = new Set(all.flatMap((volume) => (volume.driver === driver ? volume.claim : [])));
    return matchesNode(terms, placement) && claims.size <= (placement.attachLimits[driver] ?? Infinity);
  });
}

/**
 * As the Cluster Autoscaler has it: such a pod only fills room that is spare, and no machine is made or kept for it.
 */
export function isExpendable({ spec }: Pod): boolean {
  return (spec?.priority ?? 0) < -10;
}

function requiredTerms({ spec }: Pod, of: "podAffinity" | "podAntiAffinity"): PodAffinityTerm[] {
  return spec?.affinity?.[of]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
}

/** Namespaces' labels are not watched, so a selector over them is taken to choose all. */
function names(term: PodAffinityTerm, owner: Pod, other: Pod): boolean {
  const namespaces = term.namespaces?.length ? term.namespaces : [owner.metadata.namespace];
  const isInScope = term.namespaceSelector !== undefined || namespaces.includes(other.metadata.namespace);
  return isInScope && term.labelSelector !== undefined && selects(term.labelSelector, other.metadata.labels);
}

function meetsPodAffinity(pod: Pod, placement: Placement, all: Placement[]): boolean {
  const shares = (other: Placement, key: string): boolean =>
    key in placement.labels && other.labels[key] === placement.labels[key];
  const isNear = (term: PodAffinityTerm): boolean =>
    all.some((other) => shares(other, term.topologyKey) && other.pods.some((one) => names(term, pod, one)));
  const isRepelled = all.some((other) =>
    other.withAntiAffinity.some((one) =>
      requiredTerms(one, "podAntiAffinity").some((term) => shares(other, term.topologyKey) && names(term, one, pod)),
    ),
  );
  const wanted = requiredTerms(pod, "podAffinity");
  // The scheduler lets the first pod of a group with affinity for itself run anywhere.
  const isFirstOfItsKind = (): boolean =>
    wanted.every((term) => term.topologyKey in placement.labels && names(term, pod, pod)) &&
    !all.some((other) => other.pods.some((one) => wanted.every((term) => names(term, pod, one))));
  return (
    (wanted.every(isNear) || isFirstOfItsKind()) && !requiredTerms(pod, "podAntiAffinity").some(isNear) && !isRepelled
  );
}

/** The nodes with the pod on the first that it fits, or nothing if it fits none. */
export function place(pod: Pod, placements: Placement[]): Placement[] | undefined {
  const index = placements.findIndex((placement) => fits(pod, placement, placements));
  const placement = placements[index];
  return placement && placements.with(index, withPod(placement, pod));
}
