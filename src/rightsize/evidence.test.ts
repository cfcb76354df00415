import { describe, expect, test } from "vitest";
import { adviceFor, deployment, repeat, series, using } from "../../test/support/rightsize.js";
import { advise, MiB } from "./index.js";
import { day, hour } from "./series.js";

const saying = (text) => expect.stringContaining(text);
const settings = { strategy: "safe", minSpanMs: day };
const minutes = (values, from = 0) => series(values, { periodMs: 60_000, from });
const measured = (replicas, more) => ({ workload: "web", memory: { metric: "", replicas, ...more } });
const roomy = deployment("requests: {memory: 1Gi}");
const aDay = minutes(repeat(100, 1440));

describe("a request is not lowered", () => {
  test.each([
    ["by one sample", measured([minutes([100])]), "1 sample over 0s"],
    ["by less than the least span", measured([minutes(repeat(100, 1439))]), "over 23h59m"],
    ["by many replicas of a short time", measured(repeat(() => minutes(repeat(100, 60)), 30)), "over 1h,"],
    ["by two short times a week apart", measured([minutes(repeat(100)), minutes(repeat(100), 7 * day)]), "over 48m"],
    ["by samples that ended long ago", measured([aDay], { until: 3 * day }), "2d older than the end"],
    ["by a partial answer", measured([aDay], { partial: "a store is down" }), "partial (a store is down)"],
    ["after a kill that may have been for memory", { ...measured([aDay]), unexplainedKills: 1 }, "exit code 137"],
  ])("%s, which may still raise one", (_, usage, reason) => {
    expect(adviceFor(usage, [roomy], settings).memory).toMatchObject({ action: "skip", reason: saying(reason) });
    expect(adviceFor(usage, [deployment("limits: {memory: 1Gi}")], settings).memory.action).toBe("skip");
    expect(adviceFor(usage, [deployment("requests: {memory: 50Mi}")], settings).memory.recommended).toBe(110 * MiB);
  });

  test("by a column that ends long before the others of its file", () => {
    const usage = [measured([aDay]), { ...measured([minutes(repeat(100, 3000))]), workload: "db" }];
    const objects = [roomy, deployment("requests: {memory: 1Gi}", { name: "db" })];
    const { recommendations } = advise({ usage, objects }, settings);
    expect(recommendations.map(({ memory }) => memory.action)).toEqual(["skip", "lower"]);
  });
});

test("a whole and fresh day lowers a request, and its span is given", () => {
  const { memory } = adviceFor(measured([aDay], { until: day }), [roomy], settings);
  expect(memory).toMatchObject({ action: "lower", span: { measuredMs: day } });
});

describe("what runs to completion", () => {
  const job = { ...deployment("requests: {memory: 4Gi, cpu: 4}"), kind: "Job" };
  const nightly = (values, runs) =>
    measured(
      repeat((run) => minutes(values, run * day), runs),
      { until: runs * day - hour },
    );
  const frontLoaded = [...repeat(2000, 3), ...repeat(200, 27)];

  test.each([
    ["does its work first", frontLoaded],
    ["gathers memory until it ends", repeat((minute) => 100 * (minute + 1), 20)],
  ])("is sized by its runs' peak when it %s", (_, values) => {
    expect(adviceFor(nightly(values, 3), [job], settings).memory).toMatchObject({ recommended: 2200 * MiB, notes: [] });
  });

  test("gets the CPU of its busy part", () => {
    expect(adviceFor(using(100, { cpu: [900, ...repeat(50, 99)] }), [job], { strategy: "safe" }).cpu.recommended).toBe(
      990,
    );
  });

  test("is lowered only after three runs", () => {
    expect(adviceFor(nightly(frontLoaded, 2), [job], settings).memory.reason).toContain("2 runs with 60 samples");
  });

  test("is above a request for as long as all its runs are", () => {
    const small = { ...deployment("requests: {memory: 300Mi}"), kind: "Job" };
    expect(adviceFor(nightly(frontLoaded, 3), [small], settings).memory.before.timeAboveMs).toBe(9 * 60_000);
  });

  test("keeps a busy third of its life even when its kind is not known", () => {
    const usage = measured([minutes([...repeat(2000, 8), ...repeat(200, 16)])]);
    expect(adviceFor(usage, [], settings).memory.recommended).toBe(2200 * MiB);
  });
});

test("names a replica that is far busier than the others", () => {
  const replicas = [100, 100, 100, 900].map((level, index) => ({ ...series(repeat(level)), pod: `web-${index}` }));
  expect(adviceFor(measured(replicas), [], { strategy: "safe" }).memory.notes).toEqual([
    saying("web-3 typically uses 900Mi"),
  ]);
});
