import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { deployment } from "../../test/support/rightsize.js";
import { findAutoscalers } from "./autoscalers.js";
import { findWorkloads } from "./workloads.js";

const read = (text) => findWorkloads(parseAllDocuments(text).map((document) => document.toJS()));
const resource = (type, metadata, spec) => {
  const [group, kind] = type.split("/");
  return `---\n{apiVersion: ${group}/v1, kind: ${kind}, metadata: {${metadata}}, spec: ${spec}}\n`;
};
const summary = ({ name, replicas, containers }) =>
  `${replicas} ${name}: ${containers.map(({ name, path }) => `${name} at ${path.join(".")}`).join(", ")}`;
const sized = "resources: {requests: {memory: 2Gi}}";
const kafka = (spec) => resource("kafka.strimzi.io/Kafka", "name: bus", spec);
const pool = (name, spec) =>
  resource("kafka.strimzi.io/KafkaNodePool", `name: ${name}, labels: {strimzi.io/cluster: bus}`, spec);

test.each([
  [
    kafka("{kafka: {replicas: 3}, zookeeper: {replicas: 5}, entityOperator: {userOperator: {}}}"),
    [
      "3 bus-kafka: kafka at spec.kafka",
      "5 bus-zookeeper: zookeeper at spec.zookeeper",
      "1 bus-entity-operator: user-operator at spec.entityOperator.userOperator",
    ],
    ["bus-kafka-2", "bus-kafka-exporter-7d9f8b6c5d-x2k4p"],
  ],
  [
    kafka(`{kafka: {${sized}}}`) + pool("a", "{replicas: 2}") + pool("b", "{replicas: 3}") + pool("c", `{${sized}}`),
    ["5 bus-kafka: kafka at spec.kafka", "1 bus-c: kafka at spec"],
    ["bus-b-4", "bus-c-5"],
  ],
  [kafka("{kafka: {}}") + pool("a", "{replicas: 2}"), ["2 bus-a: kafka at spec"], ["bus-a-0", "bus-kafka-0"]],
  [
    resource("postgresql.cnpg.io/Cluster", "name: db", "{instances: 3}"),
    ["3 db: postgres at spec"],
    ["db-12", "db-1-initdb-x2k4p"],
  ],
  [
    resource("serving.knative.dev/Service", "name: hi", "{template: {spec: {containers: [{image: x}]}}}"),
    ["1 hi: user-container at spec.template.spec.containers.0"],
    ["hi-00007-deployment-7d9f8b6c5d-x2k4p", "hi-there-00007-deployment-7d9f8b6c5d-x2k4p"],
  ],
  [
    resource("monitoring.coreos.com/Prometheus", "name: k8s", "{replicas: 2, shards: 2, thanos: {}}"),
    ["4 prometheus-k8s: prometheus at spec, thanos-sidecar at spec.thanos"],
    ["prometheus-k8s-shard-1-0", "prometheus-k8s-long-0"],
  ],
])("finds the pods of an operator's resource: %s", (text, expected, [own, other]) => {
  const workloads = read(text);
  expect(workloads.map(summary)).toEqual(expected);
  expect([own, other].filter((pod) => new RegExp(`^(?:${workloads[0].podNames})$`).test(pod))).toEqual([own]);
});

test("does not take another group's Cluster for a database", () => {
  expect(read(resource("cluster.x-k8s.io/Cluster", "name: db", "{}"))).toEqual([]);
});

test("knows an operator's heap and buffers", () => {
  const [broker, database] = read(
    kafka("{kafka: {jvmOptions: {-Xmx: 4g}}}") +
      pool("a", "{}") +
      resource("postgresql.cnpg.io/Cluster", "name: db", "{postgresql: {parameters: {shared_buffers: 1GB}}}"),
  );
  expect(broker.containers[0].args).toEqual(["-Xmx4g"]);
  expect(database.containers[0].leastMemory.bytes).toBe(2 ** 30);
});

test.each([
  resource("kafka.strimzi.io/KafkaConnect", "name: a", "{}") +
    resource("autoscaling/HorizontalPodAutoscaler", "name: h", "{scaleTargetRef: {kind: KafkaConnect, name: a}}"),
  resource("monitoring.coreos.com/Prometheus", "name: a", "{}") +
    resource("autoscaling.k8s.io/VerticalPodAutoscaler", "name: v", "{targetRef: {kind: Prometheus, name: a}}"),
  resource(
    "serving.knative.dev/Service",
    "name: a",
    "{template: {metadata: {annotations: {autoscaling.knative.dev/metric: cpu}}, spec: {containers: [{}]}}}",
  ),
])("finds the autoscaler of an operator's resource: %s", (text) => {
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  expect(findAutoscalers(objects)(findWorkloads(objects)[0])).toHaveLength(1);
});

test("gives a Deployment the replicas and the pods of the Rollout that refers to it", () => {
  const spec = { replicas: 6, workloadRef: { kind: "Deployment", name: "web" } };
  const [workload] = findWorkloads([
    deployment("{}", { replicas: 0 }),
    { kind: "Rollout", metadata: { name: "r" }, spec },
  ]);
  expect(workload).toMatchObject({ name: "web", replicas: 6, scaledAs: { kind: "Rollout", name: "r" } });
  expect("r-7d9f8b6c5d-x2k4p").toMatch(new RegExp(`^${workload.podNames}$`));
});

test("reads a container's command, and its variables from ConfigMaps too", () => {
  const java = {
    name: "java",
    command: ["java"],
    args: ["-Xss", 1],
    envFrom: [{ prefix: "A_", configMapRef: { name: "opts" } }, { secretRef: { name: "opts" } }],
    env: [
      { name: "B", valueFrom: { configMapKeyRef: { name: "opts", key: "HEAP" } } },
      { name: "C", value: "c" },
      { name: "D", valueFrom: { secretKeyRef: { name: "opts", key: "HEAP" } } },
    ],
  };
  const opts = { kind: "ConfigMap", metadata: { name: "opts" }, data: { HEAP: "-Xmx1g" } };
  const { args, env } = findWorkloads([deployment("{}", { others: [java] }), opts])[0].containers[1];
  expect([args, env]).toEqual([["java", "-Xss", "1"], { A_HEAP: "-Xmx1g", B: "-Xmx1g", C: "c" }]);
});
