import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { type Options, parse } from "csv-parse/sync";
import { InputError, messageOf } from "../../errors.js";
import { readAtMost } from "../../host/files.js";
import { MiB, mostSamples, type Resource, type Series, type Usage } from "../usage.js";
import { looksLikeUnit, parseSample, parseTime, parseUnit, quote } from "./cells.js";

const largestFile = 256 * MiB;
const longestRow = MiB;
const mostColumns = 10_000;
const mostRowsAboveData = 20;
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

interface Row {
  cells: string[];
  line: number;
}

interface Column extends Series {
  heading: string;
  unit?: number;
}

/** Reads a samples file of memory, one of CPU, or both. Columns with the same heading are replicas. */
export async function readSamples(paths: Partial<Record<Resource, string>>): Promise<Usage[]> {
  const usages = new Map<string, Usage>();
  for (const resource of ["memory", "cpu"] as const) {
    const path = paths[resource];
    for (const { heading, ...series } of path === undefined ? [] : await readColumns(path, resource)) {
      const usage = usages.get(heading) ?? namedBy(heading);
      usages.set(heading, usage);
      usage[resource] ??= { metric: "samples file", replicas: [] };
      usage[resource].replicas.push(inTimeOrder(series));
    }
  }
  return [...usages.values()];
}

async function readColumns(path: string, resource: Resource): Promise<Column[]> {
  const table = new Table(resource);
  try {
    const bytes = await readBytes(path);
    parse(bytes, {
      ...dialect,
      delimiter: separatorOf(bytes) ?? separators,
      on_record: (cells, { lines }) => void table.add({ cells, line: lines }),
    });
    if (!bytes.subarray(-2).some((byte) => byte === 0x0a || byte === 0x0d)) table.checkLastRow();
    return table.finish();
  } catch (error) {
    throw new InputError(`${path}: ${messageOf(error).slice(0, 400)}`);
  }
}

async function readBytes(path: string): Promise<Buffer> {
  // A pipe has no size until it has been read.
  const bytes = (await stat(path)).size <= largestFile && (await readAtMost(createReadStream(path), largestFile));
  if (bytes) return bytes;
  throw new Error(`it is larger than ${largestFile / MiB} MiB. Split it by columns, or thin out its rows.`);
}

/** The separator that follows the time in the first rows of samples. */
function separatorOf(bytes: Buffer): string | undefined {
  const firstRows = { ...dialect, skip_records_with_error: true, skip_records_with_empty_values: true };
  return separators.find((delimiter) =>
    parse(bytes.subarray(0, 2 * longestRow), { ...firstRows, delimiter, to: mostRowsAboveData + 1 }).some(
      ([first = "", ...rest]) => rest.length > 0 && parseTime(first) !== undefined,
    ),
  );
}

/** Takes rows one by one. Titles and empty rows may stand above the header, and empty rows and comments anywhere. */
class Table {
  private readonly above: Row[] = [];
  private columns?: Column[];
  private lastRow?: Row;
  private samples = 0;

  constructor(private readonly resource: Resource) {}

  add(row: Row): void {
    const [first = ""] = row.cells;
    if (row.cells.every((cell) => cell === "") || (this.columns && first.startsWith("#"))) return;
    const time = parseTime(first);
    // A title may be a date.
    if (time === undefined || !(this.columns || namesColumns(this.above.at(-1)) || namesColumns(row))) {
      if (this.columns) throw notATime(row);
      if (this.above.push(row) > mostRowsAboveData) this.finish();
      return;
    }
    this.columns ??= this.header(row);
    this.addSamples(this.columns, time, row);
    this.lastRow = row;
  }

  /** Spreadsheets leave out the empty cells at the end of a row, but they do end its line. */
  checkLastRow(): void {
    const { columns = [], lastRow } = this;
    if (lastRow && lastRow.cells.length < widthOf(columns)) throw wrongWidth(lastRow, columns, "Is it cut short?");
  }

  finish(): Column[] {
    if (this.columns) return this.columns.filter(({ heading }) => heading !== "");
    const [, row] = this.above.filter(({ cells }) => cells.length > 1);
    throw row ? notATime(row) : new Error("it has no samples. Write a header such as time,web/app, and then rows.");
  }

  private header(firstData: Row): Column[] {
    const filled = ({ cells }: Row) => cells.filter(Boolean).length;
    const unitCells = this.above.at(-1)?.cells.slice(1).filter(Boolean) ?? [];
    const hasUnits = unitCells.length > 0 && unitCells.every(looksLikeUnit) && namesColumns(this.above.at(-2));
    const units = hasUnits ? this.above.pop() : undefined;
    const last = this.above.at(-1);
    if (!last || !namesColumns(last)) {
      throw new Error(`line ${firstData.line}: the row above it must name the columns, as in time,web/app.`);
    }
    const earlier = this.above.at(-2);
    const isSample = (cell: string) => typeof parseSample(this.resource, cell) !== "object";
    // Otherwise a first row of samples with a bad time would pass for the header.
    if (earlier && filled(earlier) >= filled(last) && last.cells.slice(1).every(isSample)) throw notATime(last);
    if (last.cells.length > mostColumns) throw new Error(`it has more than ${mostColumns} columns. Split it.`);
    return last.cells.slice(1).map((cell, index) => {
      const [name, beside] = splitHeading(cell);
      const heading = name.split("/").map((part) => part.trim());
      if (cell && (heading.length > 3 || heading.includes("") || /\p{Cc}/u.test(cell))) {
        throw new Error(`line ${last.line}: ${quote(cell)} is not a heading. Write workload/container, or workload.`);
      }
      const [unit, under] = [this.unit(beside, last), units && this.unit(units.cells[index + 1], units)];
      if (unit && under && unit !== under) {
        throw new Error(`line ${last.line}: ${quote(cell)} has another unit in the row under it. Keep one.`);
      }
      return { heading: heading.join("/"), unit: unit ?? under, times: [], values: [] };
    });
  }

  private unit(text: string | undefined, { line }: Row): number | undefined {
    if (!text) return undefined;
    const unit = parseUnit(this.resource, text);
    if (unit) return unit;
    const examples = this.resource === "memory" ? "bytes, MiB or GB" : "cores or millicores";
    throw new Error(`line ${line}: ${quote(text)} is not a unit of ${this.resource}. Use one such as ${examples}.`);
  }

  private addSamples(columns: Column[], time: number, { cells, line }: Row): void {
    if (cells.some((cell, index) => index > 0 && cell && !columns[index - 1]?.heading)) {
      throw wrongWidth({ cells, line }, columns, "Head every column, and write numbers without commas.");
    }
    for (const [index, column] of columns.entries()) {
      const sample = parseSample(this.resource, cells[index + 1] ?? "", column.unit);
      if (typeof sample === "object") throw new Error(`line ${line}, column ${column.heading}: ${sample.problem}`);
      if (sample === undefined) continue;
      if (++this.samples > mostSamples)
        throw new Error(`it has more than ${mostSamples} samples. Split it by columns.`);
      column.times.push(time);
      column.values.push(sample);
    }
  }
}

/** The name and the unit in `web (MiB)`, `web [MiB]` or `web MiB`. */
function splitHeading(cell: string): [name: string, unit?: string] {
  const bracket = cell.search(/[([]/);
  const start = bracket < 0 ? cell.lastIndexOf(" ") + 1 : bracket;
  const [name, unit] = [cell.slice(0, start).trim(), cell.slice(start)];
  return name && !name.endsWith("/") && looksLikeUnit(unit) ? [name, unit] : [cell];
}

/** The column of times needs no heading: pandas writes none. */
function namesColumns(row?: Row): boolean {
  return row?.cells.slice(1).some(Boolean) ?? false;
}

function widthOf(columns: Column[]): number {
  return columns.findLastIndex(({ heading }) => heading !== "") + 2;
}

function wrongWidth({ cells, line }: Row, columns: Column[], hint: string): Error {
  return new Error(`line ${line} has ${cells.length} cells under ${widthOf(columns)} headings. ${hint}`);
}

function notATime({ cells: [first = ""], line }: Row): Error {
  const why = /^\d\d?[/-]\d\d?[/-]\d/.test(first) ? ": such dates put either the day or the month first" : "";
  return new Error(
    `line ${line}: ${quote(first)} is not a time${why}. The first column holds seconds, or RFC 3339 (2025-01-31T12:00:00Z).`,
  );
}

function namedBy(heading: string): Usage {
  const [first = "", second, third] = heading.split("/");
  if (second !== undefined && third !== undefined) return { namespace: first, workload: second, container: third };
  return { workload: first, container: second };
}

function inTimeOrder({ times, values }: Series): Series {
  const at = (index: number) => times[index] ?? 0;
  if (times.every((time, index) => index === 0 || at(index - 1) <= time)) return { times, values };
  const order = [...times.keys()].sort((a, b) => at(a) - at(b));
  return { times: order.map(at), values: order.map((index) => values[index] ?? 0) };
}
