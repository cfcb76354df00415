import { type Document, isNode, isCollection as isYamlCollection, visit } from "yaml";
import { InputError, messageOf } from "../../errors.js";
import type { KubeObject } from "../../kube/objects.js";
import { isCollection, type Path, valueAt } from "./fields.js";
import { parseText, plainValue } from "./parse.js";

/** Something that was passed over, and why. */
export interface Skipped {
  path: string;
  line?: number;
  reason: string;
}

export interface ManifestFile {
  path: string;
  text: string;
  /** The value of each document, and undefined for one with a mistake. */
  documents: unknown[];
  /** The Kubernetes objects in them, with Lists opened. A path starts with its document's index. */
  objects: Map<KubeObject, { path: Path; line: number }>;
  skipped: Skipped[];
  /** A Helm template: not YAML until it is rendered, so it has no objects and cannot be edited. */
  template: boolean;
}

export function describeSkipped({ path, line, reason }: Skipped): string {
  return `${path}${line === undefined ? "" : `, line ${line}`}: ${reason}`;
}

/** Throws only for a text that is past a limit. */
export function parseManifest(path: string, text: string): ManifestFile {
  const { documents, lineAt, refusal } = parseText(text.replace(/^\uFEFF/, ""));
  if (refusal?.reason === "limit") {
    throw new InputError(describeSkipped({ path, line: lineAt(refusal.offset), reason: refusal.message }));
  }
  const file: ManifestFile = { path, text, documents: [], objects: new Map(), skipped: [], template: false };
  const mistake = (offset: number, error: unknown) => {
    const reason = `not valid YAML or JSON: ${messageOf(error).split("\n")[0]}. Correct it first.`;
    file.skipped.push({ path, line: lineAt(offset), reason });
  };
  if (refusal) mistake(refusal.offset, refusal);
  file.documents = documents.map((document, index) => {
    try {
      const value = plainValue(document);
      for (const [object, at] of objectsIn(value, [])) {
        const node = document.getIn(at, true);
        const [offset] = (isNode(node) && node.range) || document.range;
        file.objects.set(object, { path: [index, ...at], line: lineAt(offset) });
      }
      return value;
    } catch (error) {
      mistake(document.errors[0]?.pos[0] ?? document.range[0], error);
      return undefined;
    }
  });
  if (!text.includes("{{")) return file;
  const hasActions = file.skipped.length > 0 ? /^[^#"'\n]*\{\{/m.test(text) : documents.some(hasBracesAsKey);
  if (!hasActions && ![...file.objects.keys()].some(hasQuotedBraces)) return file;
  const reason = "it is a Helm template, whose requests come from values. Pass its chart's folder with -f.";
  return { path, text, documents: [], objects: new Map(), skipped: [{ path, reason }], template: true };
}

/** `{{ .Values.name }}` happens to be valid YAML: a map whose key is a map. */
function hasBracesAsKey(document: Document.Parsed): boolean {
  let found = false;
  visit(document, {
    Pair: (_, pair) => {
      found ||= isYamlCollection(pair.key);
    },
  });
  return found;
}

/** In quotes, braces are valid YAML. Annotations and policies hold them for other tools, but no name or request does. */
function hasQuotedBraces(object: KubeObject): boolean {
  const inAmount = /"(requests|limits)":\{("[^"]*":("[^"]*"|[\d.]+),)*"(memory|cpu)":"\{\{/;
  const pods = ["template", "jobTemplate", "containers"].map((key) => valueAt(object, ["spec", key]));
  return object.metadata.name.includes("{{") || inAmount.test(JSON.stringify(pods));
}

function objectsIn(value: unknown, path: Path): [KubeObject, Path][] {
  if (Array.isArray(value)) return value.flatMap((item, index) => objectsIn(item, [...path, index]));
  if (!isCollection(value) || typeof value.kind !== "string") return [];
  if (value.kind.endsWith("List") && Array.isArray(value.items)) return objectsIn(value.items, [...path, "items"]);
  return typeof valueAt(value, ["metadata", "name"]) === "string" ? [[value as unknown as KubeObject, path]] : [];
}
