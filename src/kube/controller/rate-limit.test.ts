import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { wallClock } from "../../time.js";
import { RateLimit } from "./rate-limit.js";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

test("allows a burst, and then so many a second", () => {
  const limit = new RateLimit({ burst: 3, perSecond: 2 }, wallClock);
  const taken = () => Array.from({ length: 10 }, () => limit.take()).filter(Boolean).length;
  expect(taken()).toBe(3);
  vi.advanceTimersByTime(1000);
  expect(taken()).toBe(2);
  vi.advanceTimersByTime(3_600_000);
  expect(taken()).toBe(3);
});

test("gives each key that it refused one turn, oldest first, and then keeps no timer", () => {
  const written = [];
  const limit = new RateLimit({ burst: 1, perSecond: 1 }, wallClock, (key) => limit.take(key) && written.push(key));
  for (const key of "abcbd") limit.take(key);
  vi.advanceTimersByTime(2400);
  expect(written).toEqual(["b", "c"]);
  vi.advanceTimersByTime(10_000);
  expect([written, vi.getTimerCount()]).toEqual([["b", "c", "d"], 0]);
});
