import { expect, test } from "vitest";
import { Findings, formatLoadReport } from "./report.js";
import { Tally } from "./tally.js";

/** 100 requests, due 100 ms apart. Each takes as many milliseconds as its number, unless it is never sent. */
function reportOf(sentAt, result = () => ({ status: 200 })) {
  const tally = new Tally(Date.UTC(2025, 0, 1));
  for (let number = 1; number <= 100; number++) {
    const due = (number - 1) * 100;
    const sent = sentAt(due);
    if (sent === undefined) {
      tally.drop(due);
      continue;
    }
    tally.send(due, sent);
    tally.finish(due, sent + number, { bytesIn: 10, bytesOut: 2, ...result(number) });
  }
  return tally.report({ ended: "done", findings: new Findings() });
}

const onTime = (due) => due;

test("reports vegeta's keys in vegeta's units", () => {
  const report = reportOf(onTime, (n) =>
    n > 90 ? { status: 503, error: "503 Service Unavailable" } : { status: 200 },
  );
  const about = (milliseconds) => expect.closeTo(milliseconds * 1e6, -5.5);
  expect(report).toMatchObject({
    latencies: { total: 5050e6, mean: 50.5e6, min: 1e6, max: 100e6 },
    bytes_in: { total: 1000, mean: 10 },
    bytes_out: { total: 200, mean: 2 },
    earliest: "2025-01-01T00:00:00.000Z",
    latest: "2025-01-01T00:00:09.900Z",
    end: "2025-01-01T00:00:10.000Z",
    duration: 9900e6,
    wait: 100e6,
    requests: 100,
    rate: expect.closeTo(100 / 9.9),
    throughput: 9,
    success: 0.9,
    status_codes: { 200: 90, 503: 10 },
    errors: ["503 Service Unavailable"],
  });
  expect(report.latencies).toMatchObject({
    "50th": about(50),
    "90th": about(90),
    "95th": about(95),
    "99th": about(99),
  });
});

test.each([
  ["keeps to its schedule", onTime, 10, false],
  ["runs 30 ms late", (due) => due + 30, 10, false],
  ["takes twice as long", (due) => due * 2, 5.05, true],
  ["drops half", (due) => (due % 200 ? due : undefined), 5, true],
])("compares asked and achieved rates for a run that %s", (_name, sentAt, achieved, missed) => {
  const report = reportOf(sentAt);
  expect(report).toMatchObject({ asked_rate: 10, achieved_rate: expect.closeTo(achieved), missed_rate: missed });
  expect(formatLoadReport(report).includes("MISSED")).toBe(missed);
});

test("counts the time that a request waited to be sent as latency", () => {
  expect(reportOf((due) => due + 500).latencies.min).toBe(501e6);
});

test("keeps only the first twenty kinds of error", () => {
  expect(reportOf(onTime, (number) => ({ status: 0, error: `error ${number}` })).errors).toHaveLength(20);
});
