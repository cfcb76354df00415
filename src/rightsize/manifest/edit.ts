import { isDeepStrictEqual } from "node:util";
import { Failure } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { type Path, setAt, valueAt } from "./fields.js";
import type { ManifestFile } from "./file.js";
import { plainValues } from "./parse.js";
import { applySplices, findSplices, type Splice } from "./splice.js";

/** A value, and where it goes. */
export interface Assignment {
  path: Path;
  value: unknown;
}

export interface ObjectChange extends Assignment {
  object: KubeObject;
}

export interface FileEdit {
  path: string;
  before: string;
  after: string;
  splices: Splice[];
}

/** Copies of the objects, with the changes made: what to deploy in order to try the advice. */
export function applyChanges(objects: readonly KubeObject[], changes: readonly ObjectChange[]): KubeObject[] {
  const copies = new Map(objects.map((object) => [object, structuredClone(object)]));
  for (const { object, path, value } of changes) setAt(copies.get(object), path, structuredClone(value));
  return [...copies.values()];
}

/**
 * A file's new text. Pure: nothing is written. Each path starts with a document's index. One that leads through a
 * string, such as an inline patch, goes on in the YAML that the string holds, again with a document's index.
 */
export function editFile(
  { path, text, documents }: Pick<ManifestFile, "path" | "text" | "documents">,
  assignments: readonly Assignment[],
): FileEdit {
  const wanted = structuredClone(documents);
  for (const assignment of assignments) assign(wanted, assignment, path);
  const mark = text.startsWith("\uFEFF") ? 1 : 0;
  const touched = new Set(assignments.map((assignment) => assignment.path[0]));
  const splices = findSplices(
    text.slice(mark),
    wanted.map((value, index) => (touched.has(index) ? value : undefined)),
  ).map((splice) => ({ ...splice, start: splice.start + mark, end: splice.end + mark }));
  const after = applySplices(text, splices);
  if (!isDeepStrictEqual(plainValues(after), wanted)) {
    throw new Failure(`${path} cannot be edited without changing something else in it. Set the requests by hand.`);
  }
  return { path, before: text, after, splices };
}

/** As `editFile`, for YAML that is a part of the file at `path`. */
export function editText(path: string, text: string, assignments: readonly Assignment[]): string {
  if (assignments.length === 0) return text;
  return editFile({ path, text, documents: plainValues(text) }, assignments).after;
}

/** Moves assignments to the part at `prefix` of something larger. `[0]` is the first document of a text. */
export function under(prefix: Path, assignments: readonly Assignment[]): Assignment[] {
  return assignments.map(({ path, value }) => ({ path: [...prefix, ...path], value }));
}

function assign(documents: unknown[], { path, value }: Assignment, file: string): void {
  const depth = path.findIndex((_, length) => typeof valueAt(documents, path.slice(0, length)) === "string");
  if (depth < 0) setAt(documents, path, structuredClone(value));
  else {
    const holder = path.slice(0, depth);
    setAt(documents, holder, editText(file, String(valueAt(documents, holder)), [{ path: path.slice(depth), value }]));
  }
}
