import { expect, test } from "vitest";
import { guessOwner, podNameRegExp } from "./pod-names.js";

const owns = (kind, name, pod) => podNameRegExp({ kind, name }).test(pod);
const pods = [
  ["Deployment", "-7d9f8b6c54-x2k9p"],
  ["StatefulSet", "-12"],
  ["DaemonSet", "-x2k9p"],
  ["Job", "-x2k9p"],
  ["CronJob", "-29012345-x2k9p"],
  ["Pod", ""],
];

test.each(pods)("finds the pods of the %s web, and none of web-admin's", (kind, suffix) => {
  expect(owns(kind, "web", `web${suffix}`)).toBe(true);
  expect(guessOwner(`web-admin${suffix}`).name).toBe("web-admin");
  for (const [, other] of pods) expect(owns(kind, "web", `web-admin${other}`)).toBe(false);
});

test.each([47, 50, 57, 63])("finds pods whose names were cut to fit, given a name of %d letters", (length) => {
  const name = "a".repeat(length);
  expect(owns("Deployment", name, `${`${name}-7d9f8b6c54-`.slice(0, 58)}x2k9p`)).toBe(true);
});

test("finds the pods of an indexed Job", () => {
  expect(owns("Job", "web", "web-3-x2k9p")).toBe(true);
});

test("takes a dot in a name literally", () => {
  expect([owns("StatefulSet", "a.b", "a.b-0"), owns("StatefulSet", "a.b", "axb-0")]).toEqual([true, false]);
});
