import { columns } from "../../table.js";
import { formatAmount, type Resource, resources } from "../usage.js";
import { describeOutcome } from "./outcome.js";
import {
  describeMetrics,
  formatFigures,
  milliseconds,
  percent,
  type Report,
  remarksOn,
  reportLines,
  totalFreed,
} from "./report.js";

const headings = [
  "CONTAINER",
  "RESOURCE",
  "ACTION",
  "CURRENT",
  "NEW",
  "TYPICAL",
  "PEAK",
  "GAP (RANGE)",
  "ABOVE",
  "SPAN",
];

export function formatTable(report: Report): string {
  const lines = reportLines(report);
  const rows = lines.map((line) => {
    const { current, recommended, typical, peak, gap, above, span } = formatFigures(line);
    return [line.name, line.resource, line.advice.action, current, recommended, typical, peak, gap, above, span];
  });
  // Samples of one workload in a large repository would otherwise bury its remarks under one for every other.
  const unmeasured = new Set(lines.filter(({ advice }) => advice.reason === "no samples"));
  const isSummed = unmeasured.size > 3;
  const remarks = lines
    .filter((line) => !(isSummed && unmeasured.has(line)))
    .flatMap((line) => remarksOn(line).map((remark) => `${line.name} ${line.resource}: ${remark}`))
    .concat(isSummed ? `${unmeasured.size} requests are skipped because there are no samples of them.` : []);
  const runSummary = report.outcome ? describeOutcome(report.outcome).flatMap((text) => text.split("\n")) : [];
  const sections = [columns([headings, ...rows]), remarks, summaryLines(report), runSummary].filter(
    ({ length }) => length > 0,
  );
  // Names come from files and servers, and must not be able to steer a terminal.
  return sections.map((section) => section.map((line) => line.replace(/\p{Cc}/gu, "\uFFFD")).join("\n")).join("\n\n");
}

function summaryLines(report: Report): string[] {
  const { settings, load, atThisMoment } = report;
  const show = (resource: Resource, amount: number) =>
    `${formatAmount(resource, Math.abs(amount))} of ${resource === "cpu" ? "CPU" : resource}`;
  const totals = resources.flatMap((resource) => {
    const freed = totalFreed(report)[resource];
    return freed === 0 ? [] : `${freed > 0 ? "Frees" : "Requests another"} ${show(resource, freed)}.`;
  });
  const metrics = describeMetrics(report);
  const summary = [[`Strategy ${settings.strategy}${metrics && ` (${metrics})`}.`, ...totals].join(" ")];
  const spare = resources.flatMap((resource) =>
    atThisMoment && atThisMoment[resource] > 0 ? show(resource, atThisMoment[resource]) : [],
  );
  if (spare.length > 0) summary.push(`If a history bears this moment's use out, that frees ${spare.join(" and ")}.`);
  if (!load) return summary;
  const latency = `p50 ${milliseconds(load.latencies["50th"])}, p99 ${milliseconds(load.latencies["99th"])}`;
  return [...summary, `Load: ${load.requests} requests, ${percent(load.success)} successful, ${latency}.`];
}
