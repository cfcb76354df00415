import { isQuantity, toNanos } from "../../kube/objects/quantity.js";
import { parseLogTime } from "../../load/log-time.js";
import { milliByteWarning, type Resource, resources, toAmount } from "../usage.js";

export type Mark = "." | ",";

const plainNumber = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
/** A number that can be read in only one way. Nearly every cell is one, so it is tried first. */
const usualNumber = /^(?![1-9]\d{0,2}\.\d{3}$)\d{1,13}(\.\d{1,20})?$/;
const numberAndUnit = /^\+?((?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)\s?([a-z]*)$/i;
const noSample = /^(|[-–—]|nan|na|n\/a|#n\/a|null|nil|none|undefined|no data)$/i;
/** No time or amount is longer, so no pattern is tried on a longer cell. */
const longestValue = 100;
/** As seconds, this is in the year 5138. As milliseconds, it is in 1973. */
const surelyMilliseconds = 1e11;
const lastTime = Date.UTC(9999, 0);

/** Milliseconds for a cell of seconds, or of a time as logs write it, which may here stop at the day or the minute. */
export function parseTime(cell: string): number | undefined {
  if (cell.length > longestValue) return undefined;
  const number = withDecimalPoint(cell);
  if (plainNumber.test(number)) {
    const time = Number(number) * (Number(number) < surelyMilliseconds ? 1000 : 1);
    return Math.abs(time) < lastTime ? time : parseLogTime(number)?.time;
  }
  return parseLogTime(cell.replace(/^[^:]+$/, "$& 00:00").replace(/^[^:]+:\d\d(?!:)/, "$&:00"))?.time;
}

/** `29/12/2026` or `12-29-2026`, which `parseTime` does not read. */
export const localDate = /^(\d\d?)[/-](\d\d?)[/-](\d{4})/;

/** Undoes a spreadsheet's locale where a number has only one reading. `157,286` has two, and stays as it is. */
function withDecimalPoint(cell: string): string {
  return cell
    .replace(/^(\d{1,3})(?:\.(?=\d{3},\d)|,(?=\d{3}\.\d))(\d{3})[.,]/, "$1$2.")
    .replace(/^\d{1,3}(?:([,.])\d{3}(?:\1\d{3})+|(?:[\s'’]\d{3})+)(?!\d)/, (whole) => whole.replace(/\D/g, ""))
    .replace(/^(?![1-9]\d{0,2},\d{3}(?!\d))(\d+),(?=\d)/, "$1.");
}

/** The units that a heading may name, and the quantity's suffix for each. */
const units: Record<Resource, [RegExp, string][]> = {
  memory: [
    [/^(B|[Bb]ytes?)$/, ""],
    [/^kib?$/i, "Ki"],
    [/^mib?$/i, "Mi"],
    [/^gib?$/i, "Gi"],
    [/^tib?$/i, "Ti"],
    [/^kb$/i, "k"],
    [/^mb$/i, "M"],
    [/^gb$/i, "G"],
  ],
  cpu: [
    [/^(cores?|v?cpus?)$/i, ""],
    [/^(m|mCPU|m[Cc]ores?|[Mm]illicores?)$/, "m"],
  ],
};

/** How many bytes or millicores a unit such as `MiB` or `(cores)` is. */
export function parseUnit(resource: Resource, text: string): number | undefined {
  const name = text.replace(/^[([](.*)[)\]]$/, "$1").trim();
  const unit = units[resource].find(([pattern]) => pattern.test(name));
  return unit && toAmount(resource, `1${unit[1]}`);
}

/** Also true of a unit that is of no use here, which is then refused rather than taken for a name. */
export function looksLikeUnit(text: string): boolean {
  return /^(%|percent|[([].*[)\]])$/i.test(text) || resources.some((resource) => parseUnit(resource, text));
}

export interface Sample {
  amount: number;
  /** Neither the cell nor its column names a unit, so it was taken for bytes or cores. */
  unitless: boolean;
  /** The decimal mark that the number shows its file to use. */
  decimalMark?: Mark;
  /** The mark in `1.500` or `1,500`. It was taken for a decimal one, and may separate thousands. */
  unclearMark?: Mark;
}

/** The amount in a cell, nothing for an empty one, or what is wrong with it. A bare number is in its column's unit. */
export function parseSample(resource: Resource, cell: string, unit?: number): Sample | undefined | { problem: string } {
  const scale = resource === "cpu" ? 1000 : 1;
  if (usualNumber.test(cell)) {
    const decimalMark = cell.includes(".") ? "." : undefined;
    return { amount: Number(cell) * (unit ?? scale), unitless: !unit, decimalMark };
  }
  if (isEmpty(cell)) return undefined;
  const unclearMark = /^[1-9]\d{0,2}([.,])\d{3}(?![\d.,]|e[+-]?\d)/i.exec(cell)?.[1] as Mark | undefined;
  const text = unclearMark ? cell.replace(",", ".") : withDecimalPoint(cell);
  const [, digits, suffix = ""] = (cell.length <= longestValue && numberAndUnit.exec(text)) || [];
  const isQuantitySuffix = /^[a-zA-Z]+$/.test(suffix) && isQuantity(digits + suffix);
  const amount = isQuantitySuffix
    ? Number(toNanos(digits + suffix) * BigInt(scale)) / 1e9
    : Number(digits) * (suffix ? (parseUnit(resource, suffix) ?? Number.NaN) : (unit ?? scale));
  if (amount < 2 ** 63) {
    const problem = resource === "memory" && isQuantitySuffix ? milliByteWarning(digits + suffix) : undefined;
    const decimalMark = unclearMark ? undefined : decimalMarkIn(cell);
    return problem ? { problem } : { amount, unitless: !suffix && !unit, decimalMark, unclearMark };
  }
  const forms = resource === "memory" ? "bytes, or a quantity such as 150Mi" : "cores, or a quantity such as 250m";
  return {
    problem: `${quote(cell)} is not an amount. Write ${forms}, with a decimal point and no thousands separator.`,
  };
}

/** A mark that comes twice separates thousands, so the other is the decimal one. */
function decimalMarkIn(cell: string): Mark | undefined {
  const marks = cell.replace(/[^.,]/g, "");
  if (marks.endsWith("..")) return ",";
  return marks.endsWith(",,") ? "." : (marks.at(-1) as Mark | undefined);
}

export function isEmpty(cell: string): boolean {
  return noSample.test(cell);
}

/** Words, and not a number that has gone wrong. */
export function isText(cell: string): boolean {
  return !/^\P{L}{0,3}\d/u.test(cell) && !isEmpty(cell);
}

export function quote(cell: string): string {
  return JSON.stringify(cell.length > 40 ? `${cell.slice(0, 40)}…` : cell);
}
