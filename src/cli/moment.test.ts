import { expect, test } from "vitest";
import { parseMoment } from "./moment.js";

/** 16:30 in Berlin. */
const now = Date.parse("2026-03-02T15:30:00Z");
const read = (text: string, at = now) => new Date(parseMoment(text, at, "Europe/Berlin")).toISOString();

test.each([
  "2026-03-02T13:05:00Z",
  "2026-03-02t13:05z",
  "2026-03-02T14:05:00+01:00",
  "2026-03-02T08:05:00.000-0500",
  "2026-03-02 14:05",
  " 2026/03/02  14:05:00 ",
  "2026-03-02 13:05 UTC",
  "2026-03-02 14:05:00 +0100 CET",
  "2026-03-02 22:05 JST",
  "2026-03-02 22:05 Asia/Tokyo",
  "2026-03-02 18:35 UTC+5:30",
  "20260302T130500Z",
  "20260302-130500",
  "2.3.2026 14:05",
  "02.03.2026, 14:05:00",
  "2 March 2026 14:05",
  "March 2nd at 2:05 PM",
  "Mar 2, 2026, 2:05:00 p.m.",
  "Mon Mar  2 13:05:00 UTC 2026",
  "Mon Mar  2 02:05:00 PM CET 2026",
  "Mon, 02 Mar 2026 13:05:00 GMT",
  "Mon Mar 02 2026 14:05:00 GMT+0100 (Central European Standard Time)",
  "02/Mar/2026:14:05:00 +0100",
  "14:05",
  "2:05pm",
  "13:05Z",
  "today 14:05",
  "14:05 today",
  "2h25m ago",
  "2 hours and 25 minutes ago",
  "145 min ago",
  "-145m",
  "now-8700s",
  "1772456700",
  "@1772456700",
  "1772456700000",
])("%j is five past two in Berlin", (text) => {
  expect(read(text)).toBe("2026-03-02T13:05:00.000Z");
});

test.each([
  ["23:10", "2026-03-01T22:10:00.000Z"],
  ["yesterday 11pm", "2026-03-01T22:00:00.000Z"],
  ["12:15 am", "2026-03-01T23:15:00.000Z"],
  ["09:00:01,25", "2026-03-02T08:00:01.250Z"],
  ["an hour ago", "2026-03-02T14:30:00.000Z"],
  ["28/02/2026 10:00", "2026-02-28T09:00:00.000Z"],
  ["02/28/2026 10:00", "2026-02-28T09:00:00.000Z"],
  ["Dec 31 23:00", "2025-12-31T22:00:00.000Z"],
])("%j is %s", (text, moment) => {
  expect(read(text)).toBe(moment);
});

test.each([
  ["2:05", /before or after noon. Write 2026-03-02T01:05:00Z or 2026-03-02T13:05:00Z/],
  ["02/03/2026 14:05", /day or the month first. Write 2026-02-03T13:05:00Z or 2026-03-02T13:05:00Z/],
  ["2025-10-26 02:30", /clocks went back. Write 2025-10-26T00:30:00Z or 2025-10-26T01:30:00Z/],
  ["2025-03-30 02:30", /skipped when the clocks went forward/],
  ["14:05 IST", /several meanings/],
  ["14:05 Mars/Olympus", /time zone that is unknown/],
  ["14:05 +25:00", /time zone that is unknown/],
  ["2026-03-02", /no time of day/],
  ["yesterday", /no time of day/],
  ["10", /no time of day/],
  ["", /no time of day/],
  ["25:00", /no date and time/],
  ["13:05 pm", /no date and time/],
  ["2026-02-30 14:05", /no date and time/],
  ["02/03/26 14:05", /no date and time/],
  ["14:05 tomorrow", /no date and time/],
  ["2 March 14:05 or so", /no date and time/],
  ["1".repeat(5000), /too long/],
])("%j is refused", (text, cause) => {
  expect(() => read(text)).toThrow(cause);
});
