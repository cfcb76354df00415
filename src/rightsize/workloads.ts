import { z } from "zod";
import type { KubeObject } from "../kube/objects/objects.js";
import { byName } from "./lookup.js";
import { type EnvReader, envReader } from "./manifest/env.js";
import { amountsSchema, type Path, parseField, resourcesSchema, valueAt } from "./manifest/fields.js";
import { operatedWorkloads } from "./manifest/operators.js";
import { podNamePattern } from "./sources/pod-names.js";

const inTemplate = ["spec", "template", "spec"];
const podSpecPaths = new Map<string | undefined, Path>([
  ["Pod", ["spec"]],
  ["PodTemplate", ["template", "spec"]],
  ["CronJob", ["spec", "jobTemplate", ...inTemplate]],
]);

const wordsSchema = z.array(z.coerce.string()).nullish();
const containerSchema = z.object({
  name: z.string(),
  restartPolicy: z.string().nullish(),
  resources: resourcesSchema,
  command: wordsSchema,
  args: wordsSchema,
});
const podSchema = z.object({
  containers: z.array(containerSchema),
  initContainers: z.array(containerSchema).nullish(),
  resources: resourcesSchema,
  overhead: amountsSchema,
  priorityClassName: z.string().nullish(),
  activeDeadlineSeconds: z.number().nullish(),
});

export interface Container {
  name: string;
  /** Where the map that holds its `resources` is in its workload's object. */
  path: Path;
  /** False for an init container that ends before the others start, and true for a native sidecar. */
  longRunning: boolean;
  resources: NonNullable<z.infer<typeof resourcesSchema>>;
  /** Its command, and then its arguments. */
  args?: string[];
  /** The variables whose values the manifest tells. */
  env?: Record<string, string>;
  /** Its operator refuses a smaller memory request. */
  leastMemory?: { bytes: number; why: string };
}

/** Pods of one spec: from a built-in kind, a custom one with a `spec.template.spec`, or a known operator's resource. */
export interface Workload {
  object: KubeObject;
  kind: string;
  name: string;
  namespace?: string;
  replicas: number;
  /** Init containers follow the others, in the order in which they start. */
  containers: Container[];
  pod: Omit<z.infer<typeof podSchema>, "containers" | "initContainers">;
  /** What autoscalers target in its place: an operator's resource, or the Rollout that runs a Deployment's template. */
  scaledAs?: { kind: string; name: string };
  /** A regular expression for its pods' whole names, where they do not follow from its own name and kind. */
  podNames?: string;
  /** An operator makes the pods, and its object may stand for several workloads. */
  operated?: boolean;
}

export function findWorkloads(objects: readonly KubeObject[]): Workload[] {
  const readEnv = envReader(objects);
  const operated = operatedWorkloads(objects, readEnv);
  const rollouts = byName(
    objects.filter((object) => object.kind === "Rollout" && valueAt(object, ["spec", "workloadRef"])),
    (rollout) => ({ ...rollout.metadata, name: String(valueAt(rollout, ["spec", "workloadRef", "name"])) }),
  );
  return objects.flatMap((object) => {
    const ofOperator = operated(object);
    if (ofOperator) return ofOperator;
    const workload = fromPodSpec(object, readEnv);
    const [rollout] = object.kind === "Deployment" ? rollouts(object.metadata) : [];
    return workload && rollout ? runBy(rollout, workload) : (workload ?? []);
  });
}

function fromPodSpec(object: KubeObject, readEnv: EnvReader): Workload | undefined {
  const path = podSpecPaths.get(object.kind) ?? inTemplate;
  if (!valueAt(object, [...path, "containers"])) return undefined;
  const { containers, initContainers, ...pod } = parseField(object, path, podSchema);
  const listed = (key: string, list: typeof containers): Container[] =>
    list.map(({ name, restartPolicy, resources, command, args }, index) => ({
      name,
      path: [...path, key, index],
      longRunning: key === "containers" || restartPolicy === "Always",
      resources: resources ?? {},
      args: [...(command ?? []), ...(args ?? [])],
      env: readEnv(object, [...path, key, index]),
    }));
  const counts = [
    ["spec", "replicas"],
    [...path.slice(0, -2), "parallelism"],
    ["status", "desiredNumberScheduled"],
  ].map((at) => valueAt(object, at));
  return {
    object,
    kind: object.kind ?? "",
    name: object.metadata.name,
    namespace: object.metadata.namespace,
    replicas: counts.find((count) => typeof count === "number") ?? 1,
    containers: [...listed("containers", containers), ...listed("initContainers", initContainers ?? [])],
    pod,
  };
}

function runBy(rollout: KubeObject, deployment: Workload): Workload {
  const { name } = rollout.metadata;
  const replicas = valueAt(rollout, ["spec", "replicas"]);
  return {
    ...deployment,
    replicas: typeof replicas === "number" ? replicas : 1,
    scaledAs: { kind: "Rollout", name },
    podNames: podNamePattern({ name, kind: "Deployment" }),
    operated: true,
  };
}
