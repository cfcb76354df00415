import { expect, test } from "vitest";
import { choosesNode, requestOf, sharesHostPort, toleratesAll } from "./scheduler.js";

const asking = (MiB: number, more = {}) => ({ name: "c", resources: { requests: { memory: `${MiB}Mi` } }, ...more });
const sidecar = asking(30, { restartPolicy: "Always" });
const pod = (spec) => ({ metadata: { name: "a" }, spec: { containers: [asking(100)], ...spec } });

test.each([
  ["its largest init container", { initContainers: [asking(300), asking(50)] }, 300],
  ["its sidecars", { initContainers: [sidecar] }, 130],
  ["an init container beside an earlier sidecar", { initContainers: [sidecar, asking(200)] }, 230],
  ["an init container without a later sidecar", { initContainers: [asking(200), sidecar] }, 200],
  ["a limit that has no request", { containers: [{ name: "c", resources: { limits: { memory: "70Mi" } } }] }, 70],
  ["its overhead", { overhead: { memory: "20Mi" } }, 120],
  ["its own request", { resources: { requests: { memory: "500Mi" } } }, 500],
])("a pod is charged for %s", (_, spec, MiB) => {
  expect(requestOf(pod(spec), "memory")).toBe(MiB * 2 ** 20);
});

test.each([
  ["matchExpressions", "cores", "Gt", "4", true],
  ["matchExpressions", "cores", "Lt", "4", false],
  ["matchExpressions", "absent", "Lt", "4", false],
  ["matchExpressions", "absent", "NotIn", "4", true],
  ["matchFields", "metadata.name", "In", "one", true],
  ["matchFields", "metadata.name", "NotIn", "one", false],
])("node affinity by %s: %s %s %s is %s", (by, key, operator, value, chosen) => {
  const nodeSelectorTerms = [{ [by]: [{ key, operator, values: [value] }] }];
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  expect(choosesNode({ affinity }, { name: "one", labels: { cores: "8" } })).toBe(chosen);
});

test.each([
  [{ operator: "Exists" }, true],
  [{ key: "gpu", value: "yes" }, true],
  [{ key: "gpu", value: "no" }, false],
  [{ key: "gpu", operator: "Exists", effect: "NoExecute" }, false],
])("the toleration %j admits a pod: %s", (toleration, admitted) => {
  const taints = [
    { key: "gpu", value: "yes", effect: "NoSchedule" },
    { key: "busy", effect: "PreferNoSchedule" },
  ];
  expect(toleratesAll({ tolerations: [toleration] }, taints)).toBe(admitted);
});

test("a host port is shared only within one protocol, which is TCP unless it is named", () => {
  const listening = (protocol?: string) => pod({ containers: [asking(1, { ports: [{ hostPort: 53, protocol }] })] });
  expect(sharesHostPort(listening(), [listening("TCP")])).toBe(true);
  expect(sharesHostPort(listening(), [listening("UDP")])).toBe(false);
});
