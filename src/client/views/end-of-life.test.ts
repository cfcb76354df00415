import { expect, test } from "vitest";
import { endOfLifeNotices } from "./end-of-life.js";

const upgrade = "Run: sendan upgrade shop --to VERSION";
const past = "Kubernetes 1.34 is past its end of life, and has had no security fixes since 2026-10-27";

test.each([
  ["1.34.3", {}, "2026-08-01", undefined],
  ["1.34.3", {}, "2026-10-27T23:59:00Z", `Kubernetes 1.34 gets no security fixes after 2026-10-27. ${upgrade}`],
  ["1.34.3", {}, "2026-10-28", `${past}. ${upgrade}`],
  ["1.35.1", { version: "1.34.3" }, "2026-10-28", past],
  ["1.34.3", { endOfLife: "2028-01-01" }, "2026-10-28", undefined],
  ["1.41.0", {}, "2040-01-01", undefined],
  ["1.41.0", { endOfLife: "2029-02-28" }, "2029-03-01", expect.stringContaining("1.41 is past its end of life")],
])("a cluster of %s with the status %j, on %s, is told: %s", (version, status, day, expected) => {
  const cluster = { metadata: { namespace: "default", name: "shop" }, spec: { version }, status };
  expect([...endOfLifeNotices(cluster, Date.parse(day))][0]?.[1]).toEqual(expected);
});
