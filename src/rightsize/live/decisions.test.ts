import { expect, test } from "vitest";
import { deployment } from "../../../test/support/rightsize.js";
import { advise, findWorkloads, MiB } from "../index.js";
import { resourcesPatch, whyNotInPlace } from "./amounts.js";
import { Kills, whyNotRaise } from "./kills.js";
import { findBlocker } from "./observer.js";
import { belongsTo, terminationsIn, whyNotReady } from "./pods.js";
import { choosePort } from "./target.js";
import { slowdown, whyInvalid } from "./validity.js";

test.each([
  ["Deployment", "ReplicaSet", "web-7d9f8b6c54", true],
  ["Deployment", "ReplicaSet", "web-admin-7d9f8b6c54", false],
  ["Deployment", "StatefulSet", "web", false],
  ["StatefulSet", "StatefulSet", "web", true],
  ["StatefulSet", "ReplicaSet", "web-7d9f8b6c54", false],
  ["Rollout", "ReplicaSet", "web-7d9f8b6c54", true],
  ["Job", "Job", "web", true],
  ["Job", "ReplicaSet", "web-7d9f8b6c54", false],
  ["CronJob", "Job", "web-29012345", true],
  ["CronJob", "Job", "web-admin-29012345", false],
  ["CronJob", "Job", "web-migrate", false],
  ["CronJob", "ReplicaSet", "web-7d9f8b6c54", false],
])("tells whether the %s web owns a pod of the %s %s", (kind, ownerKind, name, expected) => {
  const pod = { metadata: { ownerReferences: [{ kind: ownerKind, name, controller: true }] } };
  expect(belongsTo(pod, { kind, name: "web" })).toBe(expected);
});

const withStatus = (status) => ({ metadata: { name: "web-1" }, status });
const withContainer = (status) => withStatus({ containerStatuses: [{ name: "app", restartCount: 0, ...status }] });
const crashed = { state: { waiting: {} }, lastState: { terminated: { exitCode: 3 } } };

test.each([
  [
    withContainer({ state: { waiting: { reason: "ImagePullBackOff", message: "no such image" } } }),
    "app: ImagePullBackOff: no such image",
    true,
  ],
  [withContainer({ state: { waiting: { reason: "ContainerCreating" } } }), "app: ContainerCreating", false],
  [withContainer(crashed), "app keeps exiting, with status 3", false],
  [withContainer({ ...crashed, restartCount: 4 }), "app keeps exiting, with status 3", true],
  [withContainer({ state: { running: {} } }), "app is running, but is not ready", false],
  [
    withStatus({ conditions: [{ type: "PodScheduled", status: "False", message: "full" }] }),
    "no node takes it: full",
    false,
  ],
  [withStatus({ phase: "Failed", reason: "OutOfmemory" }), "it has ended (OutOfmemory)", true],
])("says why a pod is not ready (%#)", (pod, cause, stuck) => {
  expect(whyNotReady(pod)).toMatchObject({ cause, stuck });
});

test("sees one death as the same before and after the restart", () => {
  const terminated = { reason: "OOMKilled", exitCode: 137, containerID: "1" };
  const [before] = terminationsIn(withContainer({ state: { terminated } }));
  const [after] = terminationsIn(withContainer({ state: { running: {} }, lastState: { terminated } }));
  expect([before.oom, before.past, after]).toEqual([true, false, { ...before, past: true }]);
});

const ready = (name) => ({ metadata: { name }, status: { conditions: [{ type: "Ready", status: "True" }] } });

test.each([
  [[ready("new"), ready("newer")], undefined],
  [[ready("new")], "it has 1 of 2 pods"],
  [[ready("new"), ready("old")], "it has 1 of 2 pods"],
  [[ready("new"), ready("newer"), ready("old")], "its old pods are still there"],
])("waits until a rollout is whole (%#)", (pods, cause) => {
  const object = deployment("{}", { replicas: 2 });
  const state = { workload: findWorkloads([object])[0], object, pods };
  expect(findBlocker(state, ({ metadata }) => metadata.name === "old")?.cause).toBe(cause);
});

/** Kills the container at each limit that it is given. */
function raisesOf(resources, limits) {
  const objects = [deployment(resources)];
  const [workload] = findWorkloads(objects);
  const kills = new Kills();
  for (const tried = [100]; ; ) {
    const crash = { workload, container: "app", allowed: tried.at(-1) * MiB, limited: true };
    kills.addRound([crash, crash]);
    const { recommendations } = advise({ usage: kills.joinedTo([]), objects }, { limits });
    const end = whyNotRaise(crash, recommendations);
    if (end) return { tried, end };
    tried.push(recommendations[0].memory.limit.recommended / MiB);
  }
}

test.each([
  ["{requests: {memory: 50Mi}, limits: {memory: 100Mi}}", "scale", [100, 150, 225, 338], "after 3 raises"],
  ["{requests: {memory: 50Mi}, limits: {memory: 100Mi}}", "keep", [100], "Pass --limits scale"],
  ["{requests: {memory: 100Mi}, limits: {memory: 100Mi}}", "keep", [100], "Pass --limits scale"],
])("bounds the rounds for %s with --limits %s", (resources, limits, tried, end) => {
  expect(raisesOf(resources, limits)).toEqual({ tried, end: expect.stringContaining(end) });
});

const tolerances = { maxErrors: 0.01, maxLatencyMs: 3000, allowRedirects: false };
const good = { requests: 100, success: 1, redirects: 0, latencies: { "50th": 20e6, "90th": 3e9 } };

test.each([
  [{}, undefined],
  [{ success: 0.99 }, undefined],
  [{ success: 0.98, errors: ["503"] }, "2 of 100 requests failed (503), and --max-errors allows 1%"],
  [{ missed_rate: true, asked_rate: 10, achieved_rate: 7 }, "the load missed its rate: 7.00 of 10.00 requests"],
  [{ requests: 0, success: 0 }, "no request was answered"],
  [{ latencies: { "90th": 13e9 } }, "one request in ten took 13.00s or more, and --max-latency allows 3.00s"],
  [{ redirects: 50 }, undefined],
  [{ redirects: 51, first_redirect: "/login" }, "51 of 100 requests were only redirected, the first to /login"],
  [{ redirects: 100 }, undefined, { allowRedirects: true }],
])("judges whether a load of %j can be sized from", (report, fault, allowed = {}) => {
  expect(whyInvalid({ ...good, ...report }, { ...tolerances, ...allowed })).toEqual(
    fault && expect.stringContaining(fault),
  );
});

test("does not verify new requests under which answers are far slower", () => {
  expect([200e6, 900e6].map((median) => slowdown(good, { ...good, latencies: { "50th": median } }))).toEqual([
    undefined,
    "the median request took 900ms, where it had taken 20.0ms",
  ]);
});

test.each([
  ["requests", "memory", {}, true, undefined],
  ["requests", "cpu", {}, false, undefined],
  ["requests", "cpu", {}, true, "cannot be taken away"],
  ["limits", "memory", {}, true, "cannot always be lowered"],
  [
    "requests",
    "memory",
    { resizePolicy: [{ resourceName: "memory", restartPolicy: "RestartContainer" }] },
    false,
    "restarts app",
  ],
])("knows whether %s.%s may change in place (%#)", (field, resource, more, mustReverse, cause) => {
  const resources = { requests: { memory: "1Mi" }, limits: { memory: "1Mi" } };
  const pod = { spec: { containers: [{ name: "app", resources, ...more }] } };
  const why = whyNotInPlace([pod], [{ container: "app", field, resource, value: "2Mi" }], mustReverse);
  expect(why).toEqual(cause && expect.stringContaining(cause));
});

test("patches a container by its name, and keeps its other resources", () => {
  const object = deployment("{}", {
    others: [{ name: "gpu", resources: { requests: { cpu: "1" }, limits: { "a.example/gpu": "1" } } }],
  });
  const setting = { container: "gpu", field: "requests" };
  expect(
    resourcesPatch(object, [
      { ...setting, resource: "memory", value: "5Mi" },
      { ...setting, resource: "cpu" },
    ]),
  ).toEqual([
    { op: "test", path: "/spec/template/spec/containers/1/name", value: "gpu" },
    {
      op: "add",
      path: "/spec/template/spec/containers/1/resources",
      value: { requests: { memory: "5Mi" }, limits: { "a.example/gpu": "1" } },
    },
  ]);
});

test("picks a Service's port by name or number, and does not guess", () => {
  const service = {
    spec: {
      selector: { app: "web" },
      ports: [
        { name: "api", port: 81 },
        { name: "admin", port: 82 },
      ],
    },
  };
  expect(["admin", "81"].map((port) => choosePort(service, { service: "web", port }).port)).toEqual([82, 81]);
  expect(() => choosePort(service, { service: "web" })).toThrow("--service web:api or --service web:admin");
});
