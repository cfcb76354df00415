import { expect, test } from "vitest";
import { clusterWith } from "../../test/support/decisions.js";
import { hibernated, scaled, woken } from "./changes.js";
import { shouldSleep } from "./hibernation.js";
import { clusterClaim } from "./quota.js";

const nights = [{ days: ["Fri"], start: "20:00", duration: "60h", timeZone: "Asia/Tokyo" }];
const inTokyo = (day: number, time: string) => Date.parse(`2030-01-0${day}T${time}:00+09:00`);

test.each([
  ["on Friday before the hour", inTokyo(4, "19:59"), false],
  ["on Friday at the hour", inTokyo(4, "20:00"), true],
  ["on Monday just before its end", inTokyo(7, "07:59"), true],
  ["on Monday at its end", inTokyo(7, "08:00"), false],
])("a weekend's sleep %s", (_, now, asleep) => {
  expect(shouldSleep({ schedule: nights }, now)).toBe(asleep);
});

test("a cluster that is woken in its scheduled sleep stays awake until the next one", () => {
  const { spec } = clusterWith({ hibernation: { schedule: nights } });
  const { hibernation } = woken(hibernated(spec), inTokyo(5, "10:00"));
  const week = 7 * 86_400_000;
  expect(
    [inTokyo(5, "10:00"), inTokyo(7, "07:59"), inTokyo(5, "10:00") + week].map((at) => shouldSleep(hibernation, at)),
  ).toEqual([false, false, true]);
});

test("bounds begin autoscaling, whose maximum counts against the quota, and a number of replicas ends it", () => {
  const cluster = clusterWith();
  expect(() => scaled(cluster, "main", { min: 1 })).toThrow("needs a --max");
  expect(() => scaled(cluster, "ingress", { max: 3 })).toThrow("only worker pools");
  const elastic = { ...cluster, spec: scaled(cluster, "main", { max: 7 }) };
  expect(clusterClaim(elastic, []).amounts.machines).toBe(10);
  expect(scaled(elastic, "main", { flavor: "large" }).workers[0].autoscale).toMatchObject({ min: 0, max: 7 });
  expect(scaled(elastic, "main", { replicas: 2 }).workers[0].autoscale).toBeUndefined();
});
