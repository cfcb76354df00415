import { expect, test } from "vitest";
import { batcher, coalesced, KeyedMutex } from "./concurrency.js";

test("callers who come during a read share the next one, and never get what was read before they came", async () => {
  let value = 1;
  let late;
  const reads = [];
  const read = coalesced(async () => {
    reads.push(value++);
    late ??= Promise.all([read(), read(), read()]);
    return reads.at(-1);
  });
  expect([await read(), await late, reads]).toEqual([1, [2, 2, 2], [1, 2]]);
});

test("a failed read fails only those who shared it", async () => {
  const outcomes = [() => Promise.reject(new Error("down")), async () => "up"];
  const read = coalesced(() => outcomes.shift()());
  await expect(read()).rejects.toThrow("down");
  expect(await read()).toBe("up");
});

test("a full batch leaves the next item to another, and keys share none", async () => {
  const add = batcher(async (items, key) => `${key}:${items.join("")}`, { capacity: 2 });
  expect(await Promise.all([add(1, "a"), add(2, "b"), add(3, "a"), add(4, "a")])).toEqual([
    { result: "a:13", index: 0 },
    { result: "b:2", index: 0 },
    { result: "a:13", index: 1 },
    { result: "a:4", index: 0 },
  ]);
});

test("with overlap, a batch that hangs holds up no other", async () => {
  const add = batcher(async ([item]) => (item === "hangs" ? new Promise(() => {}) : item), { overlap: true });
  void add("hangs");
  await new Promise(setImmediate);
  expect((await add("next")).result).toBe("next");
});

test("work on one key waits for the work before it, even if that fails, and other keys do not", async () => {
  const [mutex, ran] = [new KeyedMutex(), []];
  const failing = mutex.run("a", () => new Promise((_, reject) => setImmediate(reject, new Error("down"))));
  const others = ["a", "b"].map((key) => mutex.run(key, async () => ran.push(key)));
  expect(mutex.isLocked("a")).toBe(true);
  await Promise.allSettled([failing, ...others]);
  expect([ran, mutex.isLocked("a")]).toEqual([["b", "a"], false]);
});
