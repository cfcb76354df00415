import { z } from "zod";
import { namespaced } from "../kube/kinds.js";
import type { Kind, KubeObject } from "../kube/objects.js";
import { byName, byNamespace, type Lookup } from "./lookup.js";
import type { Resource } from "./usage.js";
import { amountsSchema, fieldOf, quantitiesSchema, type Workload } from "./workloads.js";

export const policyKinds: Kind[] = [
  namespaced("v1", "LimitRange"),
  namespaced("v1", "ResourceQuota"),
  namespaced("autoscaling/v2", "HorizontalPodAutoscaler"),
];

const limitRangeSchema = z.array(
  z.object({
    type: z.string().default("Container"),
    min: amountsSchema,
    max: amountsSchema,
    default: amountsSchema,
    defaultRequest: amountsSchema,
    maxLimitRequestRatio: amountsSchema,
  }),
);

const scopeSchema = z.object({ scopeName: z.string(), operator: z.string(), values: z.array(z.string()).nullish() });
const quotaSchema = z.object({
  spec: z.object({
    hard: quantitiesSchema,
    scopes: z.array(z.string()).nullish(),
    scopeSelector: z.object({ matchExpressions: z.array(scopeSchema).nullish() }).nullish(),
  }),
  status: z.object({ used: quantitiesSchema }).nullish(),
});

const metricSchema = z.object({
  name: z.string(),
  container: z.string().nullish(),
  target: z.object({ averageUtilization: z.number().nullish() }).nullish(),
  targetAverageUtilization: z.number().nullish(),
});
const triggerSchema = z.object({
  type: z.string(),
  metricType: z.string().nullish(),
  metadata: z.object({ type: z.unknown().optional(), containerName: z.string().nullish() }).nullish(),
});
const autoscalerSchema = z.object({
  scaleTargetRef: z.object({ kind: z.string().default("Deployment"), name: z.string() }),
  metrics: z.array(z.object({ resource: metricSchema.nullish(), containerResource: metricSchema.nullish() })).nullish(),
  triggers: z.array(triggerSchema).nullish(),
});

interface Named {
  /** The kind and the name, for a message. */
  title: string;
  namespace?: string;
}

export type LimitRule = Named & z.infer<typeof limitRangeSchema>[number];
export type Quota = Named & z.infer<typeof quotaSchema>;
export type Autoscaler = Named & z.infer<typeof autoscalerSchema>;

/** The objects that have a say in a workload's requests. */
export interface Policies {
  limitRules: Lookup<LimitRule>;
  quotas: Lookup<Quota>;
  autoscalers: (target: Workload) => readonly Autoscaler[];
}

export function policiesOf(objects: readonly KubeObject[]): Policies {
  const ofKind = (...kinds: string[]) => objects.filter(({ kind = "" }) => kinds.includes(kind));
  const named = ({ kind, metadata }: KubeObject) => ({
    title: `${kind} ${metadata.name}`,
    namespace: metadata.namespace,
  });
  const limitRules = ofKind("LimitRange").flatMap((object) =>
    fieldOf(object, ["spec", "limits"], limitRangeSchema).map((rule) => ({ ...named(object), ...rule })),
  );
  const quotas = ofKind("ResourceQuota").map((object) => ({ ...named(object), ...fieldOf(object, [], quotaSchema) }));
  const autoscalers = ofKind("HorizontalPodAutoscaler", "ScaledObject").map((object) => ({
    ...named(object),
    ...fieldOf(object, ["spec"], autoscalerSchema),
  }));
  return {
    limitRules: byNamespace(limitRules, (rule) => rule),
    quotas: byNamespace(quotas, (quota) => quota),
    autoscalers: byName(autoscalers, ({ namespace, scaleTargetRef }) => ({ namespace, name: scaleTargetRef.name })),
  };
}

export function limitRulesFor(workload: Workload, type: "Container" | "Pod", policies: Policies): LimitRule[] {
  return policies.limitRules(workload).filter((rule) => rule.type === type);
}

export function quotasFor(workload: Workload, policies: Policies): Quota[] {
  return policies.quotas(workload).filter((quota) => inScope(quota, workload));
}

/** A scope that is not known here is taken to match: that can only make the advice more careful. */
function inScope(quota: Quota, workload: Workload): boolean {
  const { activeDeadlineSeconds, priorityClassName } = workload.pod;
  const matches = ({ scopeName, operator, values }: z.infer<typeof scopeSchema>) => {
    if (scopeName === "BestEffort") return false;
    if (scopeName === "Terminating") return Boolean(activeDeadlineSeconds);
    if (scopeName === "NotTerminating") return !activeDeadlineSeconds;
    if (scopeName !== "PriorityClass") return true;
    const found = values ? values.includes(priorityClassName ?? "") : Boolean(priorityClassName);
    return operator === "In" || operator === "Exists" ? found : !found;
  };
  const { scopes, scopeSelector } = quota.spec;
  return (
    (scopes ?? []).every((scopeName) => matches({ scopeName, operator: "Exists" })) &&
    (scopeSelector?.matchExpressions ?? []).every(matches)
  );
}

/** R3. The autoscaler that divides this container's use by its request, if there is one. */
export function autoscalerOn(
  workload: Workload,
  container: string,
  resource: Resource,
  policies: Policies,
): Autoscaler | undefined {
  return policies
    .autoscalers(workload)
    .find(
      (autoscaler) =>
        autoscaler.scaleTargetRef.kind === workload.kind &&
        utilisationTargets(autoscaler).some(({ name, only }) => name === resource && (only ?? container) === container),
    );
}

function utilisationTargets({ metrics, triggers }: Autoscaler): { name: string; only?: string | null }[] {
  if (triggers) {
    return triggers
      .filter(({ metricType, metadata }) => (metricType ?? metadata?.type) === "Utilization")
      .map(({ type, metadata }) => ({ name: type, only: metadata?.containerName }));
  }
  // This is all that autoscaling/v1 can target, and the default of the later versions.
  if (!metrics?.length) return [{ name: "cpu" }];
  return metrics
    .flatMap(({ resource, containerResource }) => resource ?? containerResource ?? [])
    .filter((metric) => metric.target?.averageUtilization ?? metric.targetAverageUtilization)
    .map(({ name, container }) => ({ name, only: container }));
}
