// The autoscalers that have a say in a request: HorizontalPodAutoscalers, KEDA's ScaledObjects, and VPAs.
import { z } from "zod";
import { namespaced } from "../kube/objects/kinds.js";
import type { KubeObject } from "../kube/objects/objects.js";
import { byName } from "./lookup.js";
import { kindAndName, type Path, parseField, valueAt } from "./manifest/fields.js";
import { type Resource, resources } from "./usage.js";
import type { Workload } from "./workloads.js";

export const HorizontalPodAutoscalers = namespaced("autoscaling/v2", "HorizontalPodAutoscaler");
export const VerticalPodAutoscalers = namespaced("autoscaling.k8s.io/v1", "VerticalPodAutoscaler");

const referenceSchema = z.object({ kind: z.string().default("Deployment"), name: z.string() });
const metricSchema = z.object({
  name: z.string(),
  container: z.string().nullish(),
  target: z.object({ averageUtilization: z.number().nullish() }).nullish(),
  targetAverageUtilization: z.number().nullish(),
});
const hpaSchema = z.object({
  scaleTargetRef: referenceSchema,
  targetCPUUtilizationPercentage: z.number().nullish(),
  metrics: z.array(z.object({ resource: metricSchema.nullish(), containerResource: metricSchema.nullish() })).nullish(),
});
const triggerSchema = z.object({
  type: z.string(),
  metricType: z.string().nullish(),
  metadata: z
    .object({ type: z.unknown(), value: z.unknown(), containerName: z.string().nullish() })
    .partial()
    .nullish(),
});
const kedaSchema = z.object({ scaleTargetRef: referenceSchema, triggers: z.array(triggerSchema).nullish() });
const containerPolicySchema = z.object({
  containerName: z.string().nullish(),
  mode: z.unknown().optional(),
  controlledResources: z.array(z.string()).nullish(),
});
const vpaSchema = z.object({
  targetRef: referenceSchema,
  updatePolicy: z.object({ updateMode: z.unknown().optional() }).nullish(),
  resourcePolicy: z.object({ containerPolicies: z.array(containerPolicySchema).nullish() }).nullish(),
});

/** Use as a percentage of the request, which an autoscaler holds by changing the number of replicas. */
export interface UtilisationTarget {
  object: KubeObject;
  resource: string;
  /** Without one, it is the sum of the pod's containers that counts. */
  container?: string | null;
  /** Absent if it cannot be read. */
  percent?: number;
  /** Where the percentage is written. Absent if it is only the API's default. */
  path?: Path;
}

export interface Autoscaler {
  object: KubeObject;
  scales: { kind: string; name: string };
  targets: UtilisationTarget[];
  /** Whether it sets this request itself. */
  controls?(container: string, resource: Resource): boolean;
}

export function findAutoscalers(objects: readonly KubeObject[]): (workload: Workload) => Autoscaler[] {
  const all = objects.flatMap((object) => readers.get(object.kind)?.(object) ?? []);
  const named = byName(all, ({ object, scales }) => ({ namespace: object.metadata.namespace, name: scales.name }));
  return (workload) => {
    const { kind, name } = workload.scaledAs ?? workload;
    const found = named({ namespace: workload.namespace, name }).filter(({ scales }) => isSameKind(scales.kind, kind));
    // Of a manifest's autoscaler and the cluster's copy, the first counts. KEDA works through an HPA of its own making.
    const hasKeda = found.some(({ object }) => object.kind === "ScaledObject");
    const titles = found.map(({ object }) => kindAndName(object));
    return found.filter(
      ({ object }, index) => titles.indexOf(kindAndName(object)) === index && !(hasKeda && isMadeByKeda(object)),
    );
  };
}

/** By their pods, an Argo Rollout and a Deployment cannot be told apart. */
function isSameKind(a: string, b: string): boolean {
  return a === b || [a, b].every((kind) => kind === "Deployment" || kind === "Rollout");
}

function isMadeByKeda({ kind, metadata }: KubeObject): boolean {
  const isOwned = metadata.ownerReferences?.some((owner) => owner.kind === "ScaledObject");
  return kind === "HorizontalPodAutoscaler" && (isOwned || metadata.name.startsWith("keda-hpa-"));
}

const readers = new Map<string | undefined, (object: KubeObject) => Autoscaler | undefined>([
  ["HorizontalPodAutoscaler", readHpa],
  ["ScaledObject", readScaledObject],
  ["VerticalPodAutoscaler", readVpa],
  ["Service", readKnativeService],
]);

function readHpa(object: KubeObject): Autoscaler {
  const spec = parseField(object, ["spec"], hpaSchema);
  const { scaleTargetRef: scales, metrics, targetCPUUtilizationPercentage: v1 } = spec;
  // This is all that autoscaling/v1 can target, and the default of the later versions.
  if (!metrics?.length) {
    const path = v1 || object.apiVersion === "autoscaling/v1" ? ["spec", "targetCPUUtilizationPercentage"] : undefined;
    return { object, scales, targets: [{ object, resource: "cpu", percent: v1 ?? 80, path }] };
  }
  const targets = metrics.flatMap((entry, index) => {
    const key = entry.resource ? "resource" : "containerResource";
    const { name = "", container, target, targetAverageUtilization: beta } = entry[key] ?? {};
    const percent = target?.averageUtilization ?? beta;
    const field = beta ? ["targetAverageUtilization"] : ["target", "averageUtilization"];
    return percent
      ? { object, resource: name, container, percent, path: ["spec", "metrics", index, key, ...field] }
      : [];
  });
  return { object, scales, targets };
}

function readScaledObject(object: KubeObject): Autoscaler {
  const { scaleTargetRef: scales, triggers } = parseField(object, ["spec"], kedaSchema);
  const targets = (triggers ?? []).flatMap(({ type, metricType, metadata }, index) => {
    if ((metricType ?? metadata?.type) !== "Utilization") return [];
    const path = ["spec", "triggers", index, "metadata", "value"];
    const percent = Number(metadata?.value) || undefined;
    return { object, resource: type, container: metadata?.containerName, percent, path };
  });
  return { object, scales, targets };
}

/** Knative makes an HPA for each revision that asks to be scaled on CPU. */
function readKnativeService(object: KubeObject): Autoscaler | undefined {
  const metric = valueAt(object, ["spec", "template", "metadata", "annotations", "autoscaling.knative.dev/metric"]);
  if (metric !== "cpu") return undefined;
  return { object, scales: { kind: "Service", name: object.metadata.name }, targets: [{ object, resource: "cpu" }] };
}

function readVpa(object: KubeObject): Autoscaler {
  const { targetRef: scales, updatePolicy, resourcePolicy } = parseField(object, ["spec"], vpaSchema);
  // YAML 1.1 reads a bare Off as false.
  const isOff = (mode: unknown) => mode === "Off" || mode === false;
  const policyFor = (name: string) => resourcePolicy?.containerPolicies?.find((one) => one.containerName === name);
  const controls = (container: string, resource: Resource) => {
    const { mode, controlledResources } = policyFor(container) ?? policyFor("*") ?? {};
    return !isOff(updatePolicy?.updateMode) && !isOff(mode) && (controlledResources ?? resources).includes(resource);
  };
  return { object, scales, targets: [], controls };
}
