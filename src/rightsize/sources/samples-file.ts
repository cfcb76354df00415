import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { type Options, parse } from "csv-parse/sync";
import { InputError, messageOf } from "../../errors.js";
import { getOrInsert } from "../../group-by.js";
import { readAtMost } from "../../host/files.js";
import { MiB, type Resource, resources, type Series, toAmount, type Usage } from "../usage.js";
import type { Workload } from "../workloads.js";
import { parseUnit, quote } from "./cells.js";
import { HeadingMatcher } from "./headings.js";
import { checkUnitless, type SampleColumn, settleMarks } from "./sample-column.js";
import { SampleFile } from "./sample-layouts.js";
import { findTimes, isTotal, learnDateOrder, mostRowsAboveData, Table, type TimeColumns } from "./sample-table.js";

const largestFile = 256 * MiB;
const longestRow = MiB;
/** The comma comes last, since a file that is separated by any other may have commas in its numbers. */
const separators = ["\t", ";", "|", ","];
const dialect: Options = {
  bom: true,
  record_delimiter: ["\r\n", "\n", "\r"],
  trim: true,
  relax_column_count: true,
  relax_quotes: true,
  max_record_size: longestRow,
};

interface Context {
  /** The manifest's. They tell a pod's name from a workload's, and a likely number from an unlikely one. */
  workloads?: readonly Workload[];
  /** Of the numbers that have none in their file, such as `MiB`. */
  units?: Partial<Record<Resource, string>>;
}

/** Reads a samples file of memory, one of CPU, or both. Columns of the same container are replicas. */
export async function readSamples(paths: Partial<Record<Resource, string>>, context: Context = {}): Promise<Usage[]> {
  const matcher = new HeadingMatcher(context.workloads ?? []);
  const usages = new Map<string, Usage>();
  for (const resource of resources) {
    const path = paths[resource];
    if (path === undefined) continue;
    const file = new SampleFile(resource, givenUnit(resource, context.units?.[resource]));
    const columns = await readColumns(path, file, matcher).catch((error) => {
      throw new InputError(`${path}: ${messageOf(error).slice(0, 400)}`);
    });
    for (const column of columns) {
      const names = matcher.namesFor(column.heading);
      const key = [names.namespace, names.workload, names.container].join("/").toLowerCase();
      const usage = getOrInsert(usages, key, () => names);
      usage[resource] ??= { metric: "samples file", replicas: [] };
      usage[resource].replicas.push(inTimeOrder(column));
    }
  }
  return [...usages.values()];
}

function givenUnit(resource: Resource, text?: string): number | undefined {
  const unit = text === undefined ? undefined : parseUnit(resource, text);
  if (unit || text === undefined) return unit;
  const choices = resource === "memory" ? "bytes, KiB, MiB, GiB, kB, MB or GB" : "cores or millicores";
  throw new InputError(`${quote(text)} is not a unit of ${resource}. Give ${choices}.`);
}

async function readColumns(path: string, file: SampleFile, matcher: HeadingMatcher): Promise<SampleColumn[]> {
  const bytes = await readBytes(path);
  const { delimiter, times } = detectShape(bytes);
  if (times.localDates)
    parse(bytes, { ...dialect, delimiter, on_record: (cells) => void learnDateOrder(times, cells) });
  const table = new Table(file, times);
  parse(bytes, { ...dialect, delimiter, on_record: (cells, { lines }) => void table.add(cells, lines) });
  if (!bytes.subarray(-2).some((byte) => byte === 0x0a || byte === 0x0d)) table.checkLastRow();
  const columns = ofContainers(table.finish()).filter((column) => !isTotal(column) || matcher.find(column.heading));
  settleMarks(columns, String(delimiter));
  checkUnitless(columns, ({ heading }) => {
    const containers = matcher.find(heading)?.containers ?? [];
    const { resources } = containers.find(({ name }) => name === (heading.container ?? name)) ?? {};
    return toAmount(file.resource, resources?.requests?.[file.resource] ?? resources?.limits?.[file.resource] ?? 0);
  });
  return columns;
}

async function readBytes(path: string): Promise<Buffer> {
  // A pipe has no size until it has been read.
  const bytes = (await stat(path)).size <= largestFile && (await readAtMost(createReadStream(path), largestFile));
  if (bytes) return bytes;
  throw new Error(`it is larger than ${largestFile / MiB} MiB. Split it by columns, or thin out its rows.`);
}

/** The separator that sets the times apart in the first rows, and where they are. */
function detectShape(bytes: Buffer): { delimiter: string | string[]; times: TimeColumns } {
  const firstRows = { ...dialect, skip_records_with_error: true, skip_records_with_empty_values: true };
  const start = bytes.subarray(0, 2 * longestRow);
  for (const delimiter of separators.filter((separator) => start.includes(separator))) {
    const times = findTimes(parse(start, { ...firstRows, delimiter, to: mostRowsAboveData + 1 }));
    if (times) return { delimiter, times };
  }
  return { delimiter: separators, times: { time: 0 } };
}

/** An export from Prometheus may hold series that must not be pooled with the containers' own. */
function ofContainers(columns: SampleColumn[]): SampleColumn[] {
  for (const label of ["cluster", "metric"] as const) {
    const values = [...new Set(columns.flatMap(({ heading }) => heading.labelled?.[label] || []))];
    if (values.length > 1) throw new Error(`it has several ${label}s: ${values.map(quote).join(", ")}. Export one.`);
    const counter = label === "metric" && values.find((metric) => metric.endsWith("_total"));
    if (counter) throw new Error(`${quote(counter)} is a counter. Export its rate().`);
  }
  // cAdvisor also has a series for each pod's sandbox, and one for its sum.
  const own = columns.filter(({ heading }) => heading.container !== "POD");
  const itemised = new Set(own.flatMap(({ heading }) => (heading.container ? heading.name : [])));
  return own.filter(({ heading }) => heading.container || !heading.labelled || !itemised.has(heading.name));
}

function inTimeOrder({ times, values }: Series): Series {
  const at = (index: number) => times[index] ?? 0;
  if (times.every((time, index) => index === 0 || at(index - 1) <= time)) return { times, values };
  const order = [...times.keys()].sort((a, b) => at(a) - at(b));
  return { times: order.map(at), values: order.map((index) => values[index] ?? 0) };
}
