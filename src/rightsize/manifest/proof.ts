import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import { type Assignment, applyChanges, type ObjectChange } from "./edit.js";
import { isCollection, type Path, valueAt } from "./fields.js";

/** A value that differs between two renderings. Its path starts with its object's index. */
interface Difference {
  path: Path;
  before: unknown;
  after: unknown;
}

/** kustomize and helm print objects in a fixed order, so they are paired by position: a chart may name one at random. */
export function diffValues(before: unknown, after: unknown, path: Path = []): Difference[] {
  if (isDeepStrictEqual(before ?? null, after ?? null)) return [];
  const sides = [before, after].filter((side) => side !== undefined && side !== null);
  const keys = sides.every(isCollection) ? new Set(sides.flatMap(keysIn)) : [];
  const parts = [...keys].map((key) => diffValues(valueAt(before, [key]), valueAt(after, [key]), [...path, key]));
  return parts.length > 0 ? parts.flat() : [{ path, before, after }];
}

function keysIn(value: object): (string | number)[] {
  return Array.isArray(value) ? [...value.keys()] : Object.keys(value);
}

export function objectTitle({ kind, metadata }: KubeObject): string {
  return `${kind} ${namespacedName(metadata)}`;
}

export function describeValue(object: KubeObject, path: Path): string {
  return `${z.core.toDotPath([...path])} of ${objectTitle(object)}`;
}

/**
 * What is wrong with `after`, unless it is `before` with just these changes. `again` is a second rendering of the
 * unchanged source: what differs there, such as a generated password, is no effect of the edit.
 */
export function findMismatch(
  before: readonly KubeObject[],
  changes: readonly ObjectChange[],
  after: readonly KubeObject[],
  again: readonly KubeObject[] = before,
): string | undefined {
  if (after.length !== before.length) return "the edit would add or remove objects";
  const intended = new Set(changePaths(before, changes).map(pathKey));
  const random = new Set(diffValues(before, again).map(({ path }) => pathKey(path)));
  const mismatch = diffValues(applyChanges(before, changes), after).find((difference) =>
    // A template may print the quantity "2" as a number.
    intended.has(pathKey(difference.path))
      ? String(difference.before) !== String(difference.after)
      : !random.has(pathKey(difference.path)),
  );
  if (!mismatch) return undefined;
  const [index, ...path] = mismatch.path;
  const value = describeValue(before[Number(index)] as KubeObject, path);
  return intended.has(pathKey(mismatch.path))
    ? `the edit would not set ${value}`
    : `the edit would also change ${value}`;
}

/** A place from which a rendered value comes. */
export interface Origin<Slot> {
  slot: Slot;
  /** Every value that comes from this slot is to get the same new value, so the slot can be edited. */
  exclusive: boolean;
}

/**
 * Finds which of some slots the changed values come from, without knowing how the renderer merges them: each slot is
 * given a number of its own, and the rendering shows where each number went.
 */
export async function traceOrigins<Slot extends Assignment>(
  objects: readonly KubeObject[],
  changes: readonly ObjectChange[],
  slots: readonly Slot[],
  render: (marked: Slot[]) => Promise<readonly KubeObject[] | undefined>,
): Promise<Map<ObjectChange, Origin<Slot>>> {
  const origins = new Map<ObjectChange, Origin<Slot>>();
  if (slots.length === 0 || changes.length === 0) return origins;
  const marked = slots.map((slot, index) => ({ ...slot, value: marker(slot.value, index) }));
  const rendered = await render(marked);
  if (rendered?.length !== objects.length) return origins;

  const paths = changePaths(objects, changes);
  const changeAt = new Map(paths.map((path, index) => [pathKey(path), changes[index]]));
  const reached = new Map<string, (ObjectChange | undefined)[]>(marked.map(({ value }) => [String(value), []]));
  for (const { path, after } of diffValues(objects, rendered)) {
    reached.get(String(after))?.push(changeAt.get(pathKey(path)));
  }
  for (const [index, slot] of slots.entries()) {
    const group = reached.get(String(marked[index]?.value)) ?? [];
    const exclusive = group.every((change) => change && change.value === group[0]?.value);
    for (const change of group) if (change) origins.set(change, { slot, exclusive });
  }
  return origins;
}

/** A unique number with the present value's type and unit. It is under a million, or Go would print an exponent. */
function marker(present: unknown, index: number): string | number {
  const number = 730_001 + index;
  return typeof present === "number" ? number : `${number}${/^[\d.]+([a-z]{1,2})$/i.exec(String(present))?.[1] ?? ""}`;
}

/** Picks the values that a change's present value may come from. A count, which a template may loop over, is not one. */
export function mayBeOrigin(changes: readonly ObjectChange[]): (slot: Assignment) => boolean {
  const present = new Set(changes.map(({ object, path }) => String(valueAt(object, path))));
  return ({ path, value }) =>
    (typeof value === "string" || typeof value === "number") &&
    present.has(String(value)) &&
    /cpu|mem|util|target|value/i.test(String(path.at(-1)));
}

/** The new value for a slot, which stays a number if it was one and can. */
export function valueFor(slot: Assignment, { value }: ObjectChange): unknown {
  return typeof slot.value === "number" && /^\d+$/.test(String(value)) ? Number(value) : value;
}

function changePaths(objects: readonly KubeObject[], changes: readonly ObjectChange[]): Path[] {
  const indexes = new Map(objects.map((object, index) => [object, index]));
  return changes.map(({ object, path }) => [indexes.get(object) ?? -1, ...path]);
}

function pathKey(path: Path): string {
  return JSON.stringify(path);
}
