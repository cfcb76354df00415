// What Kubernetes' scheduler makes of one pod: what it is charged, and which nodes it may go to.
import type {
  Container,
  NodeSelectorRequirement,
  NodeSelectorTerm,
  PodSpec,
  Taint,
  Toleration,
} from "kubernetes-types/core/v1.js";
import { isSidecar, longRunning } from "./containers.js";
import type { DisruptionBudget, Pod } from "./kinds.js";
import type { Labels } from "./objects.js";
import { toBytes, toMillicores } from "./quantity.js";
import { selects } from "./selector.js";

/** By the resource's name: millicores of CPU, and the plain number of anything else, such as bytes or GPUs. */
export type Amounts = Record<string, number>;

export function amountsOf(quantities: Record<string, string> = {}): Amounts {
  const entries = Object.entries(quantities);
  return Object.fromEntries(entries.map(([name, value]) => [name, (name === "cpu" ? toMillicores : toBytes)(value)]));
}

function combine(how: (a: number, b: number) => number, ...all: Amounts[]): Amounts {
  const result: Amounts = {};
  for (const [name, amount] of all.flatMap(Object.entries)) result[name] = how(result[name] ?? 0, amount);
  return result;
}

const total = (...all: Amounts[]): Amounts => combine((a, b) => a + b, ...all);
const demands = new WeakMap<Pod, Amounts>();

/** The most that the pod needs at one time. Init containers run one by one, beside the sidecars that came before. */
export function demandOf(pod: Pod): Amounts {
  const known = demands.get(pod);
  if (known) return known;
  const { containers = [], initContainers = [], overhead } = pod.spec ?? {};
  const together = (some: Container[]): Amounts =>
    total(...some.map(({ resources }) => amountsOf({ ...resources?.limits, ...resources?.requests })));
  const starting = initContainers.map((one, at) => together([...initContainers.slice(0, at).filter(isSidecar), one]));
  const running = together([...initContainers.filter(isSidecar), ...containers]);
  const ofWhole = amountsOf((pod.spec as Pick<Container, "resources"> | undefined)?.resources?.requests);
  const demand = total({ ...combine(Math.max, running, ...starting), ...ofWhole }, amountsOf(overhead), { pods: 1 });
  demands.set(pod, demand);
  return demand;
}

export function requestOf(pod: Pod, resource: string): number {
  return demandOf(pod)[resource] ?? 0;
}

export function sharesHostPort(pod: Pod, others: Pod[]): boolean {
  const hostPorts = (one: Pod): string[] =>
    longRunning(one.spec)
      .flatMap(({ ports = [] }) => ports)
      .flatMap(({ hostPort, protocol = "TCP" }) => (hostPort ? `${hostPort}/${protocol}` : []));
  return hostPorts(pod).some((port) => others.some((other) => hostPorts(other).includes(port)));
}

/** Whether the pod's node selector and its required node affinity both take the node. */
export function choosesNode(spec: Partial<PodSpec>, node: { name: string; labels?: Labels }): boolean {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return selects({ matchLabels: spec.nodeSelector }, node.labels ?? {}) && matchesNode(terms, node);
}

/** Whether the node matches one of the terms, if there are any. */
export function matchesNode(
  terms: NodeSelectorTerm[] | undefined,
  { name, labels = {} }: { name: string; labels?: Labels },
): boolean {
  const matches = ({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm): boolean =>
    matchExpressions.every((rule) => meets(labels, rule)) &&
    matchFields.every((rule) => meets({ "metadata.name": name }, rule));
  return terms?.some(matches) ?? true;
}

/** A node selector can compare numbers, besides all that a label selector can. */
function meets(labels: Labels, rule: NodeSelectorRequirement): boolean {
  const [value, bound] = [Number(labels[rule.key]), Number(rule.values?.[0])];
  if (rule.operator === "Gt") return value > bound;
  if (rule.operator === "Lt") return value < bound;
  return selects({ matchExpressions: [rule] }, labels);
}

export function toleratesAll({ tolerations = [] }: Partial<PodSpec>, taints: Taint[] = []): boolean {
  return taints.every(
    (taint) => taint.effect === "PreferNoSchedule" || tolerations.some((one) => tolerates(one, taint)),
  );
}

function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  const isAbout = (!key || key === taint.key) && (!effect || effect === taint.effect);
  return isAbout && (operator === "Exists" || value === (taint.value ?? ""));
}

export function budgetsCovering({ metadata }: Pod, budgets: DisruptionBudget[]): DisruptionBudget[] {
  return budgets.filter(
    (budget) =>
      budget.metadata.namespace === metadata.namespace &&
      budget.spec?.selector &&
      selects(budget.spec.selector, metadata.labels),
  );
}
