import { EventEmitter, once } from "node:events";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { type ApiServer, startApiServer } from "../../../test/support/api-server.js";
import { conditionProblems } from "../../../test/support/conditions.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { stalled, waiting } from "../../domain/reasons/index.js";
import { waitFor, wallClock } from "../../time.js";
import { CachedStore } from "../client/store.js";
import { currentCondition, idle, NotYet, ready, released } from "../objects/conditions.js";
import { Events } from "../objects/kinds.js";
import { isDeleting, namespacedName } from "../objects/objects.js";
import { startController } from "./controller.js";
import { defaultProgressDeadlineMs, ProgressDeadlines } from "./progress-deadline.js";
import { reconcile, rest, take } from "./reconcile.js";

let server: ApiServer;
let store: CachedStore;
const ended = new AbortController();
beforeAll(async () => {
  server = await startApiServer({ crds: true });
  store = new CachedStore(server.client, [Clusters], console.error);
  await store.start(ended.signal);
});
afterAll(() => {
  ended.abort();
  return server?.stop();
});

let tests = 0;

/** An object of the test's own, and passes over it by a reconciler that has only what the test gives it. */
async function setUp() {
  const ref = { name: `test-${++tests}`, namespace: "default" };
  await store.create(Clusters, { metadata: { ...ref, labels: { of: ref.name } }, spec: { version: "1.33.4" } });
  const act = vi.fn(async () => {});
  const base = { kind: Clusters, observe: (object) => object, decide: () => rest(ready("fine")), act };
  const pass = (parts = {}, { now = Date.now, ...runtime } = {}) =>
    reconcile({ ...base, ...parts }, { store, clock: { ...wallClock, now }, ...runtime }, namespacedName(ref));
  const stored = async () => {
    const object = await server.client.get(Clusters, ref);
    if (object) expect(conditionProblems(object)).toEqual([]);
    return object;
  };
  const eventsUntil = (count) =>
    waitFor(`${count} events`, async () => {
      const events = await server.client.list(Events, { labels: { of: ref.name } });
      const lines = events
        .sort((a, b) => a.eventTime.localeCompare(b.eventTime))
        .map((one) => `${one.type} ${one.reason}`);
      return lines.length >= count && lines;
    });
  return { ref, base, act, pass, stored, eventsUntil };
}

test("reports each condition afresh, and moves a transition time only when its condition changes", async () => {
  const { pass, stored } = await setUp();
  const conditions = [waiting("Booting", "a"), stalled("NoRoom", "b"), ready("c", 5000), ready("d")];
  const since = [];
  for (const [second, condition] of conditions.entries()) {
    const againMs = await pass({ decide: () => rest(condition) }, { now: () => (second + 1) * 1000 });
    expect(againMs).toBe(condition.state === "waiting" ? defaultProgressDeadlineMs : condition.againMs);
    const object = await stored();
    expect(currentCondition(object)).toEqual({ ...condition, againMs: undefined });
    since.push(Date.parse(object.status.conditions.find(({ type }) => type === "Ready").lastTransitionTime));
  }
  expect(since).toEqual([1000, 1000, 3000, 3000]);
});

test("a condition does not speak for a newer spec", async () => {
  const { ref, pass, stored } = await setUp();
  await pass();
  await store.patch(Clusters, ref, { spec: { version: "1.34.3" } });
  expect(currentCondition(await stored())).toMatchObject({ state: "waiting", reason: "Pending" });
});

test("writes nothing at rest", async () => {
  const { pass } = await setUp();
  const parts = { finalizer: "sendan.dev/test", status: () => ({ machines: "1/1", version: undefined }) };
  await pass(parts);
  const spies = ["patch", "create", "delete", "record"].map((verb) => vi.spyOn(store, verb));
  onTestFinished(() => void vi.restoreAllMocks());
  await pass(parts, { now: () => Date.now() + 3_600_000 });
  for (const spy of spies) expect(spy).not.toHaveBeenCalled();
  await pass({ ...parts, decide: () => rest(stalled("NoRoom", "full")) });
  for (const spy of [store.patch, store.record]) expect(spy).toHaveBeenCalled();
});

test("two controllers of a kind keep to their own fields", async () => {
  const { pass, stored } = await setUp();
  await pass({ status: () => ({ machines: "1/1", version: "1.33.4" }) });
  const before = await stored();
  expect(currentCondition(before, before.status.database).reason).toBe("Pending");
  await pass({ statusField: "database", decide: () => rest(stalled("Full", "no space")) });
  await pass({ status: () => ({ machines: "2/2", version: undefined }) });
  const object = await stored();
  expect(conditionProblems(object, object.status.database)).toEqual([]);
  expect([currentCondition(object).state, currentCondition(object, object.status.database).state]).toEqual([
    "ready",
    "stalled",
  ]);
  expect([object.status.machines, object.status.version]).toEqual(["2/2", undefined]);
});

test("holds the finalizer before the first step, until the condition is released, and leaves others' alone", async () => {
  const { ref, pass, stored } = await setUp();
  const finalizer = "sendan.dev/test";
  await store.patch(Clusters, ref, { metadata: { finalizers: ["other.test/hold"] } });
  let atFirstStep: Cluster;
  await pass({ finalizer, decide: () => take({ do: "make" }), act: async () => (atFirstStep = await stored()) });
  expect(atFirstStep.metadata.finalizers).toContain(finalizer);

  await store.delete(Clusters, await stored());
  await pass({
    finalizer,
    decide: (object) => rest(isDeleting(object) ? waiting("Deleting", "a server is left") : released),
  });
  expect((await stored()).metadata.finalizers).toContain(finalizer);
  await pass({ finalizer, decide: () => rest(released) });
  await pass({ finalizer });
  expect((await stored()).metadata.finalizers).toEqual(["other.test/hold"]);
});

test("takes no step while paused, but still reports", async () => {
  const { act, pass, stored } = await setUp();
  await pass({ paused: () => "it is paused", decide: () => take({ do: "make" }), status: () => ({ machines: "0/1" }) });
  const object = await stored();
  expect(act).not.toHaveBeenCalled();
  expect(currentCondition(object)).toMatchObject({ reason: "Paused", message: "it is paused; next: make" });
  expect(object.status.machines).toBe("0/1");
});

test("turns steps and new conditions into events, in order and once", async () => {
  const { pass, eventsUntil } = await setUp();
  const steps = [{ do: "leave-load-balancer", say: "left" }, { do: "quiet" }, { do: "cordon", say: "cordoned" }];
  expect(await pass({ decide: () => take(...steps) })).toBe(0);
  for (const message of ["one", "two"]) await pass({ decide: () => rest(stalled("NoRoom", message)) });
  await pass();
  expect(await eventsUntil(4)).toEqual(["Normal LeaveLoadBalancer", "Normal Cordon", "Warning NoRoom", "Normal Ready"]);
});

test("a failed step ends the pass, shows in the conditions, and is not latched", async () => {
  const { act, pass, stored } = await setUp();
  act.mockRejectedValue(new Error("the cloud said 500"));
  await expect(pass({ decide: () => take({ do: "a" }, { do: "b" }) })).rejects.toThrow("500");
  expect(act).toHaveBeenCalledTimes(1);
  expect(currentCondition(await stored())).toMatchObject({ reason: "Retrying", message: "the cloud said 500" });
  await pass();
  expect(currentCondition(await stored()).state).toBe("ready");
});

test("an independent step that fails stops no other, and still shows", async () => {
  const { act, pass, stored } = await setUp();
  act.mockRejectedValueOnce(new Error("the cloud said 500"));
  await expect(pass({ independentSteps: true, decide: () => take({ do: "a" }, { do: "b" }) })).rejects.toThrow("500");
  expect(act.mock.calls.map(([step]) => step.do)).toEqual(["a", "b"]);
  expect(currentCondition(await stored()).reason).toBe("Retrying");
});

test("a controller that has nothing to tell leaves no report", async () => {
  const { pass, stored } = await setUp();
  const observe = () => Promise.reject(new NotYet(stalled("NoProvider", "it is gone")));
  await pass();
  await pass({ statusField: "database", observe });
  expect((await stored()).status.database.conditions[0].reason).toBe("NoProvider");
  await pass({ statusField: "database", observe, settled: () => idle });
  expect((await stored()).status).not.toHaveProperty("database");
});

test("steps that succeed and change nothing turn Stalled, and go on more slowly", async () => {
  const { act, pass, stored } = await setUp();
  const progress = new ProgressDeadlines();
  const at = (minutes) => pass({ decide: () => take({ do: "configure" }) }, { progress, now: () => minutes * 60_000 });
  expect([await at(1), await at(15), (await stored()).status]).toEqual([0, 0, undefined]);
  expect([await at(16), act.mock.calls.length]).toEqual([10_000, 3]);
  expect(currentCondition(await stored())).toMatchObject({ state: "stalled", reason: "Progressing" });
});

test("a step that has to wait is no failure", async () => {
  const { act, pass, stored } = await setUp();
  act.mockResolvedValue(waiting("Draining", "a budget forbids it", 2000));
  expect(await pass({ decide: () => take({ do: "evict" }) })).toBe(2000);
  expect(currentCondition(await stored()).reason).toBe("Draining");
});

test.each(["observe", "act"])("a pass that hangs in %s is stopped at its deadline, and says so", async (part) => {
  const { pass, stored } = await setUp();
  const hang = (...given) => once(new EventEmitter(), "never", { signal: given.at(-1) });
  const parts = { deadlineMs: 100, decide: () => take({ do: "call" }), [part]: hang };
  await expect(pass(parts)).rejects.toThrow("the pass took over 0.1 s");
  expect(currentCondition(await stored()).message).toBe("the pass took over 0.1 s");
});

test("an overdue step that goes on is not retried beside itself, and is the last of its pass", async () => {
  const { ref, base, stored } = await setUp();
  const [begun, ends] = [[], []];
  const parts = {
    deadlineMs: 50,
    decide: ({ metadata }) => (metadata.name === ref.name ? take({ do: "slow" }, { do: "next" }) : rest(released)),
    act: (step) => new Promise((end) => begun.push(step.do) && ends.push(end)),
  };
  const queue = startController({ ...base, ...parts }, { store, clock: wallClock }, { firstRetryMs: 1 });
  onTestFinished(() => void queue.stop());
  await waitFor("the deadline", async () => currentCondition(await stored()).reason === "Retrying");
  queue.add(namespacedName(ref));
  expect(currentCondition(await stored()).message).toBe("the pass took over 0.05 s, and has not stopped yet");
  expect(begun).toEqual(["slow"]);
  ends[0]();
  await waitFor("the retry", () => begun.length > 1);
  expect(begun).toEqual(["slow", "slow"]);
});

test("a process that has lost the lead takes no further step, and writes no status", async () => {
  const { act, pass, stored } = await setUp();
  const term = new AbortController();
  act.mockImplementation(async () => term.abort(new Error("lost the Lease")));
  await expect(pass({ decide: () => take({ do: "a" }, { do: "b" }) }, { signal: term.signal })).rejects.toThrow(
    "Lease",
  );
  await expect(pass({}, { signal: term.signal })).rejects.toThrow("Lease");
  expect([act.mock.calls.length, (await stored()).status]).toEqual([1, undefined]);
});

test("a controller runs for a change of the spec, and not for its own status", async () => {
  const { ref, base, stored } = await setUp();
  const seen = [];
  const observe = (object) => object.metadata.name === ref.name && seen.push(object.metadata.generation);
  const queue = startController({ ...base, observe }, { store, clock: wallClock });
  onTestFinished(() => queue.stop());
  await waitFor("the first pass", async () => (await stored()).status?.observedGeneration === 1);
  await server.client.patch(Clusters, ref, { spec: { paused: true } });
  await waitFor("the second pass", async () => (await stored()).status.observedGeneration === 2);
  await queue.stop();
  expect(seen).toEqual([1, 2]);
});

test("a wait that makes no progress turns Stalled with a Warning, and ends when its cause does", async () => {
  const { pass, stored, eventsUntil } = await setUp();
  const at = (minutes, condition) => pass({ decide: () => rest(condition) }, { now: () => minutes * 60_000 });
  const held = waiting("Draining", "waiting for db-0");
  await at(1, held);
  expect(await at(15, held)).toBe(60_000);
  expect(currentCondition(await stored()).state).toBe("waiting");
  await at(16, held);
  const overdue = await stored();
  expect(currentCondition(overdue)).toEqual({
    state: "stalled",
    reason: "Draining",
    message: "for over 15m: waiting for db-0",
  });
  await at(90, held);
  expect((await stored()).metadata.resourceVersion).toBe(overdue.metadata.resourceVersion);
  await at(91, ready("drained"));
  expect(await eventsUntil(2)).toEqual(["Warning Draining", "Normal Ready"]);
});
