// A manager's backup file: a magic, a format version and a salt, then sealed lines of JSON. The first line is the
// summary, and each of the rest is one of etcd's entries.
import { randomBytes, scryptSync } from "node:crypto";
import { open } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { z } from "zod";
import { openStore, seal, unseal, WrongKey } from "../../backups/index.js";
import { InputError, messageOf } from "../../errors.js";
import type { Entry } from "../../kube/client/etcd-entries.js";
import { keysSchema } from "./keys.js";

const magic = Buffer.from("SENDANMB");
const formatVersion = 1;
const saltBytes = 16;
const headerBytes = magic.length + 1 + saltBytes;

const summarySchema = z.object({ takenAt: z.iso.datetime(), kubernetes: z.string(), keys: keysSchema });
export type Summary = z.output<typeof summarySchema>;

export interface Archive {
  summary: Summary;
  entries: AsyncIterable<Entry>;
}

/** Returns the file's size. */
export function writeArchive(path: string, passphrase: string, { summary, entries }: Archive): Promise<number> {
  const salt = randomBytes(saltBytes);
  async function* lines(): AsyncGenerator<string> {
    yield `${JSON.stringify(summary)}\n`;
    for await (const entry of entries) yield `${JSON.stringify(entry)}\n`;
  }
  async function* bytes(): AsyncGenerator<Buffer> {
    yield Buffer.concat([magic, Buffer.of(formatVersion), salt]);
    yield* seal(Readable.from(lines()), keyFrom(passphrase, salt));
  }
  return openStore({ directory: dirname(path) }).put(basename(path), Readable.from(bytes()));
}

/** Verifies the whole file before it answers, so that a bad one is refused before anything is changed. */
export async function readArchive(path: string, passphrase: string): Promise<Archive> {
  try {
    const key = keyFrom(passphrase, await readSalt(path));
    const plain = async () => unseal((await open(path)).createReadStream({ start: headerBytes }), key);
    let first: string | undefined;
    for await (const line of createInterface({ input: await plain() })) first ??= line;
    async function* entries(): AsyncGenerator<Entry> {
      for await (const line of createInterface({ input: await plain() })) if (line !== first) yield JSON.parse(line);
    }
    return { summary: summarySchema.parse(JSON.parse(first ?? "{}")), entries: entries() };
  } catch (error) {
    const cause = error instanceof WrongKey ? "the passphrase is wrong" : messageOf(error);
    throw new InputError(`cannot restore from ${path}: ${cause}. Nothing was changed.`);
  }
}

async function readSalt(path: string): Promise<Buffer> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(headerBytes)).finally(() => file.close());
  if (!buffer.subarray(0, magic.length).equals(magic)) throw new Error("sendan manager backup did not write it");
  const version = buffer[magic.length];
  if (version !== formatVersion) {
    throw new Error(`it has format ${version}, and this release of Sendan reads format ${formatVersion}`);
  }
  return buffer.subarray(-saltBytes);
}

function keyFrom(passphrase: string, salt: Buffer): Buffer {
  return scryptSync(passphrase.normalize(), salt, 32, { N: 2 ** 17, r: 8, p: 1, maxmem: 2 ** 28 });
}
