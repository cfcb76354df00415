import { expect, test } from "vitest";
import { formatAudit } from "../../cli/commands/rightsize/audit.js";
import { MiB } from "../usage.js";
import { audit } from "./audit.js";
import { usePerPod } from "./survey.js";

function node(name = "one", { labels, spec, allocatable, conditions = [] } = {}) {
  return {
    metadata: { name, labels },
    spec,
    status: {
      allocatable: { memory: "1000Mi", cpu: "1", pods: "110", ...allocatable },
      conditions: [{ type: "Ready", status: "True" }, ...conditions],
    },
  };
}

const asking = (memory, more) => ({ name: "app", resources: { requests: { memory: `${memory}Mi`, ...more } } });
const pod = (name, request, spec, status) => ({
  metadata: { name },
  spec: { containers: [asking(request)], ...spec },
  status,
});
const running = (name, request, use, spec) => ({
  ...pod(name, request, { nodeName: "one", ...spec }, { phase: "Running" }),
  use,
});

function pending(name, request, spec, message = "0/1 nodes are available: 1 Insufficient memory.") {
  return pod(name, request, spec, {
    phase: "Pending",
    conditions: [{ type: "PodScheduled", status: "False", message }],
  });
}

function auditOf(pods, nodes = [node()]) {
  const measured = pods.filter(({ use }) => use !== undefined);
  return audit({
    nodes,
    pods,
    use: new Map(measured.map(({ metadata, use, cpu }) => [metadata.name, { memory: use * MiB, cpu }])),
  });
}

test.each([
  ["use passes what it has", [300, 300, 200], [500, 400, 300], true],
  ["one pod has taken what another was promised", [500, 400], [700, 100], true],
  ["a pod takes only what nobody was promised", [300, 300], [600, 300], false],
  ["requests are use", [500, 400], [500, 400], false],
  ["it is exactly full", [500, 400], [600, 400], false],
])("a node where %s", (_, requests, uses, overcommitted) => {
  const pods = requests.map((request, index) => running(`pod-${index}`, request, uses[index]));
  expect(auditOf(pods).nodes[0].overcommitted).toBe(overcommitted);
});

test("a node under memory pressure is overcommitted, though evictions have brought its use down", () => {
  const pressed = node("one", { conditions: [{ type: "MemoryPressure", status: "True" }] });
  expect(auditOf([running("a", 100, 100)], [pressed]).nodes[0].overcommitted).toBe(true);
});

const inflated = [running("a", 500, 400), running("b", 400, 200)];
const refused = pod("c", 200, { nodeName: "one" }, { phase: "Failed", reason: "OutOfmemory" });
const tainted = [node("one", { spec: { taints: [{ key: "team", value: "x", effect: "NoSchedule" }] } })];
const inZone = (operator) => ({
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: "zone", operator, values: ["a"] }] }],
      },
    },
  },
});
const zoneA = [node("one", { labels: { zone: "a" } })];
const onPort = { containers: [{ ...asking(200), ports: [{ hostPort: 80 }] }] };

test.each([
  ["would fit in what is unused", [pending("c", 200)], ["c"]],
  ["was refused by the node that it names", [refused], ["c"]],
  ["names a tainted node", [refused], ["c"], tainted],
  ["names a node that has room by now", [{ ...refused, spec: { ...refused.spec, containers: [asking(50)] } }], []],
  ["is too large even for what is unused", [pending("c", 401)], []],
  ["waits for something else", [pending("c", 200, {}, "pod has unbound immediate PersistentVolumeClaims")], []],
  ["has room on another node", [pending("c", 200)], [], [node(), node("two")]],
  ["does not tolerate the node", [pending("c", 200)], [], tainted],
  ["tolerates the node", [pending("c", 200, { tolerations: [{ key: "team", value: "x" }] })], ["c"], tainted],
  ["could only go to a cordoned node", [pending("c", 200)], [], [node("one", { spec: { unschedulable: true } })]],
  ["selects other nodes", [pending("c", 200, { nodeSelector: { zone: "b" } })], [], zoneA],
  ["has affinity to the node", [pending("c", 200, inZone("In"))], ["c"], zoneA],
  ["has affinity to other nodes", [pending("c", 200, inZone("NotIn"))], [], zoneA],
  ["would be one pod too many", [pending("c", 200)], [], [node("one", { allocatable: { pods: "2" } })]],
  ["also lacks a GPU", [pending("c", 200, { containers: [asking(200, { "example.com/gpu": "1" })] })], []],
  ["also lacks its host port", [pending("c", 200, onPort), pending("d", 200, onPort)], ["c"]],
  [
    "shares the unused room with one of higher priority",
    [pending("c", 300), pending("d", 300, { priority: 1 })],
    ["d"],
  ],
])("blames unused requests, or not, for a pod that %s", (_, waiting, blocked, nodes?) => {
  expect(auditOf([...inflated, ...waiting], nodes).blocked.map(({ pod }) => pod)).toEqual(blocked);
});

test("takes a pod that was not measured to use its request", () => {
  const { nodes, blocked } = auditOf([running("a", 900, undefined), pending("c", 200)]);
  expect([nodes[0].measured, blocked]).toEqual([false, []]);
});

test("blames unused CPU too", () => {
  const containers = [asking(10, { cpu: "600m" })];
  const pods = [
    { ...running("a", 10, 10, { containers }), cpu: 50 },
    pending("c", 10, { containers }, "1 Insufficient cpu"),
  ];
  expect(auditOf(pods).blocked).toMatchObject([{ resource: "cpu", requested: 600, free: 400, freeByUse: 950 }]);
});

test("knows a pod's use only when all its containers are measured", () => {
  const status = {
    initContainerStatuses: [{ name: "setup", state: { terminated: { exitCode: 0 } } }],
    containerStatuses: [{ name: "app" }, { name: "proxy" }],
  };
  const pods = [{ metadata: { namespace: "shop", name: "a" }, status }];
  const readings = ["app", "proxy"].map((container) => ({
    namespace: "shop",
    pod: "a",
    container,
    time: 0,
    memory: 5,
  }));
  expect([...usePerPod(pods, [], readings)]).toEqual([["shop/a", { memory: 10 }]]);
  expect([...usePerPod(pods, [], readings.slice(1))]).toEqual([]);
});

test("names the pods to blame, the worst first", () => {
  const overcommitted = [running("x", 300, 400, { nodeName: "two" }), running("y", 600, 800, { nodeName: "two" })];
  expect(formatAudit(auditOf([...inflated, ...overcommitted, pending("c", 200)], [node(), node("two")]))).toBe(
    `NODE   ALLOCATABLE   REQUESTED   USED     COMMITTED   MEMORY
one    1000Mi        900Mi       600Mi    900Mi       ok
two    1000Mi        900Mi       1200Mi   1200Mi      overcommitted

two is overcommitted: its pods use or were promised 200Mi more than it has.
  y   requests 600Mi   uses 800Mi
  x   requests 300Mi   uses 400Mi

c is Pending only because of unused requests.
It requests 200Mi of memory. one has 100Mi free by requests, and 400Mi by use.
  b   requests 400Mi   uses 200Mi
  a   requests 500Mi   uses 400Mi

To set these requests from use: sendan rightsize run, or sendan rightsize recommend`,
  );
});
