import { expect, test } from "vitest";
import { now, poolWith } from "../../../test/support/decisions.js";
import { healingTerms } from "./healing.js";

const silent = "unhealthy long";
const failures = ({ machines }) => machines.filter(({ failed }) => failed).length;

test.each([
  ["one silent machine, even if it is all there is", [silent], 1],
  ["two silent of five", [silent, silent, "healthy", "healthy", "healthy"], 2],
  ["none when two of four are silent", [silent, silent, "healthy", "healthy"], 0],
  ["a dead machine, even while halted", [silent, silent, "dead"], 1],
  ["a silent machine beside one that is already retiring", [silent, `${silent} retiring`], 2],
])("a pool gives up on %s", (_, machines, count) => {
  expect(failures(poolWith("worker", {}, machines))).toBe(count);
});

test("with healing off, a pool gives up on nothing", () => {
  expect(failures(poolWith("worker", { healing: { enabled: false } }, ["dead", silent]))).toBe(0);
});

test("timeouts start again when a halt ends", () => {
  const { machines } = poolWith("worker", {}, [silent, "healthy"], { healingHalted: true });
  expect(machines[0]).toMatchObject({ failed: undefined, changesAt: now + 120_000 });
});

test("timeouts do not run while no API server is healthy", () => {
  const { pool, cluster, machines } = poolWith("worker", {}, [silent]);
  expect(healingTerms(now, pool, cluster, [machines[0].machine]).clockStart).toBe(Infinity);
});
