import { createReadStream } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { type Document, isCollection as isYamlCollection, visit } from "yaml";
import { InputError, messageOf } from "../../errors.js";
import { readAtMost } from "../../host/files.js";
import type { KubeObject } from "../../kube/objects.js";
import { MiB } from "../usage.js";
import { isCollection, valueAt } from "../workloads.js";
import { parseText, plainValue } from "./parse.js";

const largestFile = 8 * MiB;

export interface ManifestFile {
  path: string;
  text: string;
  /** The value of each document. `objects` are parts of these. */
  documents: unknown[];
  objects: KubeObject[];
  /** A Helm template: not YAML until it is rendered, so it has no objects and cannot be edited. */
  template: boolean;
}

export interface Manifests {
  files: ManifestFile[];
  /** Every Kubernetes object in them, with Lists opened. */
  objects: KubeObject[];
}

/** Reads files, and the `.yaml`, `.yml` and `.json` files anywhere in folders. */
export async function readManifests(paths: readonly string[]): Promise<Manifests> {
  const files = new Map<string, ManifestFile>();
  for (const given of paths) {
    try {
      for (const path of await filesAt(given)) {
        // A pipe, as in -f <(helm template .), has no real path.
        const identity = await realpath(path).catch(() => path);
        if (!files.has(identity)) files.set(identity, parseManifest(path, await readText(path)));
      }
    } catch (error) {
      if (error instanceof InputError) throw error;
      throw new InputError(`cannot read ${given}: ${messageOf(error)}. Check the path after -f.`);
    }
  }
  return { files: [...files.values()], objects: [...files.values()].flatMap((file) => file.objects) };
}

export function parseManifest(path: string, text: string): ManifestFile {
  const parsed = parseText(text.replace(/^\uFEFF/, ""));
  if (parsed.pastLimit) throw new InputError(`${path}, ${parsed.error}`);
  const template = { path, text, documents: [], objects: [], template: true };
  if (text.includes("{{") && (parsed.error ? /^[^#"'\n]*\{\{/m.test(text) : parsed.documents.some(hasBracesAsKey))) {
    return template;
  }
  try {
    if (parsed.error) throw new Error(parsed.error);
    const documents = parsed.documents.map(plainValue);
    const objects = documents.flatMap(objectsIn);
    if (text.includes("{{") && objects.some(hasQuotedBraces)) return template;
    return { path, text, documents, objects, template: false };
  } catch (error) {
    throw new InputError(`${path} is not valid YAML or JSON: ${messageOf(error).split("\n")[0]}. Correct it first.`);
  }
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

function objectsIn(value: unknown): KubeObject[] {
  if (Array.isArray(value)) return value.flatMap(objectsIn);
  if (!isCollection(value) || typeof value.kind !== "string") return [];
  if (value.kind.endsWith("List") && Array.isArray(value.items)) return objectsIn(value.items);
  return typeof valueAt(value, ["metadata", "name"]) === "string" ? [value as unknown as KubeObject] : [];
}

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const entries = (await readdir(path, { withFileTypes: true }))
    .filter(({ name }) => !name.startsWith(".") && name !== "node_modules")
    .filter((entry) => entry.isDirectory() || /\.(ya?ml|json)$/i.test(entry.name));
  return (await Promise.all(entries.map(({ name }) => filesAt(join(path, name))))).flat().sort();
}

async function readText(path: string): Promise<string> {
  const bytes = await readAtMost(createReadStream(path), largestFile);
  if (!bytes) {
    throw new InputError(`${path} is larger than ${largestFile / MiB} MiB, the most for a manifest. Split it.`);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw new InputError(`${path} is not UTF-8 text, so an edit could damage it. Save it as UTF-8.`);
  }
}
