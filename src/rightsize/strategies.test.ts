import { describe, expect, test } from "vitest";
import { adviceFor, deployment, repeat, series, using } from "../../test/support/rightsize.js";
import { strategies } from "./strategies.js";
import { MiB } from "./usage.js";

const hourly = (values) => [series(values, { periodMs: 3_600_000 })];

describe("median", () => {
  test.each([
    [150, "lower", 150],
    [250, "raise", 250],
    [190, "keep", 200],
    [210, "keep", 200],
    [189, "lower", 189],
    [210.2, "raise", 211],
  ])("with a request of 200Mi and a median of %d, says %s", (use, action, request) => {
    const { memory } = adviceFor(using(use), [deployment("requests: {memory: 200Mi}")]);
    expect(memory).toMatchObject({ action, current: 200 * MiB, recommended: request * MiB });
  });

  test("uses every sample, and the mean of the middle two", () => {
    expect(adviceFor(using([400, 400, 400, 400, 100, 100, 100, 100])).memory.recommended).toBe(250 * MiB);
  });

  test("obeys another dead band", () => {
    const { memory } = adviceFor(using(190), [deployment("requests: {memory: 200Mi}")], { deadBand: 0.01 });
    expect(memory.action).toBe("lower");
  });
});

describe("safe", () => {
  const safe = (values) => adviceFor(using(values), [], { strategy: "safe" }).memory;

  test.each([
    ["leaves a tenth above steady use", repeat(100), 110],
    ["does not pay for a lone spike", repeat(100).with(15, 900), 110],
    ["covers bursts that recur, without headroom", repeat((index) => (index % 50 === 25 ? 180 : 100), 1000), 180],
    ["follows a level that rose in the last hour", [...repeat(100, 50_000), ...repeat(200, 200)], 220],
    ["does not pay for a gross spike in a short test", repeat(100, 10).with(5, 900), 110],
    ["covers a modest peak in a short test", repeat(100, 10).with(5, 140), 154],
    ["trusts no sample to be lone when there are few", [100, 100, 200], 220],
  ])("%s", (_, values, request) => {
    expect(safe(values).recommended).toBe(request * MiB);
  });

  test("reports a spike that it does not cover", () => {
    expect(safe(repeat(100).with(15, 900)).notes).toEqual([expect.stringContaining("peaks at 900Mi")]);
  });

  test("reports memory that keeps growing, and does not size it", () => {
    const advice = safe(repeat((index) => 100 + index, 60));
    expect(advice).toMatchObject({
      action: "skip",
      recommended: null,
      reason: expect.stringContaining("240Mi an hour"),
    });
  });

  test("sizes a slow creep from where it has got to, and reports it", () => {
    const memory = { metric: "", replicas: hourly(repeat((hour) => 100 + hour / 10, 168)) };
    const advice = adviceFor({ workload: "web", memory }, [], { strategy: "safe" }).memory;
    expect(advice).toMatchObject({ recommended: 131 * MiB, notes: [expect.stringContaining("keeps growing")] });
  });

  test("lets CPU burst above its request, and makes nothing of samples that are all zero", () => {
    const cpu = (values) => adviceFor(using(100, { cpu: values }), [], { strategy: "safe" }).cpu.recommended;
    expect(cpu(repeat((index) => (index % 50 === 25 ? 900 : 100), 1000))).toBe(110);
    expect(cpu(repeat(0))).toBeNull();
  });
});

describe("safe, over a week of minutes", () => {
  const week = (value, scale = 1) => series(repeat(value, 7 * 1440), { periodMs: 60_000, scale });
  const peaking = (...starts) => week((minute) => (starts.some((at) => minute >= at && minute < at + 6) ? 700 : 400));
  const nights = (count) => repeat((day) => 1440 * day + 200, count);

  test.each([
    ["covers six minutes every night", nights(7), 700],
    ["covers a peak that came twice at one time of day", [200, 5 * 1440 + 230], 700],
    ["does not pay for one that came once", [3 * 1440], 440],
    ["does not pay for two modest ones at any time", [200, 5 * 1440 + 900], 440],
  ])("%s", (_, starts, request) => {
    expect(strategies.safe.memory([peaking(...starts)])).toBeCloseTo(request);
  });

  test("covers two gross peaks at any time", () => {
    expect(strategies.safe.memory([week((minute) => ([200, 8100].includes(minute) ? 900 : 400))])).toBe(900);
  });

  test("covers a peak in a single day, which may be one of every day", () => {
    const day = series(
      repeat((minute) => (minute >= 200 && minute < 203 ? 700 : 400), 1440),
      { periodMs: 60_000, scale: 1 },
    );
    expect(strategies.safe.memory([day])).toBe(700);
  });

  test("covers a burst of CPU only if it comes on most days", () => {
    expect(strategies.safe.cpu([peaking(...nights(5))])).toBe(700);
    expect(strategies.safe.cpu([peaking(...nights(2))])).toBeCloseTo(440);
  });

  test("leaves room for two more days of a rise, and takes none away for a fall", () => {
    const changing = (perDay) =>
      strategies.safe.memory([week((minute) => 400 + perDay * (Math.floor(minute / 1440) - 6))]);
    expect(changing(10)).toBeCloseTo(1.04 * 400 + 30 / 2 + 2 * 10);
    expect(changing(-10)).toBeCloseTo(1.04 * 460 + 30 / 2);
  });
});

test.each([
  ["always the same", () => 0],
  ["a different one each hour", (minute) => Math.floor(minute / 60)],
])("safe covers the one busy replica in 24, when it is %s", (_, leader) => {
  const shard = (number) =>
    series(
      repeat((minute) => (leader(minute) === number ? 2000 : 100), 1440),
      { periodMs: 60_000, scale: 1 },
    );
  const replicas = repeat(shard);
  expect([strategies.safe.cpu(replicas), Math.round(strategies.safe.memory(replicas))]).toEqual([2000, 2200]);
});

test.each([
  ["5% above steady use", () => 400, 420],
  ["a rise that has only just begun", (step) => (step === 191 ? 600 : 400), 630],
  ["no more than a tenth above the peak of use that comes in bursts", (step) => (step % 4 === 3 ? 4000 : 400), 4400],
  ["the usual rise within an hour", (step) => (step % 4 === 1 ? 420 : 400), 440],
])("safe, deciding each hour, leaves room for %s", (_, value, request) => {
  const use = series(repeat(value, 192), { periodMs: 900_000, scale: 1 });
  expect(strategies.safe.memory([use], { hourly: true })).toBeCloseTo(request);
});

describe("vpa", () => {
  test("answers with the end of the histogram's bucket, and 15%", () => {
    // Buckets end at 10 MB × (1.05^n - 1) / 0.05, and 100 MiB is in the ninth.
    expect(strategies.vpa.memory(hourly([100]))).toBeCloseTo(1.15 * 110_265_643, -1);
    expect(strategies.vpa.cpu([series([100], { scale: 1 })])).toBeCloseTo(126.8, 1);
  });

  test("heeds yesterday's peak, and forgets last week's", () => {
    const peakAt = (hour) => strategies.vpa.memory(hourly(repeat(100, 168).with(hour, 500))) / MiB;
    expect(peakAt(130)).toBeGreaterThan(575);
    expect(peakAt(10)).toBeLessThan(125);
  });
});

test("krr takes the largest memory and 15%, and the busiest replica's 95th percentile of CPU", () => {
  expect(strategies.krr.memory(hourly([100, 200, 100]))).toBeCloseTo(230 * MiB);
  const replicas = [repeat((index) => index + 1, 100), repeat(1, 1000)].map((values) => series(values, { scale: 1 }));
  expect(strategies.krr.cpu(replicas)).toBe(95);
});

test.each(["median", "vpa", "krr"])(
  "%s sizes growing memory by its own rule, and warns that it will not last",
  (strategy) => {
    const usage = using(repeat((index) => 100 + index, 60));
    expect(adviceFor(usage, [], { strategy }).memory).toMatchObject({
      action: "set",
      estimate: strategies[strategy].memory(usage.memory.replicas),
      notes: [expect.stringContaining("keeps growing"), expect.stringContaining("will outgrow")],
    });
  },
);
