import { z } from "zod";
import { InputError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects.js";
import { isQuantity, type Quantity } from "../../kube/quantity.js";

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

export function isCollection(value: unknown): value is Record<string | number, unknown> {
  return typeof value === "object" && value !== null;
}

/** A part of an object from a user's file, checked. */
export function fieldOf<T>(object: KubeObject, path: Path, schema: z.ZodType<T>): T {
  const result = schema.safeParse(valueAt(object, path));
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = z.core.toDotPath([...path, ...(issue?.path ?? [])]);
  throw new InputError(`${object.kind} ${object.metadata.name}: ${field}: ${issue?.message}. Correct it first.`);
}
