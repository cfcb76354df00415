import type { z } from "zod";
import type { Problem } from "../api/checks.js";
import { openApiSchema, resources } from "../api/crds.js";
import { InputError } from "../errors.js";
import { type ApiError, hasCode } from "../kube/client/transport.js";
import { isRecord } from "../kube/objects/merge-patch.js";
import type { KubeObject } from "../kube/objects/objects.js";
import { suggestion } from "./spelling.js";

type Schema = z.core.JSONSchema.JSONSchema;

/** Whether the server refused an object for what it says, rather than for who sent it or when. */
export function isRefusal(error: unknown): error is ApiError {
  return hasCode(error, 400, 413, 422) || (hasCode(error, 403) && error.message.includes("denied"));
}

/** The server's refusal of an object, field by field, in the words of someone who wrote a file. */
export function problemsIn({ message, causes }: ApiError, object: KubeObject): Problem[] {
  const unknown = [...message.matchAll(/unknown field "([^"]+)"/g)];
  if (unknown.length > 0) return unknown.map(([, field = ""]) => unknownField(field, object));

  const [, denial] = message.split(/denied (?:the )?request: /);
  if (denial) {
    return denial.split(/\n(?=(?:spec|metadata)\S*: )/).map((line) => {
      const [, field = "", text = line] = /^((?:spec|metadata)\S*): (.*)$/s.exec(line) ?? [];
      return { field, message: text };
    });
  }
  const problems = causes
    .filter((cause) => !cause.message?.includes("some validation rules were not checked"))
    .map(({ field = "", message = "" }) => reworded(field === "<nil>" ? "" : field, message, object));
  return problems.length > 0 ? problems : [{ field: "", message }];
}

/** A refusal as an InputError with one line for each problem. Any other error is returned as it is. */
export function explainRefusal(error: unknown, object: KubeObject, prefix = ""): unknown {
  if (!isRefusal(error)) return error;
  const lines = problemsIn(error, object).map((problem) => prefix + problemText(problem));
  return new InputError(lines.join("\n"));
}

export function problemText({ field, message }: Problem): string {
  return field ? `${field}: ${message}` : message;
}

/** `spec.workers[0].name` as `spec`, `workers`, `0`, `name`. */
export const fieldPath = (field: string): string[] => field.split(/[.[\]]/).filter(Boolean);

function unknownField(field: string, object: KubeObject): Problem {
  const path = fieldPath(field);
  const known = Object.keys(schemaAt(path.slice(0, -1), object)?.properties ?? {});
  const wayOut = known.length > 0 ? suggestion(path.at(-1) ?? "", known) : "Correct or remove it.";
  return { field, message: `unknown field. ${wayOut}` };
}

function schemaAt(path: string[], { kind }: KubeObject): Schema | undefined {
  const resource = resources.find((candidate) => candidate.kind === kind);
  const metadata = { properties: { name: {}, namespace: {}, labels: {}, annotations: {} } };
  const whole = resource && { properties: { apiVersion: {}, kind: {}, metadata, spec: openApiSchema(resource.spec) } };
  const inside = (schema: Schema | undefined, part: string) => (schema?.items ?? schema?.properties?.[part]) as Schema;
  return path.reduce<Schema | undefined>(inside, whole);
}

const typeNames: Record<string, string> = {
  integer: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a set of fields",
};

function reworded(field: string, message: string, object: KubeObject): Problem {
  const inside = (value: unknown, part: string) => (value as Record<string, unknown> | undefined)?.[part];
  const given = fieldPath(field).reduce<unknown>(inside, object);
  const type = /must be of type (\w+)/.exec(message)?.[1];
  if (type === "string" && field === "spec.version") {
    return { field, message: "is not a full version. Write all three parts, such as 1.33.4." };
  }
  if (type === "string" && typeof given !== "object") return { field, message: "must be text. Put it in quotes." };
  if (type) {
    const what = Array.isArray(given)
      ? "a list"
      : isRecord(given)
        ? "a set of fields"
        : (JSON.stringify(given) ?? "empty");
    return { field, message: `must be ${typeNames[type] ?? "text"}, not ${what}.` };
  }
  if (message === "Required value") {
    return { field, message: `is missing. Add it. ${schemaAt(fieldPath(field), object)?.description ?? ""}`.trim() };
  }
  const cause = message.replace(/^Invalid value: (?:"[^"]*"|[^:]*): /, "").replace(`${field} in body `, "");
  return { field, message: cause };
}
