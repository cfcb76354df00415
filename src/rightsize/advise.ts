import type { KubeObject } from "../kube/objects/objects.js";
import {
  effective,
  type Field,
  podTotal,
  type QosClass,
  QuotaUsage,
  qosClass,
  type Slot,
  whatSchedulerCounts,
} from "./admission.js";
import { type Analysis, type Fit, measureFit } from "./analysis.js";
import { type Context, type Decision, decide } from "./decide.js";
import { type Evidence, gatherEvidence } from "./evidence.js";
import type { ObjectChange } from "./manifest/edit.js";
import { kindAndName, valueAt } from "./manifest/fields.js";
import { findPolicies } from "./policies.js";
import { newPercent, type Retarget, targetedRequest, targetsFor } from "./retarget.js";
import { lastTime, type Span } from "./series.js";
import { defaultSettings, type Settings } from "./settings.js";
import { inManifest, matchSubjects, type Subject } from "./subjects.js";
import { formatAmount, type Measurement, resources, type Series, type Usage } from "./usage.js";
import { findWorkloads } from "./workloads.js";

export interface ResourceAdvice extends Decision {
  metric: string;
  series: Series[];
  /** The strategy's own answer, before the dead band, rounding and guards. */
  estimate?: number;
  analysis?: Analysis;
  span?: Span;
  oomKills?: number;
  /** The autoscalers' targets that change with the request. */
  targets?: Retarget[];
  /** How the old request and the new fit the samples. */
  before?: Fit;
  after?: Fit;
  /** What all replicas together give back to the scheduler. Negative when they take more. */
  freed: number;
}

export interface Recommendation {
  workload: string;
  container: string;
  kind?: string;
  namespace?: string;
  replicas: number;
  memory?: ResourceAdvice;
  cpu?: ResourceAdvice;
  /** Present when the pod's class changes, so that it must be rolled out and cannot be resized in place. */
  qosChange?: { from: QosClass; to: QosClass };
}

/** One value to write: a quantity or an autoscaler's target, at a path in one of the objects that `advise` was given. */
export interface Change extends ObjectChange {
  value: string | number;
}

export interface Advice {
  settings: Settings;
  recommendations: Recommendation[];
  changes: Change[];
}

interface Facts {
  usage: readonly Usage[];
  /** The manifest's objects, and any LimitRanges, ResourceQuotas and autoscalers of the cluster. */
  objects?: readonly KubeObject[];
  /** Whether a change to this autoscaler would be made together with the requests. Without it, none would. */
  canEdit?: (autoscaler: KubeObject) => boolean;
  /** The workloads came from a cluster or Prometheus and not from a manifest, so unmatched samples are no mistake. */
  discovered?: boolean;
}

/** One resource of one container, on its way to a decision. */
interface PendingDecision {
  slot: Slot;
  measurement: Measurement;
  evidence: Evidence;
  result: Recommendation;
  mismatch?: string;
}

const unmeasured: Measurement = { metric: "none", replicas: [] };

/** From use to advice, for every container that was measured or is in the manifest. Pure. */
export function advise(
  { usage, objects = [], canEdit = () => false, discovered }: Facts,
  given: Partial<Settings> = {},
): Advice {
  const settings = { ...defaultSettings, ...given };
  const policies = findPolicies(objects);
  const workloads = findWorkloads(objects);
  const found = new QuotaUsage(workloads, policies);
  const context = { ...policies, settings, canEdit, found, planned: found };
  const classFound = new Map(workloads.map((workload) => [workload, qosClass(workload, policies)]));
  const rows = matchSubjects(usage, workloads).map((subject) => ({ subject, result: emptyRecommendation(subject) }));

  const pending = resources.flatMap((resource) => {
    const end = lastTime(usage.flatMap((each) => each[resource]?.replicas ?? []));
    return rows.flatMap(({ subject, result }): PendingDecision[] => {
      const measurement = subject.usage?.[resource] ?? (resource === "memory" ? unmeasured : undefined);
      if (!measurement) return [];
      const slot = { workload: subject.workload, container: subject.container, resource };
      const options = { runsToCompletion: runsToCompletion(subject), now: measurement.until ?? end };
      const ofSamples = gatherEvidence(resource, measurement, options, settings);
      const evidence = { ...ofSamples, ...(resource === "memory" && evidenceOfKills(subject.usage)) };
      return [{ slot, measurement, evidence, result, mismatch: discovered ? undefined : subject.mismatch }];
    });
  });
  const retarget = settings.allowHpa ? () => [] : prepareRetargeting(pending, context);

  const changes: Change[] = [];
  const rises = ({ slot, evidence }: PendingDecision) =>
    Boolean(evidence.oomKills) || (evidence.estimate ?? 0) > (effective(slot, "requests", context) ?? 0);
  // Requests that fall go first, so that those that rise can use the quota that they free.
  for (const group of [pending.filter((one) => !rises(one)), pending.filter(rises)]) {
    context.planned = new QuotaUsage(workloads, policies);
    for (const one of group) changes.push(...decideAndRecord(one, context));
  }

  for (const { slot, result } of pending) {
    const advice = result[slot.resource];
    const holder = advice?.action === "lower" && slot.container.longRunning && whatSchedulerCounts(slot, context);
    if (holder) advice.notes.push(`the scheduler still counts ${holder}, so nothing below that is freed`);
    const [from, to] = [classFound.get(slot.workload), qosClass(slot.workload, context)];
    if (from && from !== to) result.qosChange = { from, to };
  }
  return { settings, recommendations: rows.map(({ result }) => result), changes: [...changes, ...retarget()] };
}

function emptyRecommendation({ workload, container, usage }: Subject): Recommendation {
  const { name, kind, namespace = usage?.namespace, replicas } = workload;
  return { workload: name, container: container.name, kind: kind || undefined, namespace, replicas };
}

function evidenceOfKills({ memory, oomKills, unexplainedKills }: Partial<Usage> = {}): Partial<Evidence> {
  if (memory?.unusable) return {};
  if (oomKills?.count) return { oomKills };
  if (!unexplainedKills) return {};
  return { lowerBoundOnly: "it was killed with exit code 137, which may have been an OOM kill" };
}

function runsToCompletion({ workload: { kind, object }, container }: Subject): boolean {
  const isOneOffPod = kind === "Pod" && /^(Never|OnFailure)$/.test(`${valueAt(object, ["spec", "restartPolicy"])}`);
  return kind === "Job" || kind === "CronJob" || isOneOffPod || !container.longRunning;
}

/** Decides one request, puts the advice in its recommendation, and gives the values to write. */
function decideAndRecord(
  { slot, measurement, evidence, result, mismatch }: PendingDecision,
  context: Context,
): Change[] {
  const { workload, resource } = slot;
  const { estimate, analysis, steady, span, oomKills } = evidence;
  const decision: Decision = mismatch
    ? { action: "skip", current: null, recommended: null, reason: mismatch, notes: [] }
    : decide(slot, evidence, context);
  const fit = (request?: number | null) =>
    request && steady ? measureFit(steady, request, measurement.replicas) : undefined;
  const before = fit(effective(slot, "requests", context));
  const charged = podTotal(workload, resource, "requests", context);
  const changes = inManifest(slot) ? context.planned.update(workload, () => plan(slot, decision)) : [];
  result[resource] = {
    ...decision,
    metric: measurement.metric,
    series: measurement.replicas,
    estimate,
    analysis,
    span,
    oomKills: oomKills?.count,
    before,
    after: fit(decision.recommended),
    freed: workload.replicas * (charged - podTotal(workload, resource, "requests", context)),
  };
  return changes;
}

/** Notes the request behind each autoscaler's target. The function that it returns moves the targets afterwards. */
function prepareRetargeting(pending: readonly PendingDecision[], context: Context): () => Change[] {
  const scaled = pending.flatMap(({ slot, result }) =>
    targetsFor(slot, context).map((target) => ({ slot, result, target, old: targetedRequest(slot, target, context) })),
  );
  return () => {
    const changes = new Map<unknown, Change>();
    for (const { slot, result, target, old } of scaled) {
      const { object, percent, path } = target;
      const [advice, now] = [result[slot.resource], targetedRequest(slot, target, context)];
      if (!advice || advice.action === "keep" || advice.action === "skip" || !percent || !path || !old || !now)
        continue;
      const recommended = newPercent(percent, old, now);
      if (recommended === percent) continue;
      advice.targets = [...(advice.targets ?? []), { autoscaler: kindAndName(object), current: percent, recommended }];
      // KEDA's metadata are all strings.
      changes.set(target, { object, path, value: object.kind === "ScaledObject" ? String(recommended) : recommended });
    }
    return [...changes.values()];
  };
}

/** Notes a decision in the planned workload, where later decisions see it, and gives the values to write. */
function plan({ workload, container, resource }: Slot, { action, recommended, limit }: Decision): Change[] {
  if (action === "keep" || recommended === null) return [];
  const write = (field: Field, amount: number): Change => {
    const value = formatAmount(resource, amount);
    container.resources[field] = { ...container.resources[field], [resource]: value };
    return { object: workload.object, path: [...container.path, "resources", field, resource], value };
  };
  return [write("requests", recommended), ...(limit ? [write("limits", limit.recommended)] : [])];
}
