import { expect, test } from "vitest";
import { findTroubles } from "./troubles.js";

const now = Date.parse("2026-03-01T12:00:00Z");
const metadata = { namespace: "shop", name: "web", creationTimestamp: "2026-03-01T11:00:00Z" };
const explained = (some) =>
  findTroubles({ pods: [], budgets: [], ingresses: [], services: [], slices: [], ...some }, now).map(
    ({ about, explanation }) => `${about} ${explanation}`,
  );

const unscheduled = (message) => ({
  metadata,
  status: { phase: "Pending", conditions: [{ type: "PodScheduled", status: "False", message }] },
});
const stuck = (reason, message?) => ({
  metadata,
  status: { phase: "Pending", containerStatuses: [{ image: "wbe:1", state: { waiting: { reason, message } } }] },
});
const ended = (reason, finishedAt, limits?) => ({
  metadata,
  spec: { containers: [{ name: "app", resources: { limits } }] },
  status: { phase: "Running", containerStatuses: [{ name: "app", lastState: { terminated: { reason, finishedAt } } }] },
});
const budget = (currentHealthy, desiredHealthy, expectedPods) => ({
  metadata,
  status: {
    currentHealthy,
    desiredHealthy,
    expectedPods,
    disruptionsAllowed: Math.max(currentHealthy - desiredHealthy, 0),
  },
});
const backend = { service: { name: "web" } };
const ingresses = [{ metadata, spec: { defaultBackend: backend, rules: [{ http: { paths: [{ backend }] } }] } }];
const behind = (endpoints, spec = {}) => ({
  ingresses,
  services: [{ metadata, spec }],
  slices: [{ metadata: { ...metadata, labels: { "kubernetes.io/service-name": "web" } }, endpoints }],
});

test.each([
  [
    { pods: [unscheduled("1 Insufficient memory, 2 node(s) had untolerated taint")] },
    "Pod shop/web is pending: no worker has the memory",
  ],
  [{ pods: [unscheduled("2 node(s) had untolerated taint {sendan.dev/role: ingress}")] }, "no worker whose taints"],
  [{ pods: [unscheduled("pod has unbound immediate PersistentVolumeClaims")] }, "its volume is not there yet"],
  [{ pods: [unscheduled("something new")] }, "is pending: something new"],
  [{ pods: [stuck("ImagePullBackOff")] }, "its image wbe:1 cannot be pulled"],
  [{ pods: [stuck("CreateContainerConfigError", 'secret "db" not found')] }, 'secret "db" not found'],
  [
    { pods: [ended("OOMKilled", "2026-03-01T11:59:00Z", { memory: "64Mi" })] },
    "had app killed for using more memory than its limit, 64Mi",
  ],
  [{ pods: [ended("OOMKilled", "2026-03-01T11:59:00Z")] }, "its node ran out of memory"],
  [{ budgets: [budget(1, 1, 1)] }, "it needs 1 pods, and there are 1"],
  [{ budgets: [budget(2, 2, 3)] }, "2 of 3 are"],
  [{ ingresses }, "Ingress shop/web has nowhere to send requests: there is no Service web"],
  [behind(null), "selects no running pod"],
  [behind([{ conditions: { ready: false } }]), "no pod of the Service web is ready"],
])("explains a trouble once: %#", (workloads, words) => {
  expect(explained(workloads)).toEqual([expect.stringContaining(words)]);
});

test.each([
  [
    "a pod that has just been made",
    { pods: [{ ...unscheduled("x"), metadata: { ...metadata, creationTimestamp: "2026-03-01T11:59:55Z" } }] },
  ],
  ["a container that is being made", { pods: [stuck("ContainerCreating")] }],
  ["an OOM kill of last week", { pods: [ended("OOMKilled", "2026-02-22T12:00:00Z")] }],
  ["a container that ended by itself", { pods: [ended("Completed", "2026-03-01T11:59:00Z")] }],
  [
    "a budget with room, with no pods, or that needs none",
    { budgets: [budget(3, 2, 3), budget(0, 1, 0), budget(0, 0, 1)] },
  ],
  ["an Ingress with a ready pod", behind([{ conditions: { ready: false } }, { conditions: { ready: true } }])],
  ["an Ingress to an outside name", behind(null, { type: "ExternalName" })],
])("%s is no trouble", (_, workloads) => {
  expect(explained(workloads)).toEqual([]);
});
