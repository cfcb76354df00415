import { createHash } from "node:crypto";
import { chmod, link, mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { z } from "zod";
import { Failure } from "../errors.js";
import { makeOnce } from "../host/files.js";
import { cacheFolder } from "../host/paths.js";
import { parseJson } from "../json.js";

export function imagesFolder(...parts: string[]): string {
  return join(cacheFolder(), "images", ...parts);
}

export function digestOf(data: string | Uint8Array): string {
  return `sha256:${createHash("sha256").update(data).digest("hex")}`;
}

/** Raise it when a step makes something else of the same inputs. */
const recipeRevision = 1;

/**
 * One step of a build: a folder named after a hash of its inputs, made once and never changed. A step that
 * uses another lists that one's folder among its inputs, so a change rebuilds exactly what depends on it.
 */
export function step(name: string, inputs: unknown, fill: (draft: string) => Promise<unknown>): Promise<string> {
  const key = digestOf(JSON.stringify([recipeRevision, inputs])).slice(-16);
  return makeOnce(imagesFolder(`${name}-${key}`), fill);
}

/** Files by absolute path in an image: text, a program elsewhere in the cache, or a symbolic link. */
export type Tree = Record<string, string | { program: string } | { linkTo: string }>;

/** Sets every mode itself, so that the caller's umask reaches no image. */
export async function writeTree(root: string, tree: Tree): Promise<void> {
  for (const [path, file] of Object.entries(tree)) {
    const target = join(root, path);
    await mkdir(dirname(target), { recursive: true });
    for (let folder = dirname(target); folder.startsWith(root); folder = dirname(folder)) await chmod(folder, 0o755);
    if (typeof file === "string") {
      await writeFile(target, file);
      await chmod(target, 0o644);
    } else if ("program" in file) {
      await link(file.program, target);
      await chmod(target, 0o755);
    } else {
      await symlink(file.linkTo, target);
    }
  }
}

/** A record that Sendan stored in the cache. */
export async function readRecord<T>(path: string, schema: z.ZodType<T>): Promise<T> {
  const record = parseJson(await readFile(path, "utf8"));
  const { data } = schema.safeParse(record);
  if (data) return data;
  const cause = record === undefined ? "is damaged" : "is not in a format that this release knows";
  throw new Failure(`${path} ${cause}. Delete it, then run: sendan image build`);
}
