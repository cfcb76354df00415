import { z } from "zod";
import { InputError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { isQuantity, type Quantity } from "../../kube/objects/quantity.js";

/** The keys and indexes that lead to a value. */
export type Path = readonly (string | number)[];

const quantity = z.custom<Quantity>(isQuantity, {
  error: ({ input }) => `${JSON.stringify(input)} is not a quantity, such as 128Mi or 250m`,
});

/** The amounts that a request, a limit or a rule names. Other resources, such as GPUs, are of no concern here. */
export const amountsSchema = z.object({ memory: quantity.nullish(), cpu: quantity.nullish() }).nullish();
export const quantitiesSchema = z.record(z.string(), quantity).nullish();

export const resourcesSchema = z.object({ requests: amountsSchema, limits: amountsSchema }).nullish();

export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((value, key) => (isCollection(value) ? value[key] : undefined), root);
}

/** Makes the maps and lists on the way that are missing. */
export function setAt(root: unknown, path: Path, value: unknown): void {
  let parent = root;
  for (const [depth, key] of path.entries()) {
    if (!isCollection(parent) || key === "__proto__") return;
    const next = path[depth + 1];
    parent[key] = next === undefined ? value : (parent[key] ?? (typeof next === "number" ? [] : {}));
    parent = parent[key];
  }
}

/** Every value within another, each before its own parts. */
export function* walkValues(value: unknown, path: Path = []): Iterable<{ path: Path; value: unknown }> {
  yield { path, value };
  if (!isCollection(value)) return;
  for (const [key, part] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    yield* walkValues(part, [...path, key]);
  }
}

/** The list at a path, or none if something else is there. */
export function listAt(root: unknown, ...path: string[]): unknown[] {
  const list = valueAt(root, path);
  return Array.isArray(list) ? list : [];
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return isCollection(value) && !Array.isArray(value);
}

export function isCollection(value: unknown): value is Record<string | number, unknown> {
  return typeof value === "object" && value !== null;
}

export function kindAndName({ kind, metadata }: KubeObject): string {
  return `${kind} ${metadata.name}`;
}

/** `argoproj.io/Application`: the kind, whatever its version. */
export function groupKind({ apiVersion, kind }: KubeObject): string {
  return `${String(apiVersion).split("/")[0]}/${kind}`;
}

/** A part of an object from a user's file, checked. */
export function parseField<T>(object: KubeObject, path: Path, schema: z.ZodType<T>): T {
  const result = schema.safeParse(valueAt(object, path));
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = z.core.toDotPath([...path, ...(issue?.path ?? [])]);
  throw new InputError(`${kindAndName(object)}: ${field}: ${issue?.message}. Correct it first.`);
}
