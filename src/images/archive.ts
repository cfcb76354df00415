import { createHash } from "node:crypto";
import { on } from "node:events";
import { createReadStream } from "node:fs";
import { posix } from "node:path";
import { Parser, type ReadEntry } from "tar";
import { InputError, messageOf } from "../errors.js";

export interface ArchivedFile {
  digest: string;
  size: number;
  /** Its first bytes, which tell how a layer is compressed. */
  head: Buffer;
  /** Kept only for files that may be an index, a manifest or a config. */
  json?: Buffer;
}

/** The files of an archive, by path. Links are resolved. */
export type Contents = Map<string, ArchivedFile>;

const limits = { entries: 20_000, jsonBytes: 4 << 20, allJsonBytes: 64 << 20 };

/** The entries of a tar file, gzipped or not. Nothing is ever unpacked. An entry is skipped unless it is read at once. */
export async function* readEntries(path: string): AsyncGenerator<ReadEntry> {
  const source = createReadStream(path, { highWaterMark: 1 << 18 });
  const parser = new Parser({ strict: true, brotli: false, zstd: false });
  const entries = on(parser, "entry", { close: ["end"] }) as AsyncIterable<[ReadEntry]>;
  // The parser does not tell an open entry that no more bytes will come. The loop below then throws the cause.
  let open: ReadEntry | undefined;
  parser.on("entry", (entry) => {
    open = entry;
  });
  parser.on("error", () => open?.end());
  source.on("error", (error) => parser.abort(error)).pipe(parser);
  try {
    for await (const [entry] of entries) {
      yield entry;
      entry.resume();
    }
  } finally {
    source.destroy();
  }
}

/** Reads an archive once through, to learn what it holds: its index may well come last. */
export async function readContents(path: string): Promise<Contents> {
  const contents: Contents = new Map();
  const links = new Map<string, string>();
  let [entries, jsonBytes] = [0, 0];
  try {
    for await (const entry of readEntries(path)) {
      if (++entries > limits.entries) throw new InputError(`it holds more than ${limits.entries} files`);
      const name = insideArchive(entry.path);
      if (entry.linkpath) {
        const from = entry.type === "SymbolicLink" ? posix.dirname(name) : ".";
        links.set(name, insideArchive(entry.linkpath, from));
      } else if (entry.type === "File") {
        const file = await summarize(entry);
        contents.set(name, file);
        jsonBytes += file.json?.length ?? 0;
        if (jsonBytes > limits.allJsonBytes) throw new InputError("it holds more than 64 MiB of JSON");
      }
    }
  } catch (error) {
    if (error instanceof InputError) throw error;
    const unreadable = error instanceof Error && "syscall" in error;
    throw new InputError(unreadable ? error.message : `it is not a whole tar file (${messageOf(error)})`);
  }
  for (const [name, target] of links) {
    const file = contents.get(target);
    if (file) contents.set(name, file);
  }
  return contents;
}

export function insideArchive(path: string, from = "."): string {
  const name = posix.join(from, path);
  if (posix.isAbsolute(path) || name.split("/")[0] === "..") {
    throw new InputError(`its path ${JSON.stringify(path)} leads outside the archive`);
  }
  return name;
}

async function summarize(entry: ReadEntry): Promise<ArchivedFile> {
  const hash = createHash("sha256");
  const small = entry.size <= limits.jsonBytes;
  const chunks: Buffer[] = [];
  for await (const chunk of entry) {
    hash.update(chunk);
    if (small || chunks.length < 4) chunks.push(chunk);
  }
  const kept = Buffer.concat(chunks);
  const isJson = small && /^\s*[[{]/.test(kept.toString("latin1", 0, 64));
  const head = Buffer.from(kept.subarray(0, 4));
  return { digest: `sha256:${hash.digest("hex")}`, size: entry.size, head, ...(isJson && { json: kept }) };
}
