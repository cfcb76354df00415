import { expect, test } from "vitest";
import { clusterWith, now, poolsOf } from "../../test/support/decisions.js";
import { hibernated, scaled } from "./changes.js";
import { shouldSleep } from "./hibernation.js";

test("a pool that is given bounds keeps both, and starts at the lower", () => {
  const cluster = clusterWith();
  const pools = poolsOf({ ...cluster, spec: scaled(cluster, "main", { min: 2, max: 10 }) });
  expect(pools.at(-1).spec).toMatchObject({ replicas: 2, autoscale: { min: 2, max: 10 } });
});

test("hibernating by hand puts a cluster to sleep outside its schedule", () => {
  const { spec } = clusterWith({ hibernation: { schedule: [{ start: "20:00", duration: "8h" }] } });
  expect(shouldSleep(spec.hibernation, now)).toBe(false);
  expect(shouldSleep(hibernated(spec).hibernation, now)).toBe(true);
});
