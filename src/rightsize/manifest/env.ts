import { z } from "zod";
import type { KubeObject } from "../../kube/objects/objects.js";
import { byName } from "../lookup.js";
import { type Path, parseField, valueAt } from "./fields.js";

const referenceSchema = z.object({ name: z.coerce.string(), key: z.coerce.string().optional() }).nullish();
const envSchema = z
  .object({
    envFrom: z.array(z.object({ prefix: z.string().nullish(), configMapRef: referenceSchema })).nullish(),
    env: z
      .array(
        z.object({
          name: z.coerce.string(),
          value: z.coerce.string().nullish(),
          valueFrom: z.object({ configMapKeyRef: referenceSchema }).nullish(),
        }),
      )
      .nullish(),
  })
  .nullish();

/** The variables that `env` and `envFrom` at a path give, as far as their values are known. */
export type EnvReader = (object: KubeObject, path: Path) => Record<string, string>;

/** A heap's size is often in a ConfigMap, so those among the objects are followed. Secrets are not. */
export function envReader(objects: readonly KubeObject[]): EnvReader {
  const configMaps = byName(
    objects.filter(({ kind }) => kind === "ConfigMap"),
    ({ metadata }) => metadata,
  );
  return (object, path) => {
    const data = (name = "") => valueAt(configMaps({ name, namespace: object.metadata.namespace })[0], ["data"]) ?? {};
    const { env, envFrom } = parseField(object, path, envSchema) ?? {};
    const variables = new Map<string, unknown>();
    for (const { prefix, configMapRef } of envFrom ?? []) {
      for (const [name, value] of Object.entries(data(configMapRef?.name))) variables.set((prefix ?? "") + name, value);
    }
    for (const { name, value, valueFrom } of env ?? []) {
      const reference = valueFrom?.configMapKeyRef;
      variables.set(name, reference ? valueAt(data(reference.name), [reference.key ?? ""]) : value);
    }
    return Object.fromEntries(
      [...variables].flatMap(([name, value]) => (typeof value === "string" ? [[name, value]] : [])),
    );
  };
}
