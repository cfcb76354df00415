import { z } from "zod";
import { namespaced } from "../kube/objects/kinds.js";
import type { Kind, KubeObject } from "../kube/objects/objects.js";
import { type Autoscaler, findAutoscalers, HorizontalPodAutoscalers } from "./autoscalers.js";
import { byNamespace } from "./lookup.js";
import { amountsSchema, kindAndName, parseField, quantitiesSchema } from "./manifest/fields.js";
import type { Workload } from "./workloads.js";

export const policyKinds: Kind[] = [
  namespaced("v1", "LimitRange"),
  namespaced("v1", "ResourceQuota"),
  HorizontalPodAutoscalers,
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

interface Named {
  /** The kind and the name, for a message. */
  title: string;
  namespace?: string;
}

export type LimitRule = Named & z.infer<typeof limitRangeSchema>[number];
export type Quota = Named & z.infer<typeof quotaSchema>;

/** The objects that have a say in a workload's requests. */
export interface Policies {
  limitRules(workload: Workload, type: "Container" | "Pod"): LimitRule[];
  quotas(workload: Workload): Quota[];
  autoscalers(workload: Workload): Autoscaler[];
}

export function findPolicies(objects: readonly KubeObject[]): Policies {
  const ofKind = (kind: string) => objects.filter((object) => object.kind === kind);
  const named = (object: KubeObject) => ({ title: kindAndName(object), namespace: object.metadata.namespace });
  const limitRules = ofKind("LimitRange").flatMap((object) =>
    parseField(object, ["spec", "limits"], limitRangeSchema).map((rule) => ({ ...named(object), ...rule })),
  );
  const quotas = ofKind("ResourceQuota").map((object) => ({
    ...named(object),
    ...parseField(object, [], quotaSchema),
  }));
  const rulesNear = byNamespace(limitRules, (rule) => rule);
  const quotasNear = byNamespace(quotas, (quota) => quota);
  return {
    limitRules: (workload, type) => rulesNear(workload).filter((rule) => rule.type === type),
    quotas: (workload) => quotasNear(workload).filter((quota) => inScope(quota, workload)),
    autoscalers: findAutoscalers(objects),
  };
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
