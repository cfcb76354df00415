// Whether a pod can run on a node: the hard rules of Kubernetes' scheduler.
import type { Container, PodAffinityTerm, PodSpec, Taint, Toleration } from "kubernetes-types/core/v1.js";
import type { Pod } from "../../kube/kinds.js";
import type { Labels } from "../../kube/objects.js";
import { toMillicores } from "../../kube/quantity.js";
import { selects } from "../../kube/selector.js";

/** By the resource's name, in thousandths. */
export type Amounts = Record<string, number>;

/** A node, or one that could be made, with the pods that it has or would get. */
export interface Berth {
  name: string;
  labels: Labels;
  taints: Taint[];
  free: Amounts;
  pods: Pod[];
  /** Those of them that shun others. */
  aloof: Pod[];
}

export function amountsOf(quantities: Record<string, string> = {}): Amounts {
  return Object.fromEntries(Object.entries(quantities).map(([name, quantity]) => [name, toMillicores(quantity)]));
}

function combine(how: (a: number, b: number) => number, ...all: Amounts[]): Amounts {
  const result: Amounts = {};
  for (const [name, amount] of all.flatMap(Object.entries)) result[name] = how(result[name] ?? 0, amount);
  return result;
}

const plus = (a: number, b: number): number => a + b;
const demands = new WeakMap<Pod, Amounts>();

/** Init containers run one at a time, before the others and beside the sidecars. */
function demandOf(pod: Pod): Amounts {
  const known = demands.get(pod);
  if (known) return known;
  const { containers = [], initContainers = [], overhead } = pod.spec ?? {};
  const of = ({ resources }: Container): Amounts => amountsOf({ ...resources?.limits, ...resources?.requests });
  const sidecars = initContainers.filter(({ restartPolicy }) => restartPolicy === "Always");
  const beside = (others: Container[]): Amounts => combine(plus, ...[...sidecars, ...others].map(of));
  const ofWhole = amountsOf((pod.spec as Pick<Container, "resources"> | undefined)?.resources?.requests);
  const stages = initContainers.filter((one) => !sidecars.includes(one)).map((one) => beside([one]));
  const demand = combine(
    plus,
    { ...combine(Math.max, beside(containers), ...stages), ...ofWhole },
    amountsOf(overhead),
    { pods: 1000 },
  );
  demands.set(pod, demand);
  return demand;
}

export function withPod(berth: Berth, pod: Pod): Berth {
  const free = { ...berth.free };
  for (const [name, amount] of Object.entries(demandOf(pod))) free[name] = (free[name] ?? 0) - amount;
  const aloof = termsOf(pod, "podAntiAffinity").length > 0 ? [...berth.aloof, pod] : berth.aloof;
  return { ...berth, free, pods: [...berth.pods, pod], aloof };
}

export function memoryOf(pod: Pod): number {
  return demandOf(pod).memory ?? 0;
}

/** Whether its labels and taints suit the pod. */
export function suits({ labels, taints }: Pick<Berth, "labels" | "taints">, spec: Partial<PodSpec> = {}): boolean {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const isTolerated = (taint: Taint): boolean =>
    taint.effect === "PreferNoSchedule" || (spec.tolerations ?? []).some((one) => tolerates(one, taint));
  return (
    selects({ matchLabels: spec.nodeSelector }, labels) &&
    (terms?.some(({ matchExpressions, matchFields }) => !matchFields && selects({ matchExpressions }, labels)) ??
      true) &&
    taints.every(isTolerated)
  );
}

function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  const isAbout = (!key || key === taint.key) && (!effect || effect === taint.effect);
  return isAbout && (operator === "Exists" || value === (taint.value ?? ""));
}

/** `all` are the nodes whose pods count for affinity. */
export function fits(pod: Pod, berth: Berth, all: Berth[]): boolean {
  return (
    Object.entries(demandOf(pod)).every(([name, amount]) => amount === 0 || amount <= (berth.free[name] ?? 0)) &&
    suits(berth, pod.spec) &&
    !hostPortsOf(pod).some((port) => berth.pods.some((other) => hostPortsOf(other).includes(port))) &&
    keepsCompany(pod, berth, all)
  );
}

function hostPortsOf({ spec }: Pod): string[] {
  const ports = spec?.containers.flatMap((container) => container.ports ?? []) ?? [];
  return ports.flatMap(({ hostPort, protocol = "TCP" }) => (hostPort ? `${hostPort}/${protocol}` : []));
}

function termsOf({ spec }: Pod, of: "podAffinity" | "podAntiAffinity"): PodAffinityTerm[] {
  return spec?.affinity?.[of]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
}

/** Namespaces' labels are not watched, so a selector over them is taken to choose all. */
function names(term: PodAffinityTerm, owner: Pod, other: Pod): boolean {
  const namespaces = term.namespaces?.length ? term.namespaces : [owner.metadata.namespace];
  const isInScope = term.namespaceSelector !== undefined || namespaces.includes(other.metadata.namespace);
  return isInScope && term.labelSelector !== undefined && selects(term.labelSelector, other.metadata.labels);
}

function keepsCompany(pod: Pod, berth: Berth, all: Berth[]): boolean {
  const shares = (other: Berth, key: string): boolean => key in berth.labels && other.labels[key] === berth.labels[key];
  const isNear = (term: PodAffinityTerm): boolean =>
    all.some((other) => shares(other, term.topologyKey) && other.pods.some((one) => names(term, pod, one)));
  const isShunned = all.some((other) =>
    other.aloof.some((one) =>
      termsOf(one, "podAntiAffinity").some((term) => shares(other, term.topologyKey) && names(term, one, pod)),
    ),
  );
  return termsOf(pod, "podAffinity").every(isNear) && !termsOf(pod, "podAntiAffinity").some(isNear) && !isShunned;
}

/** The nodes with the pod on the first that it fits, or nothing if it fits none. */
export function place(pod: Pod, berths: Berth[]): Berth[] | undefined {
  const index = berths.findIndex((berth) => fits(pod, berth, berths));
  const berth = berths[index];
  return berth && berths.with(index, withPod(berth, pod));
}
