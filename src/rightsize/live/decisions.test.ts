import { expect, test } from "vitest";
import { deployment } from "../../../test/support/rightsize.js";
import { advise, MiB, workloadsOf } from "../index.js";
import { patchFor } from "./amounts.js";
import { Kills, whyNotRaise } from "./kills.js";
import { belongsTo, deathsIn, delayOf } from "./pods.js";
import { portOf } from "./target.js";
import { faultOf } from "./trial.js";
import { holdUpIn } from "./watch.js";

test.each([
  ["Deployment", "ReplicaSet", "web-7d9f8b6c54", true],
  ["Deployment", "ReplicaSet", "web-admin-7d9f8b6c54", false],
  ["Deployment", "StatefulSet", "web", false],
  ["StatefulSet", "StatefulSet", "web", true],
  ["StatefulSet", "ReplicaSet", "web-7d9f8b6c54", false],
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
  expect(delayOf(pod)).toEqual({ cause, stuck });
});

test("sees one death as the same before and after the restart", () => {
  const terminated = { reason: "OOMKilled", exitCode: 137, containerID: "1" };
  const [before] = deathsIn(withContainer({ state: { terminated } }));
  const [after] = deathsIn(withContainer({ state: { running: {} }, lastState: { terminated } }));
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
  const sighting = { workload: workloadsOf([object])[0], object, pods };
  expect(holdUpIn(sighting, ({ metadata }) => metadata.name === "old")?.cause).toBe(cause);
});

/** Kills the container at each limit that it is given. */
function raisesOf(resources, limits) {
  const objects = [deployment(resources)];
  const [workload] = workloadsOf(objects);
  const kills = new Kills();
  for (const tried = [100]; ; ) {
    const casualty = { workload, container: "app", allowed: tried.at(-1) * MiB, limited: true };
    kills.addRound([casualty, casualty]);
    const { recommendations } = advise({ usage: kills.joinedTo([]), objects }, { limits });
    const end = whyNotRaise(casualty, recommendations);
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

test.each([
  [{}, undefined],
  [{ success: 0.99 }, undefined],
  [{ success: 0.98 }, "2 of 100 requests failed (503), and --max-errors allows 1%"],
  [{ missed_rate: true }, "the load missed its rate: 7.00 of 10.00 requests a second"],
  [{ requests: 0, success: 0 }, "no request was answered"],
])("judges whether a load of %j can be sized from", (report, fault) => {
  const good = { requests: 100, success: 1, errors: ["503"], asked_rate: 10, achieved_rate: 7 };
  expect(faultOf({ ...good, ...report }, 0.01)).toBe(fault);
});

test("patches a container by its name, and keeps its other resources", () => {
  const object = deployment("{}", {
    others: [{ name: "gpu", resources: { requests: { cpu: "1" }, limits: { "a.example/gpu": "1" } } }],
  });
  const setting = { container: "gpu", field: "requests" };
  expect(
    patchFor(object, [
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
  expect(["admin", "81"].map((port) => portOf(service, { service: "web", port }).port)).toEqual([82, 81]);
  expect(() => portOf(service, { service: "web" })).toThrow("--service web:api or --service web:admin");
});
