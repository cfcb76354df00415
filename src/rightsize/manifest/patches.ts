import { stringify } from "yaml";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { Assignment, ObjectChange } from "./edit.js";
import { type Path, setAt, valueAt } from "./fields.js";
import type { Kustomization } from "./kustomization.js";

/** An entry of a kustomization's `patches`. */
interface Patch {
  target: { kind?: string; name: string; namespace?: string };
  patch: string;
}

/** A kustomization's patches apply before its own prefix, suffix and namespace do. */
export function patchTarget({ settings }: Kustomization, { kind, metadata }: KubeObject): Patch["target"] {
  const [prefix, suffix] = [String(settings.namePrefix ?? ""), String(settings.nameSuffix ?? "")];
  const name = metadata.name.slice(prefix.length, metadata.name.length - suffix.length);
  return { kind, name, ...(metadata.namespace && !settings.namespace && { namespace: metadata.namespace }) };
}

/** kustomize merges the lists of built-in kinds by their items' names, and replaces any other list whole. */
export function canMerge({ object, path }: ObjectChange): boolean {
  const isBuiltIn = !String(object.apiVersion).includes(".");
  return path.every((key, depth) => typeof key === "string" || (isBuiltIn && itemName(object, path, depth)));
}

/**
 * What a strategic merge patch, or the object's own document, must gain for a change. Items are found by name. Those
 * before a new one are named too, since kustomize puts a patch's items first.
 */
export function mergeInto(document: unknown, { object, path, value }: ObjectChange): Assignment[] {
  const assignments: Assignment[] = [];
  const add = (at: Path, added: unknown) => {
    assignments.push({ path: at, value: added });
    setAt(document, at, added);
  };
  const own: (string | number)[] = [];
  for (const [depth, key] of path.entries()) {
    let step = key;
    for (let index = 0; typeof key === "number" && itemName(object, path, depth) && index <= key; index++) {
      const name = valueAt(object, [...path.slice(0, depth), index, "name"]);
      const items = [valueAt(document, own) ?? []].flat();
      const names = items.map((item) => valueAt(item, ["name"]));
      if (names.includes(itemName(object, path, depth))) {
        step = names.indexOf(itemName(object, path, depth));
        break;
      }
      if (!names.includes(name)) add([...own, items.length, "name"], name);
      step = items.length;
    }
    own.push(step);
  }
  add(own, value);
  return assignments;
}

/** For changes to one object. */
export function mergePatch(kustomization: Kustomization, object: KubeObject, changes: readonly ObjectChange[]): Patch {
  const target = patchTarget(kustomization, object);
  const patch = { apiVersion: object.apiVersion, kind: object.kind, metadata: { name: target.name } };
  for (const change of changes) mergeInto(patch, change);
  return { target, patch: print(patch) };
}

/** For changes to one object. Each item's name is tested, so a base that reorders them fails to build. */
export function jsonPatch(kustomization: Kustomization, object: KubeObject, changes: readonly ObjectChange[]): Patch {
  const pointer = (path: Path) =>
    path.map((key) => `/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
  const tests = new Map<string, unknown>();
  const additions = new Map<string, Path>();
  const changed = structuredClone(object);
  for (const { path, value } of changes) {
    for (const depth of path.keys()) {
      const name = itemName(object, path, depth);
      if (name) tests.set(pointer([...path.slice(0, depth + 1), "name"]), name);
    }
    const missing = path.findIndex((_, depth) => (valueAt(object, path.slice(0, depth + 1)) ?? null) === null);
    const added = missing < 0 ? path : path.slice(0, missing + 1);
    additions.set(pointer(added), added);
    setAt(changed, path, value);
  }
  const operations = [
    ...[...tests].map(([path, value]) => ({ op: "test", path, value })),
    ...[...additions].map(([path, keys]) => ({ op: "add", path, value: valueAt(changed, keys) })),
  ];
  return { target: patchTarget(kustomization, object), patch: print(operations) };
}

function itemName(object: KubeObject, path: Path, depth: number): unknown {
  return typeof path[depth] === "number" ? valueAt(object, [...path.slice(0, depth + 1), "name"]) : undefined;
}

function print(value: unknown): string {
  return stringify(value, { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false }).trimEnd();
}
