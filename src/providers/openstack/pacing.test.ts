import { expect, test } from "vitest";
import { batched, cached, Throttle } from "./pacing.js";

test("those who ask during a call share the next one, even if the first fails", async () => {
  const asked: string[][] = [];
  let later: Promise<unknown>[];
  const find = batched(async (marks) => {
    if (asked.push(marks) > 1) return marks;
    later = ["b", "c", "b"].map(find);
    throw new Error("down");
  }, 0);
  await expect(find("a")).rejects.toThrow("down");
  expect(await Promise.all(later)).toEqual(Array(3).fill(["b", "c"]));
  expect(asked).toEqual([["a"], ["b", "c"]]);
});

test("an answer is cached for as long as the caller accepts, and a failure not at all", async () => {
  let calls = 0;
  const ask = cached(async () => (++calls === 1 ? Promise.reject(new Error("down")) : calls));
  await expect(ask(Infinity)).rejects.toThrow("down");
  expect([await ask(Infinity), await ask(Infinity), await ask(0)]).toEqual([2, 2, 3]);
});

test("a call whose turn is too far off is refused at once", async () => {
  const throttle = new Throttle(10);
  throttle.holdFor(120_000);
  await expect(throttle.turn()).rejects.toMatchObject({ kind: "unavailable" });
});
