import { expect, test } from "vitest";
import { secretWith } from "../kube/objects/kinds.js";
import { parseDuration } from "../time.js";
import { expiredManagerBackups, recipientsIn, recipientsRef } from "./recovery.js";

const end = Date.parse("2026-03-31T23:59:00Z");
const every = (gap: string, count: number) =>
  Array.from({ length: count }, (_, index) => ({ takenAt: end - index * parseDuration(gap) }));
const staying = (all) => all.filter((one) => !expiredManagerBackups(all).includes(one));

test.each([
  ["a burst of changes", every("1s", 50), 5],
  ["a month of hours", every("1h", 720), 24 + 13],
  ["a manager that runs once a month", every("30d", 30), 24],
])("of the backups of %s, the newest of each period stay", (_, all, count) => {
  const expired = expiredManagerBackups(all);
  expect([all.length - expired.length, expired.includes(all[0])]).toEqual([count, false]);
});

test("a burst of changes pushes no earlier hour out", () => {
  const hours = every("1h", 24).slice(1);
  expect(staying([...every("1s", 50), ...hours])).toEqual([...every("1s", 5), ...hours]);
});

test("recipients are read as age reads a file of them", () => {
  const secret = secretWith(recipientsRef, { recipients: "# ours\r\nage1a\r\n\r\n age1b \nage1a" });
  expect([recipientsIn(secret), recipientsIn(undefined)]).toEqual([["age1a", "age1b"], []]);
});
