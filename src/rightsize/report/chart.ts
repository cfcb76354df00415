import { html } from "hono/html";
import { formatDuration, parseDuration } from "../../time.js";
import { largest, smallest } from "../statistics.js";
import type { Series } from "../usage.js";

export type Markup = ReturnType<typeof html>;

interface Chart {
  title: string;
  /** `style` is a class of the page's stylesheet. */
  curves: { series: Series; style: string }[];
  levels: { value: number; label: string; style: string }[];
  /** Ticks fall on round multiples of this. */
  unit: number;
  format: (value: number) => string;
  /** Shaded at the beginning. */
  startUpMs?: number;
}

const [width, height] = [960, 230];
const plot = { left: 64, right: 840, top: 14, bottom: 202 };
const columns = 400;
const labelHeight = 15;
const periods = "1s 5s 15s 30s 1m 2m 5m 15m 30m 1h 3h 6h 12h 1d 2d 7d".split(" ").map(parseDuration);
/** Earlier than 1990, times count from the beginning of a recording and are not dates. */
const earliestDate = Date.UTC(1990, 0);

/** Curves over time, against labelled levels, as SVG. There must be at least one sample. */
export function drawChart({ title, curves, levels, unit, format, startUpMs }: Chart): Markup {
  const first = smallest(curves.flatMap(({ series }) => series.times[0] ?? []));
  const span = largest(curves.flatMap(({ series }) => series.times.at(-1) ?? [])) - first || 1;
  const highest = largest([...curves.map(({ series }) => largest(series.values)), ...levels.map(({ value }) => value)]);
  const tick = unit * roundStep((highest || unit) / unit / 4);
  const ticks = Array.from({ length: Math.floor(highest / tick) + 2 }, (_, index) => index * tick);
  const x = (time: number) => round(plot.left + ((time - first) / span) * (plot.right - plot.left));
  const y = (value: number) => round(plot.bottom - (value / largest(ticks)) * (plot.bottom - plot.top));

  const grid = ticks.map(
    (value) => html`<path class="grid" d="M${plot.left} ${y(value)}H${plot.right}"/>
      <text x="${plot.left - 8}" y="${y(value) + 4}" text-anchor="end">${format(value)}</text>`,
  );
  const period = periods.find((each) => each >= span / 7) ?? span / 4;
  const axis = Array.from({ length: Math.floor(span / period) + 1 }, (_, index) => {
    const time = first + index * period;
    return html`<text x="${x(time)}" y="${height - 8}" text-anchor="middle">${timeLabel(time, first, span)}</text>`;
  });
  const lines = curves.map(({ series, style }) => {
    const points = extremes(series, first, span).map(([time, value]) => `${x(time)} ${y(value)}`);
    return points.length > 0 ? html`<path class="curve ${style}" d="M${points.join("L")}h0"/>` : "";
  });
  let lastLabel = -Infinity;
  const rules = levels
    .toSorted((a, b) => b.value - a.value)
    .map(({ value, label, style }) => {
      lastLabel = Math.max(y(value) + 4, lastLabel + labelHeight);
      return html`<path class="level ${style}" d="M${plot.left} ${y(value)}H${plot.right}"/>
        <text class="${style}" x="${plot.right + 8}" y="${lastLabel}">${label} ${format(value)}</text>`;
    });
  const shaded = x(first + (startUpMs ?? 0)) - plot.left;
  return html`<svg viewBox="0 0 ${width} ${height}" role="img" aria-label="${title}">
    <rect class="start-up" x="${plot.left}" y="${plot.top}" width="${shaded}" height="${plot.bottom - plot.top}"/>
    ${shaded > 60 && html`<text x="${plot.left + 6}" y="${plot.bottom - 6}">start-up</text>`}
    ${grid}${axis}${lines}${rules}</svg>`;
}

/** The lowest and highest sample in each column of the plot, so that a long history stays small and keeps its spikes. */
function extremes({ times, values }: Series, first: number, span: number): [number, number][] {
  const kept = new Map<number, { low: number; high: number }>();
  const at = (index: number) => values[index] ?? 0;
  for (const [index, time] of times.entries()) {
    const column = Math.floor(((time - first) / span) * columns);
    const { low, high } = kept.get(column) ?? { low: index, high: index };
    kept.set(column, { low: at(index) < at(low) ? index : low, high: at(index) > at(high) ? index : high });
  }
  const indexes = [...kept.values()].flatMap(({ low, high }) => [...new Set([low, high])].sort((a, b) => a - b));
  return indexes.map((index) => [times[index] ?? 0, at(index)]);
}

function roundStep(least: number): number {
  const magnitude = 10 ** Math.floor(Math.log10(least));
  return magnitude * ([1, 2, 5].find((step) => step * magnitude >= least) ?? 10);
}

function timeLabel(time: number, first: number, span: number): string {
  if (first < earliestDate || span < 6 * 3_600_000) return formatDuration(time - first);
  return `${new Date(time).toISOString().slice(5, 16).replace("T", " ")} UTC`;
}

function round(coordinate: number): number {
  return Math.round(coordinate * 10) / 10;
}
