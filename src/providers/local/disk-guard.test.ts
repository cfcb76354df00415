import { expect, test } from "vitest";
import { findDiskHog, nextLookMs } from "./disk-guard.js";

test.each([
  ["while there is room", [50_000, 10], 2048, undefined],
  ["that has written more than is left", [10, 3000, 1900], 1800, 1],
  ["that has written less than is left", [900], 1000, undefined],
  ["when something else has filled the disk", [100, 200], 0, undefined],
  ["among none", [], 0, undefined],
])("the machine to blame %s", (_, written, free, blamed) => {
  const machines = written.map((mebibytes, index) => ({ index, writtenBytes: mebibytes * 2 ** 20 }));
  expect(findDiskHog(machines, free * 2 ** 20)?.index).toBe(blamed);
});

test.each([
  [0, 100],
  [2048, 100],
  [10_048, 1000],
  [1_000_000, 2000],
])("with %i MiB free, the disk is looked at again in %i ms", (free, ms) => {
  expect(nextLookMs(free * 2 ** 20)).toBe(ms);
});
