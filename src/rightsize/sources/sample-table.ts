// Finds the header, the times and the samples among all else that a spreadsheet holds.
import { isEmpty, isText, localDate, looksLikeUnit, parseSample, parseTime, quote } from "./cells.js";
import { readTimesAsDays, type SampleColumn, settleDayNumbers } from "./sample-column.js";
import { type Layout, layoutFor, mostColumns, type Row, type SampleFile, wrongWidth } from "./sample-layouts.js";

export const mostRowsAboveData = 20;
const longestFooter = 10;
const longestCell = 16 * 1024;

const timeHeading = /^[_@]?(t|ts|time|date|date[ _]?time|time[ _]?stamp)($|[ _(])/i;
const counterHeading = /^(|#|no\.?|nr\.?|index|row)$/i;
const summary = /^((grand |sub-?)?totals?|sum|average|avg|mean|median|max(imum)?|min(imum)?|count)\b/i;
const clock = /^\d\d?:\d\d/;

/** Where a file keeps its times. */
export interface TimeColumns {
  time: number;
  /** The time of day, if that has a column of its own. */
  clock?: number;
  /** Row numbers, as pandas writes them. */
  counter?: number;
  /** Present if the dates put the year last. `rewrite` reorders them, once some date has shown which part is the day. */
  localDates?: { rewrite?: string };
}

/** By its heading, or else the first column of dates, or else the first column if that has numbers. */
export function findTimes(rows: string[][]): TimeColumns | undefined {
  const isTime = (cell = "") => parseTime(cell) !== undefined || localDate.test(cell);
  const isDate = (cell: string) => /\d[-/:]|\d\.\d+\.\d{4}/.test(cell) && isTime(cell);
  const wide = rows.filter((cells) => cells.length > 1);
  for (const [index, header] of wide.entries()) {
    for (const cells of wide.slice(index + 1, index + 3)) {
      const time = header.findIndex((cell, column) => timeHeading.test(cell) && isTime(cells[column]));
      if (time >= 0) return around(time, header, cells);
    }
  }
  // The last of the rows is one of samples, if any is.
  const data = wide.findLast((cells) => isTime(cells[0]) || cells.some(isDate));
  const header = wide.findLast((cells) => data && cells.length >= data.length && !cells.some(isTime)) ?? [];
  return data && around(Math.max(0, data.findIndex(isDate)), header, data);
}

function around(time: number, header: string[], data: string[]): TimeColumns {
  const hasClock = !data[time]?.includes(":") && clock.test(data[time + 1] ?? "");
  const hasCounter = time > 0 && counterHeading.test(header[0] ?? "?");
  return {
    time,
    clock: hasClock ? time + 1 : undefined,
    counter: hasCounter ? 0 : undefined,
    localDates: localDate.test(data[time] ?? "") ? {} : undefined,
  };
}

/** A number over 12 is a day. */
export function learnDateOrder({ time, localDates }: TimeColumns, cells: string[]): void {
  const [, first, second] = localDate.exec(cells[time] ?? "") ?? [];
  if (localDates && Number(first) > 12) localDates.rewrite ??= "$3-$2-$1";
  if (localDates && Number(second) > 12) localDates.rewrite ??= "$3-$1-$2";
}

type TimedRow = Row & { time: string };

/** Takes rows one by one. Titles may stand above the header, totals and footers below, and comments anywhere. */
export class Table {
  readonly #above: TimedRow[] = [];
  readonly #layouts: Layout[] = [];
  #header?: TimedRow;
  #timeUnit = "";
  #lastRow?: TimedRow;
  /** A row with no time. It is a footer, unless more samples follow. */
  #footer?: TimedRow;

  constructor(
    private readonly file: SampleFile,
    private readonly times: TimeColumns,
  ) {}

  add(cells: string[], line: number): void {
    const long = cells.find((cell) => cell.length > longestCell);
    if (long) throw new Error(`line ${line}: the cell ${quote(long)} is longer than 16 KiB. Is a quote left open?`);
    if (cells.every((cell) => cell === "") || (this.#header && cells[0]?.startsWith("#") && isText(cells[0]))) return;
    const row = this.#timed(cells, line);
    const time = parseTime(row.time);
    if (this.#header && time === undefined) {
      this.#addOther(row, this.#header);
      return;
    }
    if (summary.test(row.time) && namesColumns(this.#above.at(-1)) && !row.cells.some(isText)) return;
    // A title may be a date.
    if (time === undefined || !(this.#header || namesColumns(this.#above.at(-1)) || namesColumns(row))) {
      if (this.#above.push(row) > mostRowsAboveData) throw this.#noSamples();
      return;
    }
    if (this.#footer) throw notATime(this.#footer);
    if (!this.#header) this.#begin(row);
    this.#layouts.at(-1)?.add(time, row);
    this.#lastRow = row;
  }

  /** For a file with no final line end. If its last row is also short of cells, the file was cut off. */
  checkLastRow(): void {
    const [header, row] = [this.#header, this.#lastRow];
    if (header && row && !this.#footer && row.cells.length <= header.cells.findLastIndex(Boolean)) {
      throw wrongWidth(row, header, "Is it cut short?");
    }
  }

  finish(): SampleColumn[] {
    const columns = this.#layouts.flatMap((layout) => layout.finish());
    if (columns.length === 0) throw this.#noSamples();
    if (/\bdays?\b/i.test(this.#timeUnit)) readTimesAsDays(columns);
    else if (!/[\s_([](s|secs?|seconds)\b/i.test(this.#timeUnit)) settleDayNumbers(columns);
    return columns;
  }

  #timed(cells: string[], line: number): TimedRow {
    const { time, clock, counter, localDates } = this.times;
    const text = clock === undefined ? (cells[time] ?? "") : `${cells[time] ?? ""} ${cells[clock] ?? ""}`.trim();
    return {
      time: localDates?.rewrite ? text.replace(localDate, localDates.rewrite) : text,
      cells: cells.filter((_, at) => at !== time && at !== clock && at !== counter),
      line,
    };
  }

  #addOther(row: TimedRow, header: TimedRow): void {
    if (row.time === header.time && row.cells.some(isText)) {
      // Files that were joined have a header each.
      this.#footer = undefined;
      if (row.cells.join() === header.cells.join()) return;
      this.#header = undefined;
      this.#above.splice(0, Infinity, row);
    } else if (/^\d/.test(row.time)) throw notATime(row);
    else if (!summary.test(row.time || (row.cells.find(Boolean) ?? ""))) this.#footer ??= row;
    if (this.#footer && row.line - this.#footer.line > longestFooter) throw notATime(this.#footer);
  }

  #begin(firstData: TimedRow): void {
    const above = this.#above;
    const filled = ({ time, cells }: TimedRow) => [time, ...cells].filter(Boolean).length;
    const unitCells = above.at(-1)?.cells.filter(Boolean) ?? [];
    const hasUnits =
      unitCells.length > 0 &&
      unitCells.every((cell) => isEmpty(cell) || looksLikeUnit(cell)) &&
      namesColumns(above.at(-2));
    const units = hasUnits ? above.pop() : undefined;
    const [earlier, header] = [above.at(-2), above.at(-1)];
    if (!header || !namesColumns(header)) {
      throw new Error(`line ${firstData.line}: the row above it must name the columns, as in time,web/app.`);
    }
    const isSample = (cell: string) => !("problem" in (parseSample(this.file.resource, cell) ?? {}));
    // Otherwise a first row of samples with a bad time would pass for the header.
    if (earlier && filled(earlier) >= filled(header) && header.cells.every(isSample)) throw notATime(header);
    if (header.cells.length >= mostColumns) throw new Error(`it has more than ${mostColumns} columns. Split it.`);
    this.#header = header;
    this.#timeUnit = `${header.time} ${units?.time ?? ""}`;
    this.#layouts.push(layoutFor(this.file, header, firstData, units));
  }

  #noSamples(): Error {
    const [, row] = this.#above.filter(({ cells }) => cells.length > 0);
    if (row && !this.#header) return notATime(row);
    return new Error("it has no samples. Write a header such as time,web/app, and then rows.");
  }
}

/** The column of times needs no heading: pandas writes none. */
function namesColumns(row?: Row): boolean {
  return row?.cells.some(Boolean) ?? false;
}

function notATime({ time, line }: TimedRow): Error {
  const why = /^\d\d?[/-]\d\d?[/-]\d/.test(time) ? ": such dates put either the day or the month first" : "";
  return new Error(
    `line ${line}: ${quote(time)} is not a time${why}. A column must hold seconds, or RFC 3339 (2025-01-31T12:00:00Z).`,
  );
}

/** A spreadsheet's sum of the other columns. */
export function isTotal({ title }: SampleColumn): boolean {
  return /^((grand )?total|sum)$/i.test(title);
}
