import fc from "fast-check";
import { expect, test } from "vitest";
import { clusterWith, machineOf, now, poolsOf } from "../../../test/support/decisions.js";
import { nodeLabels } from "../../api/machine.js";
import { conditionsFor, ready } from "../../kube/objects/conditions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { nothingScheduled } from "../../workload-cluster/scheduling.js";
import { assessScaling, autoscalerStatus, decide } from "./decide.js";

const provider = { status: { flavors: [{ name: "medium", cores: 2, memoryMiB: 2240 }] } };
const longAgo = timestamp(now - 3_600_000);
let pods = 0;

function pod(memoryMiB: number, { spec = {}, metadata = {}, container = {} } = {}) {
  const ownerReferences = [{ kind: "ReplicaSet", controller: true }];
  const own = { name: `pod-${++pods}`, namespace: "default", labels: { app: "web" }, creationTimestamp: longAgo };
  const containers = [{ resources: { requests: { memory: `${memoryMiB}Mi` } }, ...container }];
  return { metadata: { ...own, ownerReferences, ...metadata }, spec: { containers, ...spec } };
}

/** One pool whose Nodes offer 2 GiB. `running` has each machine's pods. */
function world({ running = [], pending = [], starting = 0, pool: wish = {}, spareFor = 0, ...rest }) {
  const cluster = clusterWith({ workers: [{ name: "main", autoscale: { min: 0, max: 5 }, ...wish }] });
  const pool = poolsOf(cluster).at(-1);
  pool.spec.replicas = running.length + starting;
  pool.status = conditionsFor(ready(""), pool, {}, now);
  const machines = running.map((_, index) => machineOf(pool, index + 1, "healthy"));
  const nodes = machines.map((machine) => ({
    metadata: {
      ...machine.metadata,
      labels: { ...nodeLabels(machine), "kubernetes.io/hostname": machine.metadata.name },
    },
    status: { allocatable: { cpu: "2", memory: "2Gi", pods: "110" }, conditions: [{ type: "Ready", status: "True" }] },
  }));
  const placed = running.flatMap((list, index) =>
    list.map((one) => ({ ...one, spec: { ...one.spec, nodeName: machines[index].metadata.name } })),
  );
  const waiting = pending.map((one) => ({ ...one, status: { conditions: [{ reason: "Unschedulable" }] } }));
  rest.adjust?.(nodes);
  const seen = { ...nothingScheduled, now, cluster, provider, pools: [pool], machines, nodes, ...rest };
  seen.pods = [...placed, ...waiting];
  cluster.status.autoscaler = { ...autoscalerStatus(assessScaling({ ...seen, now: now - spareFor })), ...rest.status };
  return assessScaling(seen);
}

function gist(settings) {
  const { steps, condition } = decide(world(settings));
  return (
    steps.map(({ replicas, removeFirst }) => `${replicas}${removeFirst ? ` without ${removeFirst}` : ""}`).join() ||
    condition.message
  );
}

const taints = [{ key: "gpu", effect: "NoSchedule" }];
const apart = {
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: [
      { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: "web" } } },
    ],
  },
};
const two = (...args) => [pod(...args), pod(...args)];
const daemonSets = [{ metadata: { name: "logs" }, spec: { template: pod(600) } }];
const inZone = (zone) => ({ spec: { nodeSelector: { "topology.kubernetes.io/zone": zone } } });
const together = { podAffinity: apart.podAntiAffinity };
const disk = (size) => ({ container: { resources: { requests: { "ephemeral-storage": size } } } });
const zoneKey = "topology.kubernetes.io/zone";
const claiming = (claimName) => ({ spec: { volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] } });
const inB = { nodeSelectorTerms: [{ matchExpressions: [{ key: zoneKey, operator: "In", values: ["b"] }] }] };
/** The claims `one` and `two` are bound, `zonal` is bound in the zone b, and `new` will be made there. */
const storage = {
  claims: [
    ...["one", "two", "zonal"].map((name) => ({
      metadata: { namespace: "default", name },
      spec: { volumeName: name },
    })),
    { metadata: { namespace: "default", name: "new" }, spec: { storageClassName: "b" } },
  ],
  volumes: [
    ...["one", "two"].map((name) => ({ metadata: { name }, spec: { csi: { driver: "disks" } } })),
    { metadata: { name: "zonal" }, spec: { nodeAffinity: { required: inB } } },
  ],
  storageClasses: [
    { metadata: { name: "b" }, allowedTopologies: [{ matchLabelExpressions: [{ key: zoneKey, values: ["b"] }] }] },
  ],
  csiNodes: ["shop-main-1", "shop-main-2"].map((name) => ({
    metadata: { name },
    spec: { drivers: [{ name: "disks", allocatable: { count: 1 } }] },
  })),
};
const expendable = { spec: { priority: -11 } };

test.each([
  ["from zero for more disk than it has seen", { pending: [pod(0, disk("12Gi"))] }, "1"],
  [
    "not for more disk than its last Node had",
    {
      pending: [pod(0, disk("12Gi"))],
      status: { allocatable: [{ flavor: "medium", millicores: 2000, memoryMiB: 1900, diskMiB: 9000 }] },
    },
    /fits no/,
  ],
  ["for the first pods that want their own kind", { pending: two(10, { spec: { affinity: together } }) }, "1"],
  [
    "not for a pod whose kind fills another machine",
    { running: [[pod(2000)]], pending: [pod(100, { spec: { affinity: together } })] },
    /fits no/,
  ],
  ["not for an expendable pod", { pending: [pod(100, expendable)] }, /fit their pods/],
  [
    "for the pod of highest priority first",
    {
      pool: { autoscale: { max: 1 } },
      starting: 1,
      pending: [pod(1500, { metadata: { name: "low" } }), pod(1400, { spec: { priority: 9 } })],
    },
    /default\/low is pending/,
  ],
  [
    "until it reaches a volume's zone",
    { ...storage, pool: { zones: ["a", "b"] }, pending: [pod(1, claiming("zonal"))] },
    "2",
  ],
  [
    "not outside a volume's zone",
    { ...storage, pool: { zones: ["a"] }, pending: [pod(1, claiming("zonal"))] },
    /fits no/,
  ],
  ["not outside a class's zone", { ...storage, pool: { zones: ["a"] }, pending: [pod(1, claiming("new"))] }, /fits no/],
  [
    "for a volume that its machine cannot attach",
    { ...storage, running: [[pod(1, claiming("one"))]], pending: [pod(1, claiming("two"))] },
    "2",
  ],
  ["from zero", { pending: [pod(100)] }, "1"],
  ["by what the pods need together", { pending: [...two(1000), pod(1000)] }, "2"],
  ["by more where DaemonSets take their share", { pending: two(1000), daemonSets }, "2"],
  ["by a machine each for pods that shun each other", { pending: two(10, { spec: { affinity: apart } }) }, "2"],
  ["by a machine each for one host port", { pending: two(10, { container: { ports: [{ hostPort: 80 }] } }) }, "2"],
  [
    "by what a pod requests as a whole",
    { pending: two(0, { spec: { resources: { requests: { memory: "1500Mi" } } } }) },
    "2",
  ],
  ["up to its maximum", { pending: [...two(1500), ...two(1500), ...two(1500)] }, "5"],
  [
    "for a pod that tolerates it",
    { pool: { taints }, pending: [pod(1, { spec: { tolerations: [{ key: "gpu" }] } })] },
    "1",
  ],
  ["for a pod that wants its next zone", { pool: { zones: ["a"] }, pending: [pod(1, inZone("a"))] }, "1"],
  ["not for a pod of another zone", { pool: { zones: ["a"] }, pending: [pod(1, inZone("b"))] }, /fits no new machine/],
  ["not for a pod that its taint repels", { pool: { taints }, pending: [pod(1)] }, /fits no new machine/],
  ["not for a pod that is too large", { pending: [pod(2100)] }, /fits no new machine/],
  [
    "not for one too large for its last Node",
    { pending: [pod(2000)], status: { allocatable: [{ flavor: "medium", millicores: 2000, memoryMiB: 1900 }] } },
    /fits no/,
  ],
  ["not for a pod whose machine is starting", { pending: [pod(1500)], starting: 1 }, /on their way/],
  [
    "not for a pod that has only just been made",
    { pending: [pod(1, { metadata: { creationTimestamp: timestamp(now) } })] },
    /fit their pods/,
  ],
  ["not for a pod that lacks something other than room", { running: [[pod(1)]], pending: [pod(1)] }, /would have room/],
  [
    "not beyond its maximum",
    { pool: { autoscale: { max: 1 } }, running: [[pod(1500)]], pending: [pod(1500)] },
    /may not grow/,
  ],
])("a pool grows %s", (_, settings, outcome) => {
  expect(gist(settings)).toMatch(typeof outcome === "string" ? new RegExp(`^${outcome}$`) : outcome);
});

const spareFor = 601_000;
const budgets = [
  { metadata: { name: "web", namespace: "default" }, spec: { selector: {} }, status: { disruptionsAllowed: 0 } },
];
const unsafe = { metadata: { annotations: { "sendan.dev/safe-to-evict": "false" } } };
const pair = (settings) => ({ running: two(1, settings).map((one) => [one]), spareFor });
const scratch = (emptyDir, annotations = {}) => ({
  metadata: { annotations },
  spec: { volumes: [{ name: "tmp", emptyDir }] },
});
const upstream = "cluster-autoscaler.kubernetes.io";
const allowing = (name) => ({
  ...budgets[0],
  metadata: { name, namespace: "default" },
  status: { disruptionsAllowed: 1 },
});

test.each([
  ["not at the cost of an emptyDir", pair(scratch({})), /keeps data on the machine, in the volume tmp/],
  ["past an emptyDir in memory", pair(scratch({ medium: "Memory" })), /^1 without/],
  [
    "past one that may be lost",
    pair(scratch({}, { [`${upstream}/safe-to-evict-local-volumes`]: "a,tmp" })),
    /^1 without/,
  ],
  [
    "past one of a pod that is safe to evict",
    pair(scratch({}, { [`${upstream}/safe-to-evict`]: "true" })),
    /^1 without/,
  ],
  [
    "not past an unknown controller",
    pair({ metadata: { ownerReferences: [{ kind: "Workflow", controller: true }] } }),
    /belongs to a Workflow/,
  ],
  ["not past a system pod with no budget", pair({ metadata: { namespace: "kube-system" } }), /is in kube-system/],
  ["not into a drain that cannot end", { ...pair(), budgets: [allowing("a"), allowing("b")] }, /Budgets a and b/],
  [
    "not by a Node that is marked to stay",
    {
      running: [[]],
      spareFor,
      adjust: ([node]) =>
        Object.assign(node.metadata, { annotations: { [`${upstream}/scale-down-disabled`]: "true" } }),
    },
    /shop-main-1 stays: its Node is annotated/,
  ],
  [
    "with no room for expendable pods",
    { running: [[pod(1500, expendable)], [pod(1500)]], spareFor },
    /^1 without shop-main-1$/,
  ],
  [
    "not past a machine's limit on volumes",
    { ...storage, running: [[pod(1, claiming("one"))], [pod(1, claiming("two"))]], spareFor },
    /fit their pods/,
  ],
  [
    "by the machine outside a volume's zone",
    {
      ...{ ...storage, running: [[pod(1, claiming("zonal"))], [pod(900)]], spareFor },
      adjust: ([node]) => Object.assign(node.metadata.labels, { [zoneKey]: "b" }),
    },
    /^1 without shop-main-2$/,
  ],
  ["by its emptiest machine", { running: [[pod(100)], [pod(900)]], spareFor }, /^1 without shop-main-1$/],
  ["to zero", { running: [[]], spareFor }, /^0 without shop-main-1$/],
  [
    "by another, if a pod must stay",
    { running: [[pod(100, unsafe)], [pod(900)]], spareFor },
    /^1 without shop-main-2$/,
  ],
  ["not at once", { running: [[pod(100)], [pod(900)]], spareFor: 60_000 }, /shop-main-1 is spare/],
  ["not if the pods fit nowhere else", { running: [[pod(1100)], [pod(1100)]], spareFor }, /fit their pods/],
  [
    "not if they shun each other",
    { running: two(1, { spec: { affinity: apart } }).map((one) => [one]), spareFor },
    /fit their/,
  ],
  ["not against a budget", { running: [[pod(1)], [pod(1)]], budgets, spareFor }, /held by the PodDisruptionBudget web/],
  [
    "not at the cost of bare pods",
    { running: two(1, { metadata: { ownerReferences: [] } }).map((one) => [one]), spareFor },
    /no controller/,
  ],
  [
    "not by the machine that a stuck pod would be given",
    { running: [[]], pending: [pod(1)], spareFor },
    /would have room/,
  ],
  ["not below its minimum", { pool: { autoscale: { min: 1, max: 3 } }, running: [[]], spareFor }, /fit their pods/],
])("a pool shrinks %s", (_, settings, outcome) => {
  expect(gist(settings)).toMatch(outcome);
});

test("with any steady pods, a pool comes to rest within its bounds, and never grows after it has shrunk", () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 2300 }), { maxLength: 12 });
  const used = (list) =>
    list.reduce((sum, one) => sum + Number.parseInt(one.spec.containers[0].resources.requests.memory, 10), 0);
  const property = fc.property(sizes, fc.nat(2), fc.nat(6), fc.nat(8), (requests, min, more, first) => {
    const running = Array.from({ length: Math.min(min + first, min + more) }, () => []);
    let pending = requests.map((size) => pod(size));
    let hasShrunk = false;
    for (let round = 0; round < 30; round++) {
      // It spreads pods over the emptiest nodes, as the real scheduler does.
      pending = pending
        .sort((a, b) => used([b]) - used([a]))
        .filter((one) => {
          const [emptiest] = running.toSorted((a, b) => used(a) - used(b));
          return !(emptiest && used([...emptiest, one]) <= 2048 && emptiest.push(one));
        });
      const [step] = decide(world({ running, pending, spareFor, pool: { autoscale: { min, max: min + more } } })).steps;
      if (!step) return void expect([running.length >= min, running.length <= min + more]).toEqual([true, true]);
      if (step.removeFirst) pending.push(...running.splice(Number(step.removeFirst.split("-").at(-1)) - 1, 1).flat());
      else running.push(...Array.from({ length: step.replicas - running.length }, () => []));
      expect(hasShrunk && !step.removeFirst).toBe(false);
      hasShrunk ||= Boolean(step.removeFirst);
    }
    throw new Error("it never came to rest");
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
