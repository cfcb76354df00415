import { expect, test } from "vitest";
import { clusterWith, gist, now, readyNode, seenMachine } from "../../../test/support/decisions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { drain, refusalCondition } from "./drain.js";

const ago = (minutes: number) => timestamp(now - minutes * 60_000);
const web = { namespace: "default", name: "web", stays: false, staysToTheEnd: false, terminating: false };
const job = { ...web, name: "migrate", mustFinish: "would lose its Job's work" };
const late = (minutes: number, more = {}) => ({ ...web, name: "pinned", cameLateAt: ago(minutes), ...more });
const node = { ...readyNode, cordoned: true };
const pool = { strategy: { waitForPods: "1h" } };
const waited = (minutes: number, more = {}) => ({ status: { waitingSince: ago(minutes), ...more } });
const unhealthy = (minutes: number) => ({
  ...waited(10, { health: "unhealthy", healthSince: ago(minutes) }),
  node: { ...node, ready: false, silent: true, fault: "silent" },
});
const asleep = { pool: { ...pool, asleep: true } };

function next(seen) {
  const decision = drain(seenMachine("worker", { node, pool, ...seen }));
  return [gist(decision), ...(decision?.steps[0]?.pods ?? []).map(({ name }) => name)].join(" ");
}

test.each([
  ["starts to wait for a Job", { pods: [web, job] }, "record-waiting"],
  ["evicts the other pods meanwhile", { pods: [web, job], ...waited(0) }, "evict web"],
  ["waits for the Job up to the limit", { pods: [job], ...waited(59) }, "WaitingForPods"],
  ["evicts it after that", { pods: [job], ...waited(60) }, "evict migrate"],
  [
    "has the pool's own limit",
    { pods: [job], ...waited(60), pool: { strategy: { waitForPods: "1d" } } },
    "WaitingForPods",
  ],
  ["waits through a moment's fault", { pods: [job], ...unhealthy(1) }, "WaitingForPods"],
  ["does not wait on a machine that has failed", { pods: [job], ...unhealthy(2) }, "evict migrate"],
  ["asks no budget once Kubernetes would not", { pods: [web], ...unhealthy(6) }, "stop-pods web"],
  [
    "does not wait after a restore",
    { pods: [job], cluster: clusterWith({}, { restore: { id: "1" } }) },
    "evict migrate",
  ],
  ["waits before a scheduled sleep", { pods: [job], ...asleep, ...waited(1) }, "WaitingForPods"],
  [
    "does not wait when a person asks for sleep",
    { pods: [job], ...asleep, cluster: clusterWith({ hibernation: { requested: true } }) },
    "stop-pods migrate",
  ],
  ["waits for a Job that came after the cordon", { pods: [late(1, job)], ...waited(1) }, "WaitingForPods"],
  ["leaves any other such pod for last", { pods: [web, late(1)] }, "evict web"],
  ["then begins a round for it", { pods: [late(1)] }, "record-last-round"],
  ["evicts it in that round", { pods: [late(1)], status: { evictsUpTo: ago(1) } }, "evict pinned"],
  ["lets it end", { pods: [late(1, { terminating: true })], status: { evictsUpTo: ago(1) } }, "Draining"],
  ["stops its successor with the daemons", { pods: [late(0)], status: { evictsUpTo: ago(1) } }, "stop-daemons"],
])("a drain %s", (_, seen, expected) => {
  expect(next(seen)).toBe(expected);
});

test("a drain names the pods that it waits for, and until when", () => {
  const { condition } = drain(seenMachine("worker", { node, pool, pods: [job], ...waited(20) }));
  expect(condition.message).toContain(`until ${ago(-40)} for default/migrate (it would lose its Job's work) to finish`);
});

test.each([
  [{ budgets: ["a"] }, "waiting", "the pod default/web is held by the PodDisruptionBudget a"],
  [{ webhook: "guard.test" }, "waiting", "the pod default/web is held by the webhook guard.test"],
  [{ budgets: ["a", "b"] }, "stalled", "the pod default/web is under the PodDisruptionBudgets a and b"],
])("an eviction refused by %j is %s", (refusal, state, words) => {
  expect(refusalCondition([{ ...refusal, pod: web }])).toMatchObject({
    state,
    message: expect.stringContaining(words),
  });
});
