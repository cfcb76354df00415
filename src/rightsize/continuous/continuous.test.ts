import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { timestamp } from "../../kube/objects/objects.js";
import { MiB } from "../usage.js";
import { history, toSeries, withSample } from "./history.js";
import { learn } from "./learn.js";
import { readOptIn } from "./opt-in.js";
import { buildRecord, learntIn } from "./record.js";
import { patchFor, planResizes } from "./resize.js";

const start = Date.parse("2030-01-01T00:00:00Z");
const minute = 60_000;

function deployment(resources, annotations = {}) {
  const own = { "sendan.dev/rightsize": "auto", "sendan.dev/rightsize-after": "10m", ...annotations };
  const metadata = { name: "web", namespace: "default", annotations: own };
  return {
    kind: "Deployment",
    metadata,
    spec: { selector: {}, template: { spec: { containers: [{ name: "app", resources }] } } },
  };
}

function podWith(
  resources,
  {
    name = "web-1",
    ready = true,
    actual = resources,
    killedAt = undefined,
    conditions = [],
    resizePolicy = undefined,
  } = {},
) {
  const lastState = killedAt && { terminated: { reason: "OOMKilled", finishedAt: timestamp(killedAt) } };
  const status = { name: "app", resources: actual, lastState, state: { running: { startedAt: timestamp(0) } } };
  return {
    metadata: { name, uid: name },
    spec: { containers: [{ name: "app", resources, resizePolicy }] },
    status: {
      phase: "Running",
      containerStatuses: [status],
      conditions: [{ type: "Ready", status: ready ? "True" : "False" }, ...conditions],
    },
  };
}

/** Each round goes through the stored record, as after a restart. */
function watch(
  workload,
  minutes: number,
  {
    useMiB = 100,
    millicores = 20,
    from = start,
    learnt = [],
    pods = [podWith({})],
    policies = [],
    earlierPods = undefined,
  } = {},
) {
  let advice;
  for (let now = from; now <= from + minutes * minute; now += 15_000) {
    const currentUse = () => ({ memory: useMiB * MiB, cpu: millicores });
    const result = learn(
      {
        now,
        workload,
        optIn: readOptIn(workload),
        pods,
        earlierPods,
        currentUse,
        policies,
        canLowerMemoryLimits: true,
      },
      learnt,
    );
    earlierPods = undefined;
    [advice, learnt] = [result.advice, learntIn(buildRecord(workload, result.advice, result.learnt))];
  }
  return { learnt, size: learnt[0].size, firm: advice.firm, memory: advice.containers[0].memory };
}

const inflated = { requests: { memory: "1Gi", cpu: "22m" } };
const guaranteed = { requests: { memory: "1Gi", cpu: "1" }, limits: { memory: "1Gi", cpu: "1" } };

describe("a workload", () => {
  test("keeps its size until it has been watched for long enough, and then holds the new one", () => {
    expect(watch(deployment(inflated), 9)).toMatchObject({ firm: false, size: undefined, memory: { action: "lower" } });
    expect(watch(deployment(inflated), 12)).toMatchObject({
      size: { requests: { memory: "110Mi" } },
      memory: { action: "keep" },
    });
  });

  test("in recommend mode is only advised, by the strategy that it names", () => {
    const annotations = { "sendan.dev/rightsize": "recommend", "sendan.dev/rightsize-strategy": "median" };
    expect(watch(deployment(inflated, annotations), 12)).toMatchObject({
      size: undefined,
      memory: { recommended: 100 * MiB },
    });
  });

  test("is judged from its template again when its owner changes that", () => {
    const { learnt } = watch(deployment(inflated), 12);
    const changed = deployment({ requests: { memory: "112Mi", cpu: "22m" } });
    expect(watch(changed, 0, { learnt, from: start + 12 * minute }).size).toBeUndefined();
  });

  test("keeps a request that its owner has raised, until it has been watched for as long again", () => {
    const raised = deployment({ requests: { memory: "2Gi", cpu: "22m" } });
    const soon = watch(raised, 9, { learnt: watch(deployment(inflated), 30).learnt, from: start + 30 * minute });
    expect(soon).toMatchObject({
      size: undefined,
      memory: { reason: expect.stringContaining("template has changed") },
    });
    expect(watch(raised, 2, { learnt: soon.learnt, from: start + 39 * minute }).size.requests.memory).toBe("110Mi");
  });

  test("leaves a pod that a person has raised in place, for as long as it watches", () => {
    const workload = deployment(inflated);
    const { learnt, size } = watch(workload, 12);
    const [raised, fresh] = [podWith(inflated), podWith(inflated, { name: "web-2" })];
    const earlierPods = new Map([["web-1", podWith({ requests: { ...inflated.requests, ...size.requests } })]]);
    const soon = watch(workload, 9, { learnt, from: start + 12 * minute, pods: [raised, fresh], earlierPods });
    const later = watch(workload, 2, { learnt: soon.learnt, from: start + 21 * minute, pods: [raised] });
    const lowering = { spec: { containers: [{ resources: { requests: { memory: "110Mi" } } }] } };
    expect([patchFor(raised, soon.learnt), patchFor(fresh, soon.learnt), patchFor(raised, later.learnt)]).toMatchObject(
      [undefined, lowering, lowering],
    );
  });

  test("keeps its class of service, and says how it could shrink all the same", () => {
    expect(watch(deployment(guaranteed), 12).memory.reason).toContain("Set sendan.dev/rightsize-limits to scale");
    const { size } = watch(deployment(guaranteed, { "sendan.dev/rightsize-limits": "scale" }), 12);
    expect(size.limits).toEqual(size.requests);
    expect(size.requests.memory).toBe("110Mi");
  });

  test("is held by the guards of the command", () => {
    const range = {
      kind: "LimitRange",
      metadata: { name: "floor", namespace: "default" },
      spec: { limits: [{ min: { memory: "256Mi" } }] },
    };
    expect(watch(deployment(inflated), 12, { policies: [range] }).size.requests.memory).toBe("256Mi");
  });

  test("is raised at once for each OOM kill, three times at most, and is not lowered again", () => {
    const workload = deployment({ requests: { memory: "100Mi" }, limits: { memory: "100Mi" } });
    let [learnt, resources] = [[], workload.spec.template.spec.containers[0].resources];
    const limits = [0, 1, 2, 3].map((round) => {
      const from = start + round * 2 * minute;
      const result = watch(workload, 1, { learnt, from, useMiB: 50, pods: [podWith(resources, { killedAt: from })] });
      [learnt, resources] = [result.learnt, result.size];
      return resources.limits.memory;
    });
    expect(limits).toEqual(["150Mi", "225Mi", "338Mi", "338Mi"]);
    expect(watch(workload, 15, { learnt, from: start + 8 * minute, useMiB: 50 }).size.requests.memory).toBe("338Mi");
  });

  test.each([
    [190, "is raised", "300Mi"],
    [50, "is not lowered", undefined],
  ])("that uses %dMi of 200Mi, has a liveness probe and ends with a plain 137 %s", (useMiB, _, request) => {
    const resources = { requests: { memory: "200Mi" }, limits: { memory: "200Mi" } };
    const pod = podWith(resources);
    pod.spec.containers[0].livenessProbe = {};
    pod.status.containerStatuses[0].lastState = {
      terminated: { reason: "Error", exitCode: 137, finishedAt: timestamp(start) },
    };
    const { size, firm } = watch(deployment(resources), 12, { useMiB, pods: [pod] });
    expect([firm, size?.requests.memory]).toEqual([true, request]);
  });

  test("keeps limits that hold what its start needed, and all its CPU until it has seen one", () => {
    const resources = { requests: { memory: "1Gi", cpu: "1" }, limits: { memory: "1Gi", cpu: "2" } };
    const workload = deployment(resources, { "sendan.dev/rightsize-limits": "scale" });
    expect(watch(workload, 12).size.limits).toEqual({ memory: "110Mi" });

    const starting = podWith(resources);
    starting.status.containerStatuses[0].state.running.startedAt = timestamp(start);
    const { learnt } = watch(workload, 1, { pods: [starting], useMiB: 400, millicores: 800 });
    expect(watch(workload, 12, { learnt, from: start + 2 * minute }).size).toEqual({
      requests: { memory: "110Mi", cpu: "25m" },
      limits: { memory: "440Mi", cpu: "880m" },
    });
  });

  test.each([
    ["NotRequired", "114Mi"],
    ["RestartContainer", "110Mi"],
  ])("whose resize policy is %s has %s after a small rise", (restartPolicy, request) => {
    const workload = deployment(inflated);
    workload.spec.template.spec.containers[0].resizePolicy = [{ resourceName: "memory", restartPolicy }];
    const { learnt } = watch(workload, 12);
    expect(watch(workload, 3, { learnt, from: start + 12 * minute, useMiB: 103 }).size.requests.memory).toBe(request);
  });

  test("leaves to a VPA the requests that it has set in the pods", () => {
    const pod = podWith({});
    pod.metadata.annotations = { vpaUpdates: "Pod resources updated by web: container 0: memory request" };
    const { size, memory } = watch(deployment(inflated), 12, { pods: [pod] });
    expect([size, memory.reason]).toEqual([undefined, expect.stringContaining("VerticalPodAutoscaler web")]);
  });

  test.each([
    ["sendan.dev/rightsize", "yes", "Choose from: recommend, auto"],
    ["sendan.dev/rightsize-strategy", "best", "Choose from: safe"],
    ["sendan.dev/rightsize-after", "1y", "not a duration"],
    ["sendan.dev/rightsize-after", "9d", "from 30s to 7d"],
  ])("with %s=%s is refused", (key, value, cause) => {
    expect(() => readOptIn(deployment({}, { [key]: value }))).toThrow(cause);
  });
});

const [old, size] = [{ requests: { memory: "1Gi" } }, { requests: { memory: "128Mi" } }];
const noRoom = [{ type: "PodResizePending", status: "True", message: "no room" }];

test.each([
  ["one of those that serve", [podWith(old), podWith(old)], [0]],
  ["the next, once the first has its size", [podWith(size), podWith(old)], [1]],
  ["none while the first is being resized", [podWith(size, { actual: old }), podWith(old)], []],
  ["none while the first is not Ready", [podWith(size, { ready: false }), podWith(old)], []],
  ["the next, if the first has no room", [podWith(size, { actual: old, conditions: noRoom }), podWith(old)], [1]],
  [
    "all that do not serve",
    [podWith(size, { actual: old }), podWith(old, { ready: false }), podWith(old, { ready: false })],
    [1, 2],
  ],
])("resizes %s", (_, pods, due) => {
  expect(planResizes(pods, [{ name: "app", size }], 2).due.map((pod) => pods.indexOf(pod))).toEqual(due);
});

const restarting = (resources, more = {}, resourceName = "memory") =>
  podWith(resources, { resizePolicy: [{ resourceName, restartPolicy: "RestartContainer" }], ...more });
const pending = { ...restarting(size), status: { phase: "Pending" } };

test.each([
  ["one of two that serve", [restarting(old), restarting(old)], 2, [0], undefined],
  ["only the one that is down", [restarting(old), restarting(old, { ready: false })], 2, [1], "until all are Ready"],
  ["none while another is Pending", [restarting(old), pending], 2, [], "until all are Ready"],
  ["none while another is missing", [restarting(old), restarting(old)], 3, [], "until all are Ready"],
  ["no pod that is alone", [restarting(old)], 1, [], "its only pod"],
  ["one that restarts only for another resource", [restarting(old, {}, "cpu")], 2, [0], undefined],
])("where a resize restarts, resizes %s", (_, pods, replicas, due, cause) => {
  expect(planResizes(pods, [{ name: "app", size }], replicas)).toEqual({
    due: due.map((index) => pods[index]),
    heldBecause: cause && expect.stringContaining(cause),
  });
});

test("restarts an only pod to raise the limit at which it was killed", () => {
  const pod = restarting({ limits: { memory: "100Mi" } });
  const learnt = [{ name: "app", size: { limits: { memory: "150Mi" } }, kill: { at: start, raises: 1 } }];
  expect(planResizes([pod], learnt, 1).due).toEqual([pod]);
});

test("a history stays within its bounds, and keeps the peak of the last week", () => {
  const gaps = fc.oneof(fc.integer({ min: 0, max: 60 * minute }), fc.integer({ min: 0, max: 30 * 1440 * minute }));
  const samples = fc.array(fc.tuple(gaps, fc.integer({ min: 1, max: 4096 })), { minLength: 1, maxLength: 60 });
  const property = fc.property(samples, (list) => {
    let [at, kept] = [start, undefined];
    const taken = list.map(([gap, mebibytes]) => {
      at += gap;
      kept = history.parse(withSample("memory", kept, at, mebibytes * MiB));
      return { at, bytes: mebibytes * MiB };
    });
    const peakOf = (some) => Math.max(...some.map(({ bytes }) => bytes));
    const peak = Math.max(...toSeries("memory", kept).values);
    expect(peak).toBeGreaterThanOrEqual(peakOf(taken.filter((one) => at - one.at < 7 * 1440 * minute)));
    expect(peak).toBeLessThanOrEqual(peakOf(taken.filter((one) => at - one.at < 9 * 1440 * minute)));
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
