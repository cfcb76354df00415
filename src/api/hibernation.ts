import { z } from "zod";
import { parseDuration } from "../time.js";
import { durationFrom, floors } from "./durations.js";
import { isOpen, maintenanceWindow } from "./maintenance.js";
import type { Role } from "./names.js";
import { time } from "./resource.js";

const { days, start, timeZone } = maintenanceWindow.shape;

export const hibernation = z.object({
  requested: z.boolean().optional().describe("It sleeps until this is taken back. `sendan hibernate` sets it."),
  schedule: z
    .array(
      z.object({
        days: days.describe("The days on which it falls asleep. The default is every day."),
        start: start.describe("When it falls asleep, such as `20:00`."),
        duration: durationFrom(floors.window).describe("How long it sleeps."),
        timeZone,
      }),
    )
    .max(10)
    .optional()
    .describe("When it sleeps each week."),
  awakeUntil: time.optional().describe("The schedule does not count before this time. `sendan wake` sets it."),
});
export type Hibernation = z.output<typeof hibernation>;

/** The roles whose machines are given up. */
export const sleepers: Role[] = ["ingress", "worker"];

const minute = 60_000;

function isScheduled({ schedule = [] }: Hibernation, now: number): boolean {
  return schedule.some((window) => isOpen(window, now));
}

export function shouldSleep(wish: Hibernation = {}, now: number): boolean {
  return wish.requested === true || (isScheduled(wish, now) && !(now < Date.parse(wish.awakeUntil ?? "")));
}

/** A schedule goes by whole minutes. */
export function nextLookAt({ schedule }: Hibernation = {}, now: number): number | undefined {
  return schedule?.length ? now - (now % minute) + minute : undefined;
}

/** When the scheduled sleep that is under way ends, if one is. One that never ends is taken to last a week. */
export function endOfSleep(wish: Hibernation, now: number): number | undefined {
  let end = now - (now % minute);
  while (isScheduled(wish, end) && end < now + parseDuration("7d")) end += minute;
  return end > now ? end : undefined;
}
