import { setImmediate } from "node:timers/promises";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { VirtualClock } from "../../../test/simulation/clock.js";
import { WorkQueue } from "./queue.js";

beforeEach(() => vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"], now: 0 }));
afterEach(() => vi.useRealTimers());

/** Lets all work that is due start, without moving the clock. */
async function settle() {
  for (let turn = 0; turn < 50; turn++) await setImmediate();
}

async function nextTimer() {
  await vi.advanceTimersToNextTimerAsync();
  await settle();
}

/** A queue whose work ends when the test says so. */
function heldQueue(options = {}) {
  const runs = [];
  const queue = new WorkQueue((key) => new Promise((finish) => runs.push({ key, finish })), options);
  return { queue, runs, keys: () => runs.map(({ key }) => key) };
}

test("works once on a key that was added many times", async () => {
  const { queue, keys } = heldQueue();
  for (const key of "abaab") queue.add(key);
  await settle();
  expect(keys()).toEqual(["a", "b"]);
});

test("works on a key that was added during its work once more, afterwards", async () => {
  const { queue, runs, keys } = heldQueue();
  queue.add("a");
  await settle();
  queue.add("a");
  queue.add("a");
  await nextTimer();
  expect(keys()).toEqual(["a"]);
  runs[0].finish();
  await settle();
  runs[1].finish();
  await settle();
  expect(keys()).toEqual(["a", "a"]);
});

test("starts no more keys than it has workers, in the order that they came", async () => {
  const { queue, runs, keys } = heldQueue({ workers: 2 });
  for (const key of "abcd") queue.add(key);
  await settle();
  expect(keys()).toEqual(["a", "b"]);
  runs[1].finish();
  await settle();
  expect(keys()).toEqual(["a", "b", "c"]);
});

test("keys that hang do not hold up the others", async () => {
  const done = [];
  const work = (key) => (key.startsWith("hung") ? new Promise(() => {}) : Promise.resolve(void done.push(Date.now())));
  const queue = new WorkQueue(work, { workers: 2, slowMs: 500 });
  for (const key of ["hung-1", "hung-2", "a", "b", "c"]) queue.add(key);
  await settle();
  await nextTimer();
  for (const key of ["hung-1", "hung-2", "d"]) queue.add(key);
  await settle();
  expect(done).toEqual([500, 500, 500, 500]);
});

test("doubles the wait after each failure up to a limit, and starts afresh after a success", async () => {
  const outcomes = [false, false, false, false, true, false, true];
  const times = [];
  const onError = vi.fn();
  const work = async () => {
    if (!outcomes[times.push(Date.now()) - 1]) throw new Error("no");
    return 5000;
  };
  new WorkQueue(work, { firstRetryMs: 100, longestRetryMs: 400, onError }).add("a");
  await settle();
  while (times.length < outcomes.length) await nextTimer();
  for (const [index, longest] of [100, 200, 400, 400, 5000, 100].entries()) {
    expect(times[index + 1] - times[index]).toBeGreaterThanOrEqual(longest * 0.75);
    expect(times[index + 1] - times[index]).toBeLessThanOrEqual(longest);
  }
  expect(onError).toHaveBeenCalledTimes(5);
});

test("makes a key that never settles sit out a while, however often it is added", async () => {
  const work = vi.fn(async () => 0);
  const queue = new WorkQueue(work);
  for (let round = 0; round < 100; round++) {
    queue.add("a");
    await settle();
    await vi.advanceTimersByTimeAsync(1);
  }
  expect(work).toHaveBeenCalledTimes(31);
  await nextTimer();
  expect(work.mock.calls.length).toBeGreaterThan(31);
  await Promise.all([queue.stop(), settle()]);
});

test("does not take a wait of a year for no wait", async () => {
  const work = vi.fn(async () => 365 * 86_400_000);
  new WorkQueue(work).add("a");
  await settle();
  await vi.advanceTimersByTimeAsync(86_400_000);
  await settle();
  expect(work).toHaveBeenCalledTimes(1);
});

test("stops once the work in hand is done, and leaves no timer", async () => {
  const { queue, runs, keys } = heldQueue({ workers: 1 });
  for (const key of "ab") queue.add(key);
  await settle();
  const stopped = vi.fn();
  queue.stop().then(stopped);
  await settle();
  expect(stopped).not.toHaveBeenCalled();
  runs[0].finish(10);
  await settle();
  expect([stopped.mock.calls.length, keys(), vi.getTimerCount()]).toEqual([1, ["a"], 0]);
});

test("an urgent key waits neither for those before it nor for a busy worker", async () => {
  const { queue, keys } = heldQueue({ workers: 1 });
  for (const key of "abc") queue.add(key);
  await settle();
  queue.add("c", { urgent: true });
  await settle();
  expect(keys()).toEqual(["a", "c"]);
});

test("a resync spreads a fleet over its period, and leaves a key that polls to its own time", async () => {
  const clock = new VirtualClock(Math.random);
  const fleet = Array.from({ length: 1200 }, (_, index) => `machine-${index}`);
  const runs = [];
  const work = async (key) => {
    runs.push({ key, second: Math.floor((clock.now() - clock.start) / 1000) });
    return key === "polls" ? 50_000 : undefined;
  };
  const queue = new WorkQueue(work, { clock });
  queue.add("polls");
  void queue.resync(60_000, () => ["polls", ...fleet.slice(1)]);
  await settle();
  await clock.runUntil(clock.start + 179_999, () => false);

  const secondsOf = (wanted) => runs.filter(({ key }) => key === wanted).map(({ second }) => second);
  expect(["polls", "machine-1", "machine-600"].map(secondsOf)).toEqual([
    [0, 50, 100, 150],
    [60, 120],
    [90, 150],
  ]);
  expect(runs.filter(({ second }) => second === 70)).toHaveLength(20);
});
