import { diffArrays } from "diff";
import type { FileEdit } from "./edit.js";
import { applySplices, type Splice } from "./splice.js";

const context = 3;

/** A line with its end, after its mark in a unified diff. */
type Row = `${" " | "-" | "+"}${string}`;

/**
 * A unified diff that `patch -p0` applies. Comparing whole files takes time that grows with the square of the changes,
 * so only the lines that a splice touches are compared.
 */
export function formatDiff(edits: readonly FileEdit[]): string {
  return edits.map((edit) => `--- ${edit.path}\n+++ ${edit.path}\n${hunks(markLines(edit))}`).join("");
}

function markLines({ before, splices }: FileEdit): Row[] {
  const rows: Row[] = [];
  // Of neighbouring lines that change, all the old ones come first.
  const waiting: Row[] = [];
  const flush = () => {
    for (const row of waiting.splice(0)) rows.push(row);
  };
  const add = (mark: " " | "-" | "+", lines: string[]) => {
    if (mark === " " && lines.length > 0) flush();
    for (const line of lines) (mark === "+" ? waiting : rows).push(`${mark}${line}`);
  };
  let position = 0;
  for (const { start, end, splices: within } of wholeLines(before, splices)) {
    add(" ", splitLines(before.slice(position, start)));
    const parts = diffArrays(
      splitLines(before.slice(start, end)),
      splitLines(applySplices(before, within, start, end)),
    );
    for (const { added, removed, value } of parts) add(added ? "+" : removed ? "-" : " ", value);
    position = end;
  }
  add(" ", splitLines(before.slice(position)));
  flush();
  return rows;
}

/** The runs of lines that the splices touch. */
function wholeLines(text: string, splices: readonly Splice[]): { start: number; end: number; splices: Splice[] }[] {
  const runs: ReturnType<typeof wholeLines> = [];
  for (const splice of splices) {
    let run = runs.at(-1);
    if (!run || (splice.start >= run.end && text[run.end - 1] === "\n")) {
      const start = splice.start === 0 ? 0 : text.lastIndexOf("\n", splice.start - 1) + 1;
      run = { start, end: start, splices: [] };
      runs.push(run);
    }
    if (splice.end >= run.end) run.end = text.indexOf("\n", splice.end) + 1 || text.length;
    run.splices.push(splice);
  }
  return runs;
}

function hunks(rows: readonly Row[]): string {
  const ranges: { from: number; to: number }[] = [];
  for (const [index, row] of rows.entries()) {
    if (row.startsWith(" ")) continue;
    const last = ranges.at(-1);
    if (last && index - context <= last.to) last.to = index + context + 1;
    else ranges.push({ from: Math.max(0, index - context), to: index + context + 1 });
  }
  let [removed, added] = [0, 0];
  const range = (skipped: number, length: number) => `${skipped + Math.min(length, 1)},${length}`;
  const texts = ranges.map(({ from, to }) => {
    const lines = rows.slice(from, to);
    const [minus = 0, plus = 0] = ["-", "+"].map((mark) => lines.filter((line) => line.startsWith(mark)).length);
    const header = `@@ -${range(from - added, lines.length - plus)} +${range(from - removed, lines.length - minus)} @@\n`;
    removed += minus;
    added += plus;
    return (
      header + lines.map((line) => (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`)).join("")
    );
  });
  return texts.join("");
}

function splitLines(text: string): string[] {
  return text === "" ? [] : text.split(/(?<=\n)/);
}
