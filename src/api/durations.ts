// The least that each duration may be. Below these, a timer would fire before what it waits for could have happened.
import type { z } from "zod";
import { parseDuration } from "../time.js";
import { duration, durationRule, rules } from "./resource.js";

/** None may be above an hour, since the rule below reads a day as an hour. */
export const floors = {
  joinWithin: "30s",
  unhealthyAfter: "10s",
  shrinkAfter: "10s",
  backupEvery: "5s",
  clusterTimeout: "1m",
  window: "1m",
} as const;

/**
 * The API server refuses a shorter one, but only when it is set, so one that is already stored can stay. Parsing raises
 * that to the floor.
 */
export function durationFrom(floor: string): z.ZodString {
  const isLongEnough = `duration(self.replace('d', 'h')) >= duration('${floor}')`;
  const floorRule = { rule: `!(${durationRule.rule}) || ${isLongEnough}`, message: `must be at least ${floor}` };
  return duration.overwrite((stored) => atLeast(floor, stored)).meta(rules(durationRule, floorRule));
}

/** A stored duration as it is acted on. */
export function atLeast(floor: string, stored: string): string {
  return parseDuration(stored) < parseDuration(floor) ? floor : stored;
}
