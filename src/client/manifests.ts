import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { legacyHookDecode as decode } from "@exodus/bytes/encoding-lite.js";
import { Composer, type Document, isMap, isNode, isScalar, isSeq, LineCounter, visit } from "yaml";
import { InputError, messageOf } from "../errors.js";
import { readAtMost } from "../host/files.js";
import { isRecord } from "../kube/objects/merge-patch.js";
import type { KubeObject } from "../kube/objects/objects.js";
import { boundedAliases, boundedTokens, YamlRefusal } from "../kube/objects/yaml.js";
import { fieldPath } from "./refusals.js";

export const limits = { mebibytes: 2, tokens: 250_000, depth: 64, aliases: 100, aliased: 2_000_000, objects: 2000 };

/** One object from a file. */
export interface Manifest {
  object: KubeObject;
  /** `file:line` of a field such as `spec.workers[0].flavor`, or of the nearest thing around it. */
  where(field?: string): string;
}

/** The objects in files, in the YAML and JSON files of folders, and on standard input for `-`. */
export async function readManifests(paths: string[]): Promise<Manifest[]> {
  const manifests: Manifest[] = [];
  for (const path of paths) {
    for (const file of await filesAt(path)) {
      const name = file === "-" ? "standard input" : file;
      manifests.push(...parseManifests(await readText(file, name), name));
      if (manifests.length > limits.objects) throw tooMany(name);
    }
  }
  if (manifests.length > 0) return manifests;
  throw new InputError(
    `${paths.join(", ")}: there is nothing to apply. Give a YAML or JSON file that holds a Cluster.`,
  );
}

function tooMany(file: string): InputError {
  return new InputError(`${file}: more than ${limits.objects} objects at once. Apply them in parts.`);
}

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path).catch(() => undefined))?.isDirectory()) return [path];
  const names = await readdir(path).catch((error) => Promise.reject(unreadable(path, error)));
  return names
    .filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name))
    .sort()
    .map((name) => join(path, name));
}

function unreadable(name: string, error: unknown): InputError {
  const cause = (error as NodeJS.ErrnoException).code === "ENOENT" ? "there is no such file" : messageOf(error);
  return new InputError(`cannot read ${name}: ${cause}. Check the path after -f.`);
}

async function readText(file: string, name: string): Promise<string> {
  const source = file === "-" ? process.stdin : createReadStream(file);
  const bytes = await readAtMost(source, limits.mebibytes * 2 ** 20).catch((error) => {
    throw unreadable(name, error);
  });
  if (!bytes) {
    throw new InputError(`${name} is larger than ${limits.mebibytes} MiB. Split it into smaller files.`);
  }
  const text = decode(bytes);
  if (/[\0\uFFFD]/.test(text)) throw new InputError(`${name} is not UTF-8 text. Save it as UTF-8.`);
  return text;
}

type Path = (string | number)[];

export function parseManifests(text: string, file: string): Manifest[] {
  const lines = new LineCounter();
  const at = (offset: number): string => `${file}:${lines.linePos(offset).line}`;
  const manifests: Manifest[] = [];

  const collect = (document: Document, value: unknown, path: Path): void => {
    const where = (field = ""): string => at(fieldOffset(document, [...path, ...fieldPath(field)]));
    const items = isRecord(value) && String(value.kind).endsWith("List") ? value.items : value;
    if (Array.isArray(items)) {
      const inside = items === value ? path : [...path, "items"];
      for (const [index, item] of items.entries()) collect(document, item, [...inside, index]);
    } else if (value !== null && manifests.push({ object: asObject(value, where), where }) > limits.objects) {
      throw tooMany(file);
    }
  };
  for (const document of documents(text, lines, at)) collect(document, documentContent(document, at), []);
  return manifests;
}

function* documents(text: string, lines: LineCounter, at: (offset: number) => string): Iterable<Document.Parsed> {
  // The library's own check for repeated keys takes quadratic time.
  const composer = new Composer({ merge: true, uniqueKeys: false, logLevel: "error" });
  try {
    // YAML counts a lone CR as a line break, and the library does not.
    const tokens = boundedTokens(text.replace(/\r\n?/g, "\n"), lines, limits);
    yield* boundedAliases(composer.compose(tokens), limits.aliased);
  } catch (error) {
    if (!(error instanceof YamlRefusal)) throw error;
    const place = at(error.offset);
    throw error.reason === "syntax" ? notYaml(place, error.message) : new InputError(`${place}: ${error.message}`);
  }
}

function notYaml(place: string, cause: string): InputError {
  const wayOut = "Check indentation, colons and quotes, and pasted text for no-break spaces and backticks.";
  return new InputError(`${place}: not valid YAML: ${cause}. ${wayOut}`);
}

function documentContent(document: Document.Parsed, at: (offset: number) => string): unknown {
  const [error] = document.errors;
  if (error) throw notYaml(at(error.pos[0]), error.message);
  let aliases = 0;
  visit(document, {
    Alias(_, { range }) {
      if (++aliases <= limits.aliases) return;
      throw new InputError(`${at(range?.[0] ?? 0)}: more than ${limits.aliases} aliases. Write the values out.`);
    },
    Map(_, map) {
      const seen = new Set<string>();
      for (const key of map.items.map((pair) => pair.key).filter(isScalar)) {
        if (seen.has(String(key.value))) {
          const wayOut = "Keep one, or put a line of --- between two objects.";
          throw new InputError(`${at(key.range?.[0] ?? 0)}: "${String(key.value)}" appears twice. ${wayOut}`);
        }
        seen.add(String(key.value));
      }
    },
  });
  try {
    const content = document.toJS({ maxAliasCount: limits.aliases });
    // A field left empty is a field left out.
    return JSON.parse(JSON.stringify(content), (_, value) => value ?? undefined) ?? null;
  } catch (cause) {
    const [reason] = messageOf(cause).split("\n");
    throw new InputError(`${at(document.range[0])}: cannot expand its aliases: ${reason}. Write the values out.`);
  }
}

function asObject(value: unknown, where: Manifest["where"]): KubeObject {
  const object = isRecord(value) ? value : {};
  const metadata = isRecord(object.metadata) ? object.metadata : {};
  const needed = [
    ["apiVersion", object.apiVersion, "apiVersion: sendan.dev/v1"],
    ["kind", object.kind, "kind: Cluster"],
    ["metadata.name", metadata.name, "metadata: {name: shop}"],
    ["metadata.namespace", metadata.namespace ?? "default", "namespace: default"],
  ] as const;
  for (const [field, given, example] of needed) {
    if (typeof given === "string" && given) continue;
    throw new InputError(
      `${where(field)}: ${field}: ${given ? "must be text" : "is missing"}. For example: ${example}`,
    );
  }
  // The server's own refusal of these names neither the key nor the cure.
  for (const part of ["labels", "annotations"]) {
    const [field, values] = [`metadata.${part}`, metadata[part] ?? {}];
    if (!isRecord(values))
      throw new InputError(`${where(field)}: ${field}: must be a set of fields, such as {team: shop}.`);
    const key = Object.keys(values).find((name) => typeof values[name] !== "string");
    if (key) throw new InputError(`${where(`${field}.${key}`)}: ${field}.${key}: must be text. Put it in quotes.`);
  }
  return object as unknown as KubeObject;
}

function fieldOffset(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let marker = node;
  for (const part of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === part) : undefined;
    node = isSeq(node) ? node.items[Number(part)] : pair?.value;
    marker = pair?.key ?? node ?? marker;
  }
  return (isNode(marker) && marker.range?.[0]) || 0;
}
