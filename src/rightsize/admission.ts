import { getOrInsert } from "../group-by.js";
import { toNanos } from "../kube/objects/quantity.js";
import { valueAt } from "./manifest/fields.js";
import type { LimitRule, Policies, Quota } from "./policies.js";
import { largest, sum } from "./statistics.js";
import { formatAmount, type Resource, resources, roundDown, roundUp, toAmount } from "./usage.js";
import type { Container, Workload } from "./workloads.js";

export type Field = "requests" | "limits";
export type QosClass = "Guaranteed" | "Burstable" | "BestEffort";

/** One resource of one container. */
export interface Slot {
  workload: Workload;
  container: Container;
  resource: Resource;
}

/** The rules and quotas against which the API server would check a change. */
export interface AdmissionContext extends Policies {
  /** What the workloads take as they were found, and with the changes decided so far. */
  found: QuotaUsage;
  planned: QuotaUsage;
}

interface QuotaShare {
  running: number;
  /** The most that any one workload's rollout takes on top of that. It only ever grows. */
  surge: number;
}

/** Running totals of what workloads take from each quota, so that no decision has to add them all up again. */
export class QuotaUsage {
  private readonly totals = new Map<Quota, Map<string, QuotaShare>>();

  constructor(
    workloads: readonly Workload[],
    private readonly policies: Policies,
  ) {
    for (const workload of workloads) this.add(workload, workload.replicas);
  }

  to(quota: Quota, field: Field, resource: Resource): QuotaShare {
    const charges = getOrInsert(this.totals, quota, () => new Map());
    return getOrInsert(charges, `${field}.${resource}`, () => ({ running: 0, surge: 0 }));
  }

  /** Runs a change to a workload's containers, and updates the totals. */
  update<T>(workload: Workload, change: () => T): T {
    this.add(workload, -workload.replicas);
    const result = change();
    this.add(workload, workload.replicas);
    return result;
  }

  private add(workload: Workload, pods: number): void {
    for (const quota of this.policies.quotas(workload)) {
      for (const field of ["requests", "limits"] as const) {
        for (const resource of resources) {
          const [charge, pod] = [this.to(quota, field, resource), podTotal(workload, resource, field, this.policies)];
          charge.running += pods * pod;
          charge.surge = Math.max(charge.surge, surgePods(workload) * pod);
        }
      }
    }
  }
}

/** How many pods a rollout makes before it removes any. */
function surgePods({ object, kind, replicas }: Workload): number {
  const strategy = (...path: string[]) =>
    valueAt(object, ["spec", kind === "DaemonSet" ? "updateStrategy" : "strategy", ...path]);
  if (strategy("type") === "Recreate" || strategy("type") === "OnDelete") return 0;
  if (strategy("blueGreen")) return replicas;
  const usual = kind === "Deployment" || kind === "Rollout" ? "25%" : 0;
  const surge = String(strategy("rollingUpdate", "maxSurge") ?? strategy("canary", "maxSurge") ?? usual);
  const pods = Number.parseInt(surge, 10) * (surge.endsWith("%") ? replicas / 100 : 1);
  return Math.min(replicas, Math.ceil(pods - 1e-9) || 0);
}

interface Bound {
  side: "least" | "most";
  amount: number;
  /** What sets it, for a message. */
  by: string;
}

/** What the manifest itself says. */
export function declared({ container, resource }: Slot, field: Field): number | undefined {
  return optionalAmount(resource, container.resources[field]?.[resource]);
}

/** What a pod gets, once the API server and the LimitRanges have filled in what the manifest leaves out. */
export function effective(slot: Slot, field: Field, policies: Policies): number | undefined {
  const { resource } = slot;
  const fallback = (rule: LimitRule) => {
    const limit = rule.default?.[resource] ?? rule.max?.[resource];
    return field === "limits" ? limit : (rule.defaultRequest?.[resource] ?? limit ?? rule.min?.[resource]);
  };
  const [byDefault] = policies.limitRules(slot.workload, "Container").flatMap((rule) => fallback(rule) ?? []);
  return declared(slot, field) ?? declared(slot, "limits") ?? optionalAmount(resource, byDefault);
}

export function qosClass(workload: Workload, policies: Policies): QosClass {
  const whole = workload.pod.resources;
  const pairs = resources.flatMap((resource) => {
    const ofPod = [whole?.requests ?? whole?.limits, whole?.limits];
    if (ofPod[0]) return [ofPod.map((amounts) => optionalAmount(resource, amounts?.[resource]))];
    const slots = workload.containers.map((container) => ({ workload, container, resource }));
    return slots.map((slot) => [effective(slot, "requests", policies), effective(slot, "limits", policies)]);
  });
  if (pairs.every(([request, limit]) => !request && !limit)) return "BestEffort";
  return pairs.every(([request, limit]) => limit && request === limit) ? "Guaranteed" : "Burstable";
}

/** The range in which the API accepts a request, beside the limit that the container will have. */
export function requestBounds(slot: Slot, limit: number | undefined, context: AdmissionContext): Bound[] {
  const { workload, resource } = slot;
  const whole = workload.pod.resources;
  const others = restOfPod(slot, "requests", context);
  const whose = declared(slot, "limits") === undefined ? "the default limit of the LimitRange" : "the limit";
  const withinRatio = (type: "Container" | "Pod", limits: number, requests: number) =>
    context.limitRules(workload, type).flatMap(({ maxLimitRequestRatio, title }) => {
      const ratio = maxLimitRequestRatio?.[resource];
      const least = ratio ? limits / (Number(toNanos(ratio)) / 1e9) : undefined;
      return bound("least", least, `the limit-to-request ratio of ${title}`, requests);
    });
  return [
    ...bound("most", limit, whose),
    ...bound("most", optionalAmount(resource, whole?.requests?.[resource]), "the pod's own request", others),
    ...bound("most", optionalAmount(resource, whole?.limits?.[resource]), "the pod's own limit", others),
    ...withinRatio("Container", limit ?? 0, 0),
    ...withinRatio("Pod", (limit ?? 0) + restOfPod(slot, "limits", context), others),
    ...namespaceBounds(slot, "requests", context),
  ];
}

/** The range in which the API accepts a limit. */
export function limitBounds(slot: Slot, context: AdmissionContext): Bound[] {
  const podLimit = optionalAmount(slot.resource, slot.workload.pod.resources?.limits?.[slot.resource]);
  return [...bound("most", podLimit, "the pod's own limit"), ...namespaceBounds(slot, "limits", context)];
}

/** Fits `wanted` within the bounds, in whole MiB or millicores. `by` names the bound that moved it or left no room. */
export function clamp(resource: Resource, wanted: number, bounds: readonly Bound[]): { amount?: number; by?: string } {
  const [floor] = bounds.filter(({ side }) => side === "least").sort((a, b) => b.amount - a.amount);
  const [ceiling] = bounds.filter(({ side }) => side === "most").sort((a, b) => a.amount - b.amount);
  const least = roundUp(resource, floor?.amount ?? 0);
  const most = roundDown(resource, ceiling?.amount ?? Infinity);
  if (least > most) return { by: [floor, ceiling].flatMap((side) => side?.by ?? []).join(" and ") };
  if (wanted > most) return { amount: most, by: ceiling?.by };
  if (wanted < least) return { amount: least, by: floor?.by };
  return { amount: wanted };
}

function namespaceBounds(slot: Slot, field: Field, context: AdmissionContext): Bound[] {
  const { workload, resource } = slot;
  const others = restOfPod(slot, field, context);
  const ranges = (["Container", "Pod"] as const).flatMap((type) =>
    context.limitRules(workload, type).flatMap(({ min, max, title }) => {
      const taken = type === "Pod" ? others : 0;
      return [
        ...bound("least", optionalAmount(resource, min?.[resource]), `the minimum of ${title}`, taken),
        ...bound("most", optionalAmount(resource, max?.[resource]), `the maximum of ${title}`, taken),
      ];
    }),
  );
  return [...ranges, ...quotaBounds(slot, field, context)];
}

function quotaBounds(slot: Slot, field: Field, context: AdmissionContext): Bound[] {
  const { workload, resource } = slot;
  const keys = field === "requests" ? [`requests.${resource}`, resource] : [`limits.${resource}`];
  return context.quotas(workload).flatMap((quota) =>
    keys.flatMap((key) => {
      const hard = optionalAmount(resource, quota.spec.hard?.[key]);
      if (hard === undefined) return [];
      const [found, planned] = [context.found.to(quota, field, resource), context.planned.to(quota, field, resource)];
      // A live quota also counts pods that are not in the manifest.
      const usedByOthers = Math.max(0, (optionalAmount(resource, quota.status?.used?.[key]) ?? 0) - found.running);
      const free = hard - usedByOthers - planned.running;
      const pod = podTotal(workload, resource, field, context);
      const replicas = Math.max(1, workload.replicas);
      const surge = surgePods(workload);
      // Its own rollout must fit, and so must the largest of any other workload's.
      const room = Math.min((free - surge * pod) / (replicas + surge), (free - planned.surge) / replicas);
      const by = planned.surge > 0 || surge > 0 ? `${quota.title} (with a rollout's surge)` : quota.title;
      const overhead = optionalAmount(resource, workload.pod.overhead?.[resource]) ?? 0;
      return bound("most", pod + Math.max(0, room), by, overhead + restOfPod(slot, field, context));
    }),
  );
}

/** What the scheduler and quotas count: the pod's own amount, or else the most that its containers take at once. */
export function podTotal(workload: Workload, resource: Resource, field: Field, policies: Policies): number {
  const { resources: whole, overhead } = workload.pod;
  const own = optionalAmount(resource, whole?.[field]?.[resource]);
  const containers = workload.containers.map((container) =>
    whileRunning({ workload, container, resource }, field, policies),
  );
  return (own ?? largest(containers)) + (optionalAmount(resource, overhead?.[resource]) ?? 0);
}

/** What makes the scheduler count more for a pod than its long-running containers request, if anything does. */
export function whatSchedulerCounts({ workload, resource }: Slot, policies: Policies): string | undefined {
  const own = workload.pod.resources?.requests?.[resource];
  if (own) return `the pod's own request of ${own}`;
  const [most] = workload.containers
    .map((container) => ({ container, amount: whileRunning({ workload, container, resource }, "requests", policies) }))
    .sort((a, b) => b.amount - a.amount);
  if (!most || most.container.longRunning) return undefined;
  return `the ${most.container.resources.requests?.[resource] ?? formatAmount(resource, most.amount)} of its init container ${most.container.name}`;
}

function whileRunning(slot: Slot, field: Field, policies: Policies): number {
  return (effective(slot, field, policies) ?? 0) + restOfPod(slot, field, policies);
}

/** What the containers that run beside this one take. For an init container, those are the sidecars before it. */
function restOfPod(slot: Slot, field: Field, policies: Policies): number {
  const { containers } = slot.workload;
  const beside = slot.container.longRunning
    ? containers.filter((other) => other !== slot.container)
    : containers.slice(0, containers.indexOf(slot.container)).filter(({ path }) => path.includes("initContainers"));
  const running = beside.filter(({ longRunning }) => longRunning);
  return sum(running.map((container) => effective({ ...slot, container }, field, policies) ?? 0));
}

function bound(side: Bound["side"], amount: number | undefined, by: string, taken = 0): Bound[] {
  return amount === undefined ? [] : [{ side, amount: amount - taken, by }];
}

function optionalAmount(resource: Resource, quantity: string | number | null | undefined): number | undefined {
  return quantity === undefined || quantity === null ? undefined : toAmount(resource, quantity);
}
