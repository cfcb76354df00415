import { expect, test } from "vitest";
import { sharedRead } from "./batches.js";

test("callers who come during a read share the next one, and never get what was read before they came", async () => {
  let value = 1;
  let late;
  const reads = [];
  const read = sharedRead(async () => {
    reads.push(value++);
    late ??= Promise.all([read(), read(), read()]);
    return reads.at(-1);
  });
  expect([await read(), await late, reads]).toEqual([1, [2, 2, 2], [1, 2]]);
});

test("a failed read fails only those who shared it", async () => {
  const outcomes = [() => Promise.reject(new Error("down")), async () => "up"];
  const read = sharedRead(() => outcomes.shift()());
  await expect(read()).rejects.toThrow("down");
  expect(await read()).toBe("up");
});
