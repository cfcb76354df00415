import { z } from "zod";
import { parseDuration } from "../time.js";
import { durationFrom, floors } from "./durations.js";

const days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"] as const;

export const maintenanceWindow = z.object({
  days: z
    .array(z.enum(days))
    .min(1)
    .max(7)
    .optional()
    .describe("The days on which it opens. The default is every day."),
  start: z
    .string()
    .regex(/^([01][0-9]|2[0-3]):[0-5][0-9]$/)
    .describe("When it opens, such as `02:00`."),
  duration: durationFrom(floors.window).default("4h").describe("How long it stays open. What has begun is finished."),
  timeZone: z.string().max(64).default("UTC").describe("Such as `Asia/Tokyo`."),
});
export type MaintenanceWindow = z.output<typeof maintenanceWindow>;

const minutesADay = 24 * 60;
const minutesAWeek = 7 * minutesADay;

/** Making a formatter takes far longer than using it, and a fleet has few time zones. */
const clocks = new Map<string, Intl.DateTimeFormat>();

/** Throws a RangeError for a time zone that does not exist. */
export function clockIn(timeZone: string): Intl.DateTimeFormat {
  const options = { timeZone, weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
  const clock = clocks.get(timeZone) ?? new Intl.DateTimeFormat("en-US", options);
  clocks.set(timeZone, clock);
  return clock;
}

function minuteOfWeek(day: string, time: string): number {
  const [hour = 0, minute = 0] = time.split(":").map(Number);
  return days.indexOf(day as (typeof days)[number]) * minutesADay + hour * 60 + minute;
}

/** It goes by the clock on the wall, so it is an hour longer or shorter when summer time changes within it. */
export function isOpen(window: MaintenanceWindow, now: number): boolean {
  const parts = Object.fromEntries(
    clockIn(window.timeZone)
      .formatToParts(now)
      .map(({ type, value }) => [type, value]),
  );
  const minute = minuteOfWeek(String(parts.weekday), `${parts.hour}:${parts.minute}`);
  const minutesOpen = parseDuration(window.duration) / 60_000;
  return (window.days ?? days).some(
    (day) => (minute - minuteOfWeek(day, window.start) + minutesAWeek) % minutesAWeek < minutesOpen,
  );
}
