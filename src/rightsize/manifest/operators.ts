import { z } from "zod";
import type { KubeObject, Ref } from "../../kube/objects/objects.js";
import { byName } from "../lookup.js";
import { podNamePattern } from "../sources/pod-names.js";
import type { Container, Workload } from "../workloads.js";
import type { EnvReader } from "./env.js";
import { groupKind, type Path, parseField, resourcesSchema, valueAt } from "./fields.js";

/** What an operator makes of a part of its resource. The names are those in each operator's documentation. */
interface Pods {
  name: string;
  podNames: string;
  replicas: number;
  containers: Pick<Container, "name" | "path" | "args" | "leastMemory">[];
}

/** Gives an object's workloads, or nothing if it is not the resource of an operator that is known here. */
export function operatedWorkloads(
  objects: readonly KubeObject[],
  readEnv: EnvReader,
): (object: KubeObject) => Workload[] | undefined {
  const ofType = (type: string) => objects.filter((object) => groupKind(object) === type);
  const kafkas = byName(ofType("kafka.strimzi.io/Kafka"), ({ metadata }) => metadata);
  const pools = byName(ofType("kafka.strimzi.io/KafkaNodePool"), poolCluster);
  const readers: Record<string, (object: KubeObject) => Pods[]> = {
    "kafka.strimzi.io/Kafka": (object) => kafka(object, pools(object.metadata)),
    "kafka.strimzi.io/KafkaNodePool": (object) => nodePool(object, kafkas(poolCluster(object))[0]),
    "kafka.strimzi.io/KafkaConnect": (object) => strimziService(object, "connect"),
    "kafka.strimzi.io/KafkaMirrorMaker2": (object) => strimziService(object, "mirrormaker2"),
    "kafka.strimzi.io/KafkaBridge": (object) => strimziService(object, "bridge"),
    "postgresql.cnpg.io/Cluster": postgres,
    "serving.knative.dev/Service": knative,
    "serving.knative.dev/Configuration": knative,
    "monitoring.coreos.com/Prometheus": (object) => monitor(object, "prometheus", "prometheus"),
    "monitoring.coreos.com/PrometheusAgent": (object) => monitor(object, "prom-agent", "prometheus"),
    "monitoring.coreos.com/Alertmanager": (object) => monitor(object, "alertmanager", "alertmanager"),
    "monitoring.coreos.com/ThanosRuler": (object) => monitor(object, "thanos-ruler", "thanos-ruler"),
  };
  return (object) =>
    readers[groupKind(object)]?.(object).map(({ containers, ...pods }) => ({
      ...pods,
      object,
      kind: object.kind ?? "",
      namespace: object.metadata.namespace,
      operated: true,
      scaledAs: { kind: object.kind ?? "", name: object.metadata.name },
      pod: {},
      containers: containers.map((container) => ({
        ...container,
        longRunning: true,
        resources: parseField(object, [...container.path, "resources"], resourcesSchema) ?? {},
        env: readEnv(object, container.path),
      })),
    }));
}

function count(object: KubeObject, ...path: string[]): number {
  return parseField(object, ["spec", ...path], z.number().nullish()) ?? 1;
}

function numbered(name: string): string {
  return podNamePattern({ name, kind: "StatefulSet" });
}

function deployed(name: string): string {
  return podNamePattern({ name, kind: "Deployment" });
}

function javaContainer(object: KubeObject, name: string, path: Path): Pods["containers"][number] {
  const args = ["-Xmx", "-Xms"].flatMap((flag) => {
    const size = valueAt(object, [...path, "jvmOptions", flag]);
    return size ? `${flag}${size}` : [];
  });
  return { name, path, args };
}

function poolCluster({ metadata }: KubeObject): Ref {
  return { name: metadata.labels?.["strimzi.io/cluster"] ?? "", namespace: metadata.namespace };
}

function poolName(pool: KubeObject): string {
  return `${poolCluster(pool).name}-${pool.metadata.name}`;
}

/** A pool's `resources` replace the Kafka's as a whole, so a pool that inherits them is sized in the Kafka. */
function inheritsResources(pool: KubeObject, cluster?: KubeObject): boolean {
  return !valueAt(pool, ["spec", "resources"]) && (!cluster || !!valueAt(cluster, ["spec", "kafka", "resources"]));
}

function nodePool(pool: KubeObject, cluster?: KubeObject): Pods[] {
  if (inheritsResources(pool, cluster)) return [];
  const own = javaContainer(pool, "kafka", ["spec"]);
  const jvm = cluster && !valueAt(pool, ["spec", "jvmOptions"]) ? javaContainer(cluster, "", ["spec", "kafka"]) : own;
  const name = poolName(pool);
  const containers = [{ ...own, args: jvm.args }];
  return [{ name, podNames: numbered(name), replicas: count(pool, "replicas"), containers }];
}

function kafka(object: KubeObject, pools: readonly KubeObject[]): Pods[] {
  const named = (part: string) => `${object.metadata.name}-${part}`;
  const container = (name: string, ...path: string[]) =>
    valueAt(object, ["spec", ...path]) ? [javaContainer(object, name, ["spec", ...path])] : [];
  const single = (part: string, containers: Pods["containers"]): Pods => {
    return { name: named(part), podNames: deployed(named(part)), replicas: 1, containers };
  };
  const quorum = (part: string): Pods => ({
    name: named(part),
    podNames: numbered(named(part)),
    replicas: count(object, part, "replicas"),
    containers: container(part, part),
  });
  const inheriting = pools.filter((pool) => inheritsResources(pool, object));
  const pooled: Pods = {
    name: inheriting[0] && inheriting.length === 1 ? poolName(inheriting[0]) : named("kafka"),
    podNames: inheriting.map((pool) => numbered(poolName(pool))).join("|"),
    replicas: inheriting.reduce((sum, pool) => sum + count(pool, "replicas"), 0),
    containers: inheriting.length > 0 ? container("kafka", "kafka") : [],
  };
  return [
    pools.length > 0 ? pooled : quorum("kafka"),
    quorum("zookeeper"),
    single("entity-operator", [
      ...container("topic-operator", "entityOperator", "topicOperator"),
      ...container("user-operator", "entityOperator", "userOperator"),
    ]),
    single("cruise-control", container("cruise-control", "cruiseControl")),
    single("kafka-exporter", container(named("kafka-exporter"), "kafkaExporter")),
  ].filter(({ containers }) => containers.length > 0);
}

function strimziService(object: KubeObject, suffix: string): Pods[] {
  const name = `${object.metadata.name}-${suffix}`;
  const containers = [javaContainer(object, name, ["spec"])];
  return [{ name, podNames: `${numbered(name)}|${deployed(name)}`, replicas: count(object, "replicas"), containers }];
}

/** A bare number counts PostgreSQL's blocks. */
const postgresUnits: Record<string, number> = { "": 8192, B: 1, kB: 2 ** 10, MB: 2 ** 20, GB: 2 ** 30, TB: 2 ** 40 };

function postgres(object: KubeObject): Pods[] {
  const { name } = object.metadata;
  const buffers = valueAt(object, ["spec", "postgresql", "parameters", "shared_buffers"]);
  const [, digits, unit = ""] = /^(\d+) *(\w*)$/.exec(String(buffers)) ?? [];
  const bytes = Number(digits) * (postgresUnits[unit] ?? Number.NaN);
  const leastMemory = bytes ? { bytes, why: `shared_buffers of ${buffers}` } : undefined;
  const containers = [{ name: "postgres", path: ["spec"], leastMemory }];
  return [{ name, podNames: numbered(name), replicas: count(object, "instances"), containers }];
}

const listedSchema = z
  .array(z.object({ name: z.string().nullish(), resources: z.unknown().optional(), args: z.unknown().optional() }))
  .nullish();

function knative(object: KubeObject): Pods[] {
  const path = ["spec", "template", "spec", "containers"];
  const listed = parseField(object, path, listedSchema) ?? [];
  const containers = listed.map(({ name, args }, index) => ({
    name: name || (listed.length > 1 ? `user-container-${index}` : "user-container"),
    path: [...path, index],
    args: [valueAt(object, [...path, index, "command"]), args].flatMap((words) => words ?? []).map(String),
  }));
  const { name } = object.metadata;
  // Each revision has a Deployment. Names go into the expression, so only what Knative allows in one is kept.
  const literal = (text: unknown) => String(text).replace(/[^a-z0-9-]/g, "");
  const chosen = valueAt(object, ["spec", "template", "metadata", "name"]);
  const revisions = [String.raw`${literal(name)}-\d{5}`, ...(chosen ? [literal(chosen)] : [])];
  const podNames = `(?:${revisions.join("|")})-deployment-[a-z0-9]{6,10}-[a-z0-9]{5}`;
  return containers.length > 0 ? [{ name, podNames, replicas: 1, containers }] : [];
}

function monitor(object: KubeObject, prefix: string, main: string): Pods[] {
  const name = `${prefix}-${object.metadata.name}`;
  const paths = new Map<string, Path>([[main, ["spec"]]]);
  if (valueAt(object, ["spec", "thanos"])) paths.set("thanos-sidecar", ["spec", "thanos"]);
  // An entry of `containers` is merged over the operator's container of that name, or else added.
  for (const [index, each] of (parseField(object, ["spec", "containers"], listedSchema) ?? []).entries()) {
    if (each.name && (each.resources || !paths.has(each.name))) paths.set(each.name, ["spec", "containers", index]);
  }
  const shards = count(object, "shards");
  const sets = Array.from({ length: Math.min(shards, 1000) }, (_, shard) => (shard ? `${name}-shard-${shard}` : name));
  const containers = [...paths].map(([container, path]) => ({ name: container, path }));
  return [{ name, podNames: sets.map(numbered).join("|"), replicas: shards * count(object, "replicas"), containers }];
}
