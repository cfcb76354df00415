import { expect, test } from "vitest";
import { repeat, series } from "../../test/support/rightsize.js";
import { backtest } from "./backtest.js";
import { MiB } from "./usage.js";

const usage = (workload, ...replicas) => ({
  workload,
  memory: { metric: "", replicas: replicas.map((values) => series(values, { periodMs: 900_000 })) },
});

test("advises from the first 70%, and scores on the rest, of which it has seen nothing", () => {
  const rising = usage("web", [...repeat(100, 85), ...repeat(200, 15)]);
  const [safe, krr] = backtest([rising], { strategies: ["safe", "krr"] });
  expect(safe.containers).toMatchObject([{ workload: "web", request: 110 * MiB, over: 0.5 }]);
  expect(krr).toMatchObject({ over: 0.5, slack: expect.closeTo(15 / 115 / 2) });
});

test("takes the mean over containers, and counts those that it could not size", () => {
  const usages = [usage("a", repeat(100, 100), repeat(50, 100)), usage("b", repeat(100, 50)), usage("new", [100, 100])];
  const [{ containers, measured, slack, over }] = backtest(usages, { strategies: ["median"] });
  expect([containers.length, measured, over]).toEqual([2, 3, 0.25]);
  expect(slack).toBeCloseTo(1 / 12);
});

test("by the hour, is over only until the next decision after a rise", () => {
  const [{ over, slack }] = backtest([usage("web", [...repeat(100, 140), ...repeat(200, 60)])], {
    strategies: ["safe"],
    hourly: true,
  });
  // After the first day come 104 samples. The first four have a tenth of headroom, and all later ones 5%.
  expect(over).toBeCloseTo(4 / 104, 5);
  expect(slack).toBeCloseTo((4 * (10 / 110) + 96 * (5 / 105)) / 104, 1);
});
