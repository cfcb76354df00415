import { type Document, isNode, isCollection as isYamlCollection, visit } from "yaml";
import { InputError, messageOf } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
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
  /** It holds a Helm template, which is not YAML until it is rendered. */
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
  const skip = (offset: number, reason: string) => void file.skipped.push({ path, line: lineAt(offset), reason });
  const skipTemplate = (offset: number) => {
    if (!file.template)
      skip(offset, "it is a Helm template, whose requests come from values. Pass its chart's folder with -f.");
    file.template = true;
  };
  const skipMistake = (offset: number, error: unknown, within: string) => {
    if (/^[^#"'\n]*\{\{/m.test(within)) skipTemplate(offset);
    else skip(offset, `not valid YAML or JSON: ${messageOf(error).split("\n")[0]}. Correct it first.`);
  };
  if (refusal) skipMistake(refusal.offset, refusal, text);
  for (const [index, document] of documents.entries()) {
    const [start, end] = document.range;
    const source = text.slice(start, end + 1);
    try {
      file.documents[index] = plainValue(document);
    } catch (error) {
      file.documents[index] = undefined;
      skipMistake(document.errors[0]?.pos[0] ?? start, error, source);
    }
    const hasBraces = source.includes("{{");
    if (hasBraces && hasBracesAsKey(document)) {
      skipTemplate(start);
      continue;
    }
    for (const [object, at] of objectsIn(file.documents[index], [])) {
      const node = document.getIn(at, true);
      const [offset] = (isNode(node) && node.range) || document.range;
      if (typeof valueAt(object, ["metadata", "name"]) !== "string") {
        if (valueAt(object, ["spec", "template", "spec"])) skip(offset, `this ${object.kind} has no metadata.name.`);
      } else if (hasBraces && hasQuotedBraces(object)) skipTemplate(offset);
      else file.objects.set(object, { path: [index, ...at], line: lineAt(offset) });
    }
  }
  return file;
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
  return [[value as unknown as KubeObject, path]];
}
