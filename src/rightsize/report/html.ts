import { html, raw } from "hono/html";
import type { LoadReport } from "../../load/index.js";
import { formatAmount, MiB, type Resource, resources } from "../usage.js";
import { drawChart, type Markup } from "./chart.js";
import { describeOutcome, type Outcome } from "./outcome.js";
import {
  describeMetrics,
  formatFigures,
  type Line,
  milliseconds,
  percent,
  type Report,
  remarksOn,
  reportLines,
  totalFreed,
} from "./report.js";
import { stylesheet } from "./style.js";

const titles: Record<Resource, string> = { memory: "Memory", cpu: "CPU" };

/** One page that loads nothing and runs no script. The `html` tag escapes every value that is put into it. */
export function reportHtml(report: Report): string {
  const lines = reportLines(report);
  const metrics = describeMetrics(report);
  return String(html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="sendan-format-version" content="1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Right-sizing report</title>
<style>${raw(stylesheet)}</style>
<main>
  <p class="brand">SENDAN</p>
  <h1>Right-sizing report</h1>
  <p>Strategy ${report.settings.strategy}, dead band ${percent(report.settings.deadBand)}${metrics && ` (${metrics})`}</p>
  ${totals(report, lines)}
  ${overview(lines)}
  ${report.outcome && runSummary(report.outcome)}
  ${report.load && latency("Latency under load", report.load)}
  ${report.outcome?.verification && latency("Latency with the new requests", report.outcome.verification.load)}
  ${lines.map(details)}
  ${report.diff && changes(report.diff)}
</main>
</html>
`);
}

function totals(report: Report, lines: Line[]): Markup {
  const count = (...actions: string[]) => lines.filter(({ advice }) => actions.includes(advice.action)).length;
  const amounts = resources
    .filter((resource) => lines.some((line) => line.resource === resource))
    .map((resource) => {
      const freed = totalFreed(report)[resource];
      return [`${titles[resource]} ${freed < 0 ? "added" : "freed"}`, formatAmount(resource, Math.abs(freed))];
    });
  const counts = {
    "Requests to change": `${count("raise", "lower", "set")} of ${lines.length}`,
    Skipped: count("skip"),
  };
  return html`<dl class="totals">${terms({ ...Object.fromEntries(amounts), ...counts })}</dl>`;
}

function overview(lines: Line[]): Markup {
  const headings = ["Container", "Resource", "Action", "Current", "New", "Typical", "Peak"];
  const rows = lines.map((line, index) => {
    const { current, recommended, typical, peak } = formatFigures(line);
    const name = html`<a href="#line-${index}">${line.name}</a>`;
    const cells = [name, titles[line.resource], badge(line), current, recommended, typical, peak];
    return html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`;
  });
  return html`<section><table><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr>${rows}</table></section>`;
}

function details(line: Line, index: number): Markup {
  const { typical, peak, gap, above, span } = formatFigures(line);
  const { analysis } = line.advice;
  const figures = { Typical: typical, Peak: peak, "Mean gap (range)": gap, "Time above the new request": above };
  const remarks = remarksOn(line).map((remark) => html`<li>${remark}</li>`);
  return html`<section id="line-${index}">
    <h2>${line.name} <small>${titles[line.resource]}</small> ${badge(line)}</h2>
    ${analysis && html`<dl>${terms({ ...figures, Samples: analysis.samples, Span: span })}</dl>${useChart(line)}`}
    ${remarks.length > 0 && html`<ul>${remarks}</ul>`}
  </section>`;
}

function useChart({ name, resource, advice: { series, current, recommended, action, analysis } }: Line): Markup {
  return drawChart({
    title: `${titles[resource]} use of ${name}`,
    curves: series.map((replica) => ({ series: replica, style: "use" })),
    levels: [
      ...(current ? [{ value: current, label: "current", style: "old" }] : []),
      ...(recommended && action !== "keep" ? [{ value: recommended, label: "new", style: "new" }] : []),
    ],
    unit: resource === "memory" ? MiB : 1,
    format: (value) => formatAmount(resource, value),
    startUpMs: analysis?.startUp?.durationMs,
  });
}

function runSummary(outcome: Outcome): Markup {
  return html`<section><h2>The run</h2><ul>${describeOutcome(outcome).map((text) => html`<li>${text}</li>`)}</ul></section>`;
}

function latency(heading: string, load: LoadReport): Markup {
  const { timeline, latencies, requests, success, achieved_rate, asked_rate } = load;
  const curve = (key: "p50" | "p99", style: string) => ({
    series: { times: timeline.map(({ second }) => second * 1000), values: timeline.map((point) => point[key]) },
    style,
  });
  const curves = [curve("p99", "slow"), curve("p50", "use")];
  const figures = {
    Requests: requests,
    "Rate (asked)": `${achieved_rate.toFixed(1)}/s (${asked_rate.toFixed(1)}/s)`,
    Successful: percent(success),
    p50: html`<span class="use">${milliseconds(latencies["50th"])}</span>`,
    p99: html`<span class="slow">${milliseconds(latencies["99th"])}</span>`,
  };
  return html`<section><h2>${heading}</h2><dl>${terms(figures)}</dl>
    ${timeline.length > 0 && drawChart({ title: "Latency", curves, levels: [], unit: 1e6, format: milliseconds })}</section>`;
}

function changes(diff: string): Markup {
  const lineStyle = (line: string) => (line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "old");
  const lines = diff.split(/(?<=\n)/).map((line) => html`<span class="${lineStyle(line)}">${line}</span>`);
  return html`<section><h2>Changes to the manifest</h2><pre>${lines}</pre></section>`;
}

function badge({ advice: { action } }: Line): Markup {
  return html`<span class="action ${action}">${action}</span>`;
}

function terms(figures: Record<string, string | number | Markup>): Markup[] {
  return Object.entries(figures).map(([term, value]) => html`<div><dt>${term}</dt><dd>${value}</dd></div>`);
}
