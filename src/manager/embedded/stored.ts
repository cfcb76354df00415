import { readFileSync } from "node:fs";
import type { z } from "zod";
import { Failure } from "../../errors.js";
import { writeAtomically } from "../../host/files.js";
import { parseJson } from "../../json.js";

const formatVersion = 1;

/** Reads what `writeStored` wrote. Undefined if there is no such file. */
export function readStored<T>(path: string, schema: z.ZodType<T>, ifDamaged: string): T | undefined {
  let stored: { version?: unknown } | undefined;
  try {
    stored = parseJson(readFileSync(path, "utf8")) as typeof stored;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    if (code === "EACCES") throw new Failure(`cannot read ${path}: it is private. Run this as root, with sudo.`);
    throw error;
  }
  if (typeof stored?.version === "number" && stored.version > formatVersion) {
    throw new NewerFormat(
      `${path} has format ${stored.version}, and this release of Sendan reads format ${formatVersion}. ` +
        "Use the newer release that wrote it.",
    );
  }
  const { data } = schema.safeParse(stored);
  if (!data || stored?.version !== formatVersion) throw new Failure(`${path} is damaged. ${ifDamaged}`);
  return data;
}

export class NewerFormat extends Failure {}

export function writeStored(path: string, value: object): Promise<void> {
  return writePrivate(path, `${JSON.stringify({ version: formatVersion, ...value }, null, 2)}\n`);
}

export function writePrivate(path: string, text: string): Promise<void> {
  return writeAtomically(path, text, { mode: 0o600 });
}
