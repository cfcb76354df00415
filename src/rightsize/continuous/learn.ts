// From what a workload's pods use to its advice and, in `auto` mode, the sizes that its pods should have.
import type { Container, PodSpec } from "kubernetes-types/core/v1.js";
import { longRunning, restartsToResize } from "../../kube/objects/containers.js";
import type { Pod } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { formatDuration, parseDuration } from "../../time.js";
import { advise, type Recommendation, type ResourceAdvice } from "../advise.js";
import { containerStatus } from "../live/pods.js";
import type { Settings } from "../settings.js";
import { formatAmount, type Measurement, type OomKills, type Resource, resources, type Usage } from "../usage.js";
import { type PodsOverTime, podsRaisedByHand } from "./by-hand.js";
import { toSeries, watchedMs, withSample } from "./history.js";
import { killsSeen, lastOomKill } from "./kills.js";
import { inAnnotations, type OptIn } from "./opt-in.js";
import type { ContainerRecord, PublishedAdvice } from "./record.js";

export type Owner = KubeObject & { spec: { template: { spec: PodSpec } } };

interface Observation extends PodsOverTime {
  workload: Owner;
  optIn: OptIn;
  /** What a container uses now, if its kubelet has said. */
  currentUse(pod: Pod, container: string): Record<Resource, number> | undefined;
  /** The namespace's LimitRanges, ResourceQuotas and autoscalers. */
  policies: KubeObject[];
  /** Kubernetes can from 1.34 on. */
  canLowerMemoryLimits: boolean;
}

/** Samples from before a kill are only a lower bound, so memory is not lowered again while they are in the history. */
const killMattersMs = parseDuration("8d");
const killsInARowMs = parseDuration("1d");
const betweenLoweringsMs = parseDuration("1h");
const longestWarmUpMs = parseDuration("2m");

export function learn(
  observed: Observation,
  before: ContainerRecord[],
): { advice: PublishedAdvice; learnt: ContainerRecord[] } {
  const { workload, optIn } = observed;
  const learnt = longRunning(workload.spec.template.spec).map((container) =>
    withNewSamples(observed, container, before),
  );
  if (optIn.mode === "auto") for (const one of learnt) raiseAfterKill(observed, one, learnt);

  const firm = learnt.every(({ memory, cpu }) => {
    const history = memory ?? cpu;
    return history && watchedMs(history) >= optIn.afterMs;
  });
  const usage = learnt.map((one) => {
    const kill = optIn.mode === "auto" ? undefined : lastOomKill(observed.pods, one);
    return learntUsage(observed, one, kill && { count: 1, limit: kill.limit });
  });
  // Advice that a person applies must last for days. In `auto` mode it need only last until the next decision, unless
  // each resize would restart the container.
  const restarts = longRunning(workload.spec.template.spec).some((container) => restartsToResize(container, "memory"));
  const hourly = optIn.mode === "auto" && !restarts;
  const recommendations = recommend(observed, learnt, usage, { ...optIn.settings, hourly });
  const containers = learnt.map((one) => {
    const recommendation = recommendations.find(({ container }) => container === one.name);
    const decisions = resources.map(
      (resource) => [resource, inPlaceDecision(observed, one, resource, recommendation)] as const,
    );
    for (const [resource, decision] of firm && optIn.mode === "auto" ? decisions : []) {
      if (decision && adopt(one, resource, decision) && decision.action === "lower") one.loweredAt = observed.now;
    }
    return {
      container: one.name,
      ...Object.fromEntries(decisions.map(([resource, decision]) => [resource, toPublished(decision)])),
    };
  });
  const about = { kind: String(workload.kind), workload: workload.metadata.name, mode: optIn.mode };
  return { advice: { formatVersion: 1, ...about, replicas: observed.pods.length, firm, containers }, learnt };
}

/** Adds the busiest replica's use to the history. A replica that is still starting counts only towards limits. */
function withNewSamples(observed: Observation, container: Container, before: ContainerRecord[]): ContainerRecord {
  const { now, optIn, pods, currentUse } = observed;
  const { name } = container;
  const basis = JSON.stringify(container.resources ?? {});
  const old = before.find((one) => one.name === name);
  const size = optIn.mode === "auto" && old?.basis === basis ? old.size : undefined;
  const next: ContainerRecord = { ...old, name, basis, size: structuredClone(size) };
  if (old && old.basis !== basis) next.basisChangedAt = now;
  next.raisedByHand = podsRaisedByHand(observed, old ?? next, optIn.afterMs);
  const warmBy = now - Math.min(optIn.afterMs / 4, longestWarmUpMs);
  const measured = pods.flatMap((pod) => {
    const use = currentUse(pod, name);
    const startedAt = Date.parse(containerStatus(pod, name)?.state?.running?.startedAt ?? "");
    return use && !Number.isNaN(startedAt) ? { ...use, isWarm: startedAt <= warmBy } : [];
  });
  for (const { memory, cpu, isWarm } of measured) {
    next.peakCpu = Math.max(next.peakCpu ?? 0, cpu);
    if (!isWarm) next.startUpMemory = Math.max(next.startUpMemory ?? 0, memory);
  }
  const readings = measured.filter(({ isWarm }) => isWarm);
  for (const resource of readings.length > 0 ? resources : []) {
    next[resource] = withSample(resource, next[resource], now, Math.max(...readings.map((use) => use[resource])));
  }
  return next;
}

function learntUsage(observed: Observation, one: ContainerRecord, oomKills?: OomKills): Usage {
  const { kind, metadata } = observed.workload;
  const measurement = (resource: Resource, metric: string, peak?: number): Measurement | undefined =>
    one[resource] && {
      metric,
      replicas: [{ ...toSeries(resource, one[resource]), peak }],
      until: observed.now,
      missedStart: one.startUpMemory === undefined,
    };
  const measured = {
    memory: measurement("memory", "working set", one.startUpMemory),
    cpu: measurement("cpu", "CPU", one.peakCpu),
  };
  const unexplainedKills = killsSeen(observed.pods, one).filter(
    ({ at, isOom }) => !isOom && observed.now - at < killMattersMs,
  ).length;
  const names = { workload: metadata.name, namespace: metadata.namespace, kind, container: one.name };
  return { ...names, ...measured, oomKills, unexplainedKills };
}

/** The workload is judged at the sizes that it has been given, so that the dead band holds it still. */
function recommend(
  { workload, policies, pods }: Observation,
  learnt: ContainerRecord[],
  usage: Usage[],
  settings: Settings,
): Recommendation[] {
  const object = structuredClone(workload);
  for (const container of longRunning(object.spec.template.spec)) {
    const { requests, limits } = container.resources ?? {};
    const { size } = learnt.find(({ name }) => name === container.name) ?? {};
    const sized = { requests: { ...requests, ...size?.requests }, limits: { ...limits, ...size?.limits } };
    container.resources = sized as Container["resources"];
  }
  const objects = [object, ...policies, ...verticalAutoscalers(workload, pods)];
  return advise({ usage, objects }, settings).recommendations;
}

/** A VPA signs each pod whose requests it sets, so it is seen without the right to read its kind. */
function verticalAutoscalers({ kind, metadata }: Owner, pods: readonly Pod[]): KubeObject[] {
  return pods.flatMap((pod) => {
    const [, name, updates = ""] =
      /^Pod resources updated by (\S+): (.*)/.exec(pod.metadata.annotations?.vpaUpdates ?? "") ?? [];
    const controlledResources = resources.filter((resource) => updates.includes(`${resource} request`));
    const resourcePolicy = { containerPolicies: [{ containerName: "*", controlledResources }] };
    const spec = { targetRef: { kind, name: metadata.name }, resourcePolicy };
    return name ? { kind: "VerticalPodAutoscaler", metadata: { name }, spec } : [];
  });
}

/** Raises the request and the limit, without waiting to have watched for long. */
function raiseAfterKill(observed: Observation, one: ContainerRecord, learnt: ContainerRecord[]): void {
  const kill = lastOomKill(observed.pods, one);
  if (!kill || kill.at <= (one.kill?.at ?? observed.now - killsInARowMs)) return;
  const raises = one.kill && kill.at - one.kill.at < killsInARowMs ? one.kill.raises : 0;
  const usage = learntUsage(observed, one, { count: 1, limit: kill.limit, raises });
  const settings = { ...observed.optIn.settings, limits: "scale" } as const;
  const recommendations = recommend(observed, learnt, [{ ...usage, cpu: undefined }], settings);
  const recommendation = recommendations.find(({ container }) => container === one.name);
  const decision = inPlaceDecision(observed, one, "memory", recommendation);
  const isRaised = decision !== undefined && adopt(one, "memory", decision);
  one.kill = { at: kill.at, raises: raises + Number(isRaised) };
}

/** More reasons to leave a request alone, which only resizing in place has. */
function inPlaceDecision(
  { optIn, now, canLowerMemoryLimits }: Observation,
  { kill, loweredAt = 0, basisChangedAt = -Infinity }: ContainerRecord,
  resource: Resource,
  recommendation: Recommendation | undefined,
): ResourceAdvice | undefined {
  const decision = recommendation?.[resource];
  if (!decision || optIn.mode !== "auto" || decision.action === "keep" || decision.action === "skip") return decision;
  const skip = (reason: string): ResourceAdvice => ({ ...decision, action: "skip", recommended: null, reason });
  if (resource === "memory" && decision.action === "lower" && kill && now - kill.at < killMattersMs)
    return skip("it was OOM-killed lately, so its samples are only a lower bound");
  const lowersLimit = decision.limit && decision.limit.recommended < decision.limit.current;
  if (resource === "memory" && lowersLimit && !canLowerMemoryLimits)
    return skip("a running pod's memory limit can be lowered only from Kubernetes 1.34 on");
  if (decision.action === "lower" && now - basisChangedAt < optIn.afterMs)
    return skip(`its template has changed, and is watched for ${formatDuration(optIn.afterMs)} before it is lowered`);
  if (decision.action === "lower" && now - loweredAt < Math.min(optIn.afterMs, betweenLoweringsMs))
    return skip("it was lowered only a short while ago");
  const { from, to } = recommendation.qosChange ?? {};
  const wayOut = from === "Guaranteed" ? "Pass --limits scale" : "Change the template";
  return from ? skip(`a running pod cannot go from ${from} to ${to}. ${wayOut}`) : decision;
}

function adopt(one: ContainerRecord, resource: Resource, { action, recommended, limit }: ResourceAdvice): boolean {
  if (action === "keep" || recommended === null) return false;
  one.size = {
    requests: { ...one.size?.requests, [resource]: formatAmount(resource, recommended) },
    limits: { ...one.size?.limits, ...(limit && { [resource]: formatAmount(resource, limit.recommended) }) },
  };
  return true;
}

function toPublished(decision: ResourceAdvice | undefined): PublishedAdvice["containers"][number]["memory"] {
  const { action, current = null, recommended = null, reason } = decision ?? {};
  return action && { action, current, recommended, reason: reason && inAnnotations(reason) };
}
