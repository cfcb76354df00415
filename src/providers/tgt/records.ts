import { readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import type { z } from "zod";
import { Failure } from "../../errors.js";
import { spareAdvice, writeWithSpare } from "../../host/files.js";

const version = 1;

export function readRecord<T>(file: string, schema: z.ZodType<T>): T {
  try {
    const stored = JSON.parse(readFileSync(file, "utf8"));
    if (stored.version === version) return schema.parse(stored.record);
  } catch {
    // The parser's own message would quote secrets.
  }
  throw new Failure(
    `${file} is damaged, missing or from another release of Sendan. No volume has been touched. ` +
      `${spareAdvice(file)}, or use the release that wrote it.`,
  );
}

export async function writeRecord(file: string, record: object): Promise<void> {
  await writeWithSpare(file, JSON.stringify({ version, record }, null, 2));
  // Or a power cut could bring back the old record, and with it an initiator that was fenced.
  await flush(dirname(file));
}

/** Puts a file's content, or a folder's names, on the disk. */
export async function flush(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}
