// The two ways to lay samples out: a column for each replica, or a row for each sample.
import { messageOf } from "../../errors.js";
import { mostSamples, type Resource } from "../usage.js";
import { isEmpty, isText, parseSample, parseTime, parseUnit, quote } from "./cells.js";
import { fromLabels, type Heading, labelColumns, parseHeading, splitUnit } from "./headings.js";
import { SampleColumn } from "./sample-column.js";

export const mostColumns = 10_000;

/** A row without its time. */
export interface Row {
  cells: string[];
  line: number;
}

export interface Layout {
  add(time: number, row: Row): void;
  finish(): SampleColumn[];
}

/** What all the tables of one file share. */
export class SampleFile {
  #samples = 0;

  /** `unit` is that of bare numbers under a heading that names none. */
  constructor(
    readonly resource: Resource,
    private readonly unit?: number,
  ) {}

  count(): void {
    if (++this.#samples > mostSamples) throw new Error(`it has more than ${mostSamples} samples. Split it by columns.`);
  }

  /** The unit in a column's heading, or in the row under it. */
  unitIn(header: Row, index: number, units?: Row): number | undefined {
    const title = header.cells[index] ?? "";
    const beside = this.#parse(splitUnit(title)[1], header);
    const under = units && !isEmpty(units.cells[index] ?? "") ? this.#parse(units.cells[index], units) : undefined;
    if (beside && under && beside !== under) {
      throw new Error(`line ${header.line}: ${quote(title)} has another unit in the row under it. Keep one.`);
    }
    return beside ?? under ?? this.unit;
  }

  #parse(text: string | undefined, { line }: Row): number | undefined {
    const unit = text ? parseUnit(this.resource, text) : undefined;
    if (unit || !text) return unit;
    const examples = this.resource === "memory" ? "bytes, MiB or GB" : "cores or millicores";
    throw new Error(`line ${line}: ${quote(text)} is not a unit of ${this.resource}. Use one such as ${examples}.`);
  }
}

const seriesHeadings = ["series", "metric", "name", "field"];
const valueHeadings = { memory: /^(_?value\b|mem)/, cpu: /^(_?value\b|cpu)/ };
const remarksHeading = /^(remark|note|comment|description|annotation)s?\b/i;

export function layoutFor(file: SampleFile, header: Row, firstData: Row, units?: Row): Layout {
  const names = header.cells.map((cell) => splitUnit(cell)[0].toLowerCase());
  const namesSeries = (name: string, index: number) =>
    [...seriesHeadings, ...labelColumns].includes(name) && isText(firstData.cells[index] ?? "");
  const amounts = [...names.keys()].filter((index) => !isText(firstData.cells[index] ?? "") && names[index]);
  const named = names.findIndex((name) => valueHeadings[file.resource].test(name));
  const value = named < 0 && amounts.length === 1 ? amounts[0] : named;
  if (!names.some(namesSeries)) return new ColumnPerReplica(file, header, units);
  if (value !== undefined && value >= 0) return new RowPerSample(file, names, value, file.unitIn(header, value, units));
  throw new Error(`line ${header.line}: its rows name their series, but no column is headed Value. Rename one.`);
}

function atLine<T>(line: number, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new Error(`line ${line}: ${messageOf(error)}`);
  }
}

export function wrongWidth({ cells, line }: Row, header: Row, hint: string): Error {
  const headings = header.cells.findLastIndex(Boolean) + 2;
  return new Error(`line ${line} has ${cells.length + 1} cells under ${headings} headings. ${hint}`);
}

interface Slot {
  title: string;
  /** Made for its first number, since a column of remarks may have any heading. */
  opened?: { column: SampleColumn; unit?: number };
  problem?: string;
  hasText?: boolean;
}

class ColumnPerReplica implements Layout {
  readonly #slots: Slot[];

  constructor(
    private readonly file: SampleFile,
    private readonly header: Row,
    private readonly units?: Row,
  ) {
    this.#slots = header.cells.map((title) => ({ title }));
  }

  add(time: number, row: Row): void {
    for (const [index, cell] of row.cells.entries()) {
      const slot = this.#slots[index];
      if (cell === "" || (!slot?.title && isText(cell))) continue;
      if (!slot?.title) throw wrongWidth(row, this.header, "Head every column, and write numbers without commas.");
      const isRemark = isText(cell) || (cell.includes(":") && parseTime(cell) !== undefined);
      slot.hasText ||= isRemark;
      const sample = parseSample(this.file.resource, cell, isRemark ? undefined : this.#open(slot, index).unit);
      if (sample && "problem" in sample) slot.problem ??= `line ${row.line}, column ${slot.title}: ${sample.problem}`;
      else if (sample) {
        this.file.count();
        this.#open(slot, index).column.add(time, sample, cell, row.line);
      }
    }
  }

  finish(): SampleColumn[] {
    return this.#slots.flatMap((slot, index) => {
      const { title, opened, problem, hasText } = slot;
      // A workload may be called `comments`, but then it has only amounts.
      const isRemarks = remarksHeading.test(title) ? problem || !opened : hasText && !opened?.column.values.length;
      if (!title || isRemarks) return [];
      if (problem) throw new Error(problem);
      return this.#open(slot, index).column;
    });
  }

  #open(slot: Slot, index: number): { column: SampleColumn; unit?: number } {
    if (slot.opened) return slot.opened;
    const [name] = splitUnit(slot.title);
    const heading = atLine(this.header.line, () => parseHeading(name));
    const unit = this.file.unitIn(this.header, index, this.units) ?? metricUnit(this.file.resource, heading);
    const column = new SampleColumn(this.file.resource, heading, heading.labelled ? heading.name : name);
    slot.opened = { column, unit };
    return slot.opened;
  }
}

class RowPerSample implements Layout {
  readonly #columns = new Map<string, SampleColumn>();
  /** The columns that tell one series from another. */
  readonly #naming: [name: string, index: number][];

  constructor(
    private readonly file: SampleFile,
    names: string[],
    private readonly value: number,
    private readonly unit?: number,
  ) {
    const labels = names.some((name) => ["pod", "workload", "deployment"].includes(name));
    const wanted = labels ? labelColumns : [...seriesHeadings, ...labelColumns];
    this.#naming = names.flatMap((name, index) => (wanted.includes(name) ? [[name, index] as [string, number]] : []));
  }

  add(time: number, { cells, line }: Row): void {
    const key = this.#naming.map(([, index]) => cells[index]).join(" ");
    const column = this.#columns.get(key) ?? atLine(line, () => this.#open(key, cells));
    const cell = cells[this.value] ?? "";
    const sample = parseSample(this.file.resource, cell, this.unit ?? metricUnit(this.file.resource, column.heading));
    if (sample && "problem" in sample) throw new Error(`line ${line}, series ${column.title}: ${sample.problem}`);
    if (!sample) return;
    this.file.count();
    column.add(time, sample, cell, line);
  }

  finish(): SampleColumn[] {
    return [...this.#columns.values()];
  }

  #open(key: string, cells: string[]): SampleColumn {
    if (this.#columns.size >= mostColumns) throw new Error(`it has more than ${mostColumns} series. Split it.`);
    const labels = Object.fromEntries(this.#naming.map(([name, index]) => [name, cells[index]]));
    const series = seriesHeadings.map((name) => labels[name]).find(Boolean);
    const { namespace, container } = labels;
    const named = series ? parseHeading(series) : fromLabels(labels, key);
    const heading = {
      ...named,
      namespace: named.namespace ?? namespace,
      container: named.container ?? (container || undefined),
    };
    const column = new SampleColumn(this.file.resource, heading, heading.name);
    this.#columns.set(key, column);
    return column;
  }
}

function metricUnit(resource: Resource, { labelled }: Heading): number | undefined {
  return resource === "memory" && labelled?.metric?.endsWith("_bytes") ? 1 : undefined;
}
