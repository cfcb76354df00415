import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, open, readdir, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { Failure, messageOf } from "../errors.js";
import { type BackupStore, consuming, keySegments } from "./store.js";

/** Files that only their owner can read, below one folder. */
export function directoryStore(folder: string): BackupStore {
  const at = async <T>(verb: string, key: string, work: (path: string) => Promise<T>): Promise<T> => {
    const path = join(folder, ...keySegments(key));
    return work(path).catch((error) => {
      throw new Failure(`cannot ${verb} ${path}: ${messageOf(error)}`, { cause: error });
    });
  };
  return {
    put: (key, data) => consuming(data, () => at("write", key, (path) => write(path, data))),
    get: (key) => at("read", key, async (path) => (await open(path)).createReadStream()),
    remove: (key) =>
      at("remove", key, async (path) => {
        await removeDrafts(path);
        await rm(path, { force: true });
      }),
  };
}

const draftPrefix = (path: string) => `.${basename(path)}~draft~`;

async function write(path: string, data: Readable): Promise<number> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await removeDrafts(path);
  const draft = join(dirname(path), draftPrefix(path) + randomUUID());
  const file = await open(draft, "wx", 0o600);
  try {
    await writeFile(file, data);
    await file.sync();
    await rename(draft, path);
    const folder = await open(dirname(path));
    await folder.sync().finally(() => folder.close());
    return (await file.stat()).size;
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
}

/** What a writer that was killed has left. */
async function removeDrafts(path: string): Promise<void> {
  const names = existsSync(dirname(path)) ? await readdir(dirname(path)) : [];
  for (const name of names.filter((name) => name.startsWith(draftPrefix(path)))) {
    await rm(join(dirname(path), name), { force: true });
  }
}
