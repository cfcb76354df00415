import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { deployment, repeat, using } from "../../../test/support/rightsize.js";
import { runLoad } from "../../load/index.js";
import { advise, formatTable, reportHtml, reportJson } from "../index.js";

const objects = [deployment("requests: {memory: 200Mi}", { replicas: 2 })];
const report = advise({ usage: [using(repeat(100).with(12, 121))], objects });

test("every form of the report names the metric", () => {
  for (const text of [formatTable(report), JSON.stringify(reportJson(report)), reportHtml(report)]) {
    expect(text).toContain("working set");
  }
});

test("the table gives the gap, the peak, the time above the request and what is freed", () => {
  const [, row, , summary] = formatTable(report).split("\n");
  expect(row.split(/ {2,}/)).toEqual([
    "web/app",
    "memory",
    "lower",
    "200Mi",
    "110Mi",
    "100Mi ±0%",
    "121Mi",
    "9.1% (9.1% to 10%)",
    "15s (4.2%)",
    "6m",
  ]);
  expect(summary).toContain("Frees 180Mi of memory.");
});

test("the table says that a new QoS class needs a rollout", () => {
  expect(formatTable(advise({ usage: [using(100)], objects: [deployment()] }))).toContain(
    "BestEffort to Burstable, so it needs a rollout",
  );
});

test("the table sums up many containers that have no samples in one remark", () => {
  const others = ["a", "b", "c", "d"].map((name) => deployment("{}", { name }));
  const table = formatTable(advise({ usage: [using(100)], objects: [...objects, ...others] }));
  expect(table.match(/.*no samples.*/g)).toEqual(["4 requests are skipped because there are no samples of them."]);
});

test("names stay text in the page and on a terminal", () => {
  const named = { ...advise({ usage: [using(100, { workload: '"><script>\x1b[2J' })] }), diff: "+<script>" };
  expect(reportHtml(named)).not.toContain("<script>");
  expect(reportHtml(named)).toContain("&quot;&gt;&lt;script&gt;");
  expect(formatTable(named)).toContain("<script>");
  expect(formatTable(named)).not.toContain("\x1b");
});

test("the page draws both requests, and loads nothing", () => {
  const page = reportHtml(report);
  expect(page).toMatch(/current 200Mi.*new 110Mi/s);
  expect(page).not.toMatch(/src=|https?:\/\/|url\(|NaN|undefined|false/);
});

test("a long history is drawn with few points, and keeps its spike", () => {
  const page = reportHtml(advise({ usage: [using(repeat(100, 200_000).with(123_456, 400))] }));
  const points = /class="curve use" d="M(.*?)h0"/.exec(page)[1].split("L");
  expect(points.length).toBeLessThan(1000);
  expect(new Set(points.map((point) => point.split(" ")[1])).size).toBe(2);
});

test("the page plots the latency of a load", async () => {
  const server = createServer((_, response) => response.end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const url = `http://127.0.0.1:${server.address().port}/`;
  const load = await runLoad({ url, source: { kind: "constant", rate: 20 }, durationMs: 200 });
  expect(reportHtml({ ...report, load })).toMatch(/Latency under load.*class="curve slow" d="M[\d. L]+h0"/s);
});
