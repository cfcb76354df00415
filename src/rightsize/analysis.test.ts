import fc from "fast-check";
import { expect, test } from "vitest";
import { repeat, series } from "../../test/support/rightsize.js";
import { analyse, measureFit } from "./analysis.js";

const of = (values) => [series(values, { scale: 1 })];
const noisy = (index) => 100 + ((index * 7) % 5) / 2 - 1;

test("finds a start-up that passes through the steady level on its way up", () => {
  const analysis = analyse(of([20, 100, 300, 280, ...repeat(100)]));
  expect(analysis).toMatchObject({ typical: 100, peak: 300, startUp: { durationMs: 60_000, peak: 300 } });
});

test("takes a long first phase for a level and not a start-up", () => {
  expect(analyse(of([...repeat(300, 100), ...repeat(100, 300)])).startUp).toBeUndefined();
});

test("drops a warm-up of a given length, and has nothing to say if that is all there is", () => {
  expect(analyse(of([9, 9, 5]), 30_000).typical).toBe(5);
  expect(analyse(of([9, 9, 5]), 60_000)).toBeUndefined();
});

test("a lone spike or dip does not move the typical figure, and is still reported", () => {
  const property = fc.property(fc.nat(23), fc.integer({ min: 0, max: 5000 }), (at, odd) => {
    const analysis = analyse(of(repeat(100).with(at, odd)));
    expect(analysis).toMatchObject({ typical: 100, peak: Math.max(100, odd), lowest: Math.min(100, odd) });
    expect(analysis.growth).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ["three minutes of steady use", repeat(noisy, 12), true],
  ["too few samples", repeat(100, 11), false],
  ["use that wanders", repeat((index) => 100 + 20 * Math.sin(index / 3)), false],
  ["use that is falling", repeat((index) => 100 - index), false],
  ["use that is growing", repeat((index) => 100 + index), false],
])("knows whether %s is settled", (_, values, settled) => {
  expect(analyse(of(values)).settled).toBe(settled);
});

test("gives an interval that holds the true level about 95 times in 100", () => {
  const noise = fc.sample(fc.noBias(fc.integer({ min: 900, max: 1100 })), { seed: 1, numRuns: 400 * 36 });
  const intervals = repeat((run) => analyse(of(noise.slice(run * 36, run * 36 + 36)), 0).interval, 400);
  const held = intervals.filter(({ low, high }) => low <= 1000 && 1000 <= high).length / 400;
  expect(held).toBeGreaterThan(0.85);
  expect(held).toBeLessThan(0.99);
});

test("measures growth by the hour", () => {
  expect(analyse(of(repeat((index) => 100 + index, 60))).growth.perHour).toBeCloseTo(240);
});

test.each([
  ["starts late", (index) => 100 + 4 * Math.max(0, index - 28)],
  ["gathers speed", (index) => 100 + index ** 2 / 10],
])("finds a leak that %s", (_, value) => {
  expect(analyse(of(repeat(value, 60))).growth.perHour).toBeGreaterThan(900);
});

test.each([
  ["a day that ends as busy as it began", (index) => 100 + 50 * Math.cos((2 * Math.PI * index) / 60)],
  ["a cache that fills and levels off", (index) => 200 - 100 * Math.exp(-index / 8)],
  ["one step up", (index) => (index < 45 ? 100 : 150)],
  ["a garbage collector's saw", (index) => 100 + 5 * (index % 10)],
])("does not take %s for growth", (_, value) => {
  expect(analyse(of(repeat(value, 60))).growth).toBeUndefined();
});

test("measures the gap, the slack and the time above a request", () => {
  const fit = measureFit(of([50, 100, 100, 125]), 100);
  expect(fit).toEqual({
    gap: { mean: 0.1875, largest: 0.5, smallest: 0 },
    slack: 0.125,
    over: 0.25,
    timeAboveMs: 15_000,
  });
});
