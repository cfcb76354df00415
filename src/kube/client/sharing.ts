// A fleet's objects repeat each other: a pool's machines have one template, and every cluster the same add-ons.
// Cached objects are never changed, so their equal parts can be one and the same in memory.
import type { KubeObject } from "../objects/objects.js";

const known = new Map<string, unknown>();
const mostKnown = 4000;

/** Replaces these fields' values by equal ones that have been seen lately. */
export function share(holder: object | undefined, ...fields: string[]): void {
  for (const field of fields) {
    const value: unknown = holder && Reflect.get(holder, field);
    if (!holder || typeof value !== "object") continue;
    const text = JSON.stringify(value);
    if (known.size >= mostKnown) known.clear();
    if (known.has(text)) Reflect.set(holder, field, known.get(text));
    else known.set(text, value);
  }
}

/** For objects that many clusters have alike. */
export function shareContent(object: KubeObject): void {
  share(object, ...Object.keys(object).filter((field) => field !== "metadata"));
  share(object.metadata, "labels", "annotations");
}
