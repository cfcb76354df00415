// The samples of one replica as a file gives them, and what only the whole file can settle about their numbers.
import { day } from "../series.js";
import { formatAmount, MiB, type Resource, type Series } from "../usage.js";
import { type Mark, quote, type Sample } from "./cells.js";
import type { Heading } from "./headings.js";

/** No container uses this much, so a number that would come to it has no thousands separator. */
const absurd = { memory: 512 * 1024 * MiB, cpu: 128_000 };
/** A spreadsheet counts days from the end of 1899. These are 1970, 2000 and 2100. */
const dayNumbers = { epoch: 25_569, first: 36_526, last: 73_051 };

export class SampleColumn implements Series {
  times: number[] = [];
  readonly values: number[] = [];
  readonly decimalMarks = new Set<Mark>();
  readonly unclear: { index: number; mark: Mark }[] = [];
  firstUnclear = "";
  /** Of the numbers that have no unit. */
  readonly unitless = { peak: 0, allWhole: true };

  constructor(
    readonly resource: Resource,
    readonly heading: Heading,
    /** As the file has it. */
    readonly title: string,
  ) {}

  add(time: number, { amount, unitless, decimalMark, unclearMark }: Sample, cell: string, line: number): void {
    if (decimalMark) this.decimalMarks.add(decimalMark);
    if (unclearMark && amount * 1000 < absurd[this.resource]) {
      this.unclear.push({ index: this.values.length, mark: unclearMark });
      this.firstUnclear ||= `line ${line}, column ${this.title}: ${quote(cell)}`;
    }
    if (unitless) {
      this.unitless.peak = Math.max(this.unitless.peak, amount);
      this.unitless.allWhole &&= amount % 1000 === 0;
    }
    this.times.push(time);
    this.values.push(amount);
  }
}

/** `1.500` is read as the file's other numbers are written. */
export function settleMarks(columns: readonly SampleColumn[], separator: string): void {
  const marks = new Set(columns.flatMap(({ decimalMarks }) => [...decimalMarks]));
  for (const { resource, values, unclear, firstUnclear } of columns) {
    const least = resource === "memory" ? 10 * MiB : 10;
    // As a program prints them, with three decimals each.
    const isPrinted =
      separator === "," &&
      unclear.length === values.length &&
      unclear.every(({ index, mark }) => mark === "." && (values[index] ?? 0) >= least);
    if (unclear.length > 0 && marks.size !== 1 && !isPrinted) {
      throw new Error(
        `${firstUnclear} is ambiguous: its mark may separate thousands or decimals. Save numbers without thousands separators, and with other than three decimals.`,
      );
    }
    for (const { index, mark } of marks.size === 1 ? unclear : []) {
      if (!marks.has(mark)) values[index] = Math.round((values[index] ?? 0) * 1e6) / 1000;
    }
  }
}

/** Times that were read as seconds are days if they lie in this century's day numbers, less than one apart. */
export function settleDayNumbers(columns: readonly SampleColumn[]): void {
  let closest = Infinity;
  for (const { times } of columns) {
    for (const [index, time] of times.entries()) {
      if (time / 1000 < dayNumbers.first || time / 1000 > dayNumbers.last) return;
      closest = Math.min(closest, Math.abs(time - (times[index - 1] ?? Infinity)) || Infinity);
    }
  }
  if (closest > 1000) return;
  if (closest === 1000) {
    throw new Error(
      "its times may be seconds or a spreadsheet's day numbers. Format them as dates, or head them time (s) or time (days).",
    );
  }
  readTimesAsDays(columns);
}

export function readTimesAsDays(columns: readonly SampleColumn[]): void {
  for (const column of columns) {
    column.times = column.times.map((time) => 1000 * Math.round(((time / 1000 - dayNumbers.epoch) * day) / 1000));
  }
}

/** A number with no unit is bytes or cores. It is refused where that is far-fetched, for it or beside its request. */
export function checkUnitless(columns: readonly SampleColumn[], requestFor: (column: SampleColumn) => number): void {
  const filePeak = columns.reduce((peak, { unitless }) => Math.max(peak, unitless.peak), 0);
  const allWhole = columns.every(({ unitless }) => unitless.allWhole);
  for (const column of columns.filter(({ unitless }) => unitless.peak > 0)) {
    const [{ peak }, request] = [column.unitless, requestFor(column)];
    const beside = request ? `, beside a request of ${formatAmount(column.resource, request)}` : "";
    const refusal = (reading: string, flag: string, heading: string) =>
      new Error(
        `column ${column.title} has no unit, and its largest number would be ${reading}${beside}. Name the unit with ${flag}, or in the heading, as in web (${heading}).`,
      );
    if (column.resource === "memory") {
      // As KiB, 32Mi of bytes would be 32Gi. A file with such a number is in bytes throughout.
      const isTiny = peak < MiB / 16 || filePeak < MiB || (filePeak < 32 * MiB && peak < request / 100);
      if (isTiny) throw refusal(`only ${Math.round(peak)} bytes`, "--samples-unit", "MiB");
    } else {
      // Measured cores have decimals, and millicores seldom do.
      const most = request ? Math.max(8 * request, allWhole ? 4000 : 8000) : allWhole ? 16_000 : absurd.cpu;
      if (peak > most) throw refusal(`${peak / 1000} cores`, "--cpu-samples-unit", "millicores");
    }
  }
}
