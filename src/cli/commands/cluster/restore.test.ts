import { expect, test } from "vitest";
import { nearestInstead } from "./restore.js";

const at = (clock: string) => `2026-03-01T${clock}:00Z`;
const archive = { oldest: at("08:00"), gaps: [{ after: at("09:00"), before: at("09:30") }] };
const behind = { ...archive, problem: "the store refuses", newest: at("11:00") };

test.each([
  ["07:59", { archive }, ["08:00"]],
  ["08:00", { archive }, undefined],
  ["09:01", { archive }, undefined],
  ["09:15", { archive }, ["09:00", "09:30"]],
  ["11:59", { archive }, undefined],
  ["11:30", { archive: behind }, ["11:00"]],
  ["11:30", { archive: behind, lastBackup: at("11:45") }, undefined],
])("the status shows whether %s can be reached, and what can instead", (clock, status, nearest) => {
  const found = nearestInstead({ status }, Date.parse(at(clock)), Date.parse(at("12:00")));
  expect(found).toEqual(nearest?.map((one) => Date.parse(at(one))));
});
