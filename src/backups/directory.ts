import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, open, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { Failure, messageOf } from "../errors.js";
import {
  type BackupStore,
  byKey,
  consuming,
  keySegments,
  NoSuchFile,
  prefixSegments,
  type StoredFile,
} from "./store.js";

/** Files that only their owner can read, below one folder. */
export function directoryStore(folder: string): BackupStore {
  const at = async <T>(verb: string, key: string, work: (path: string) => Promise<T>): Promise<T> => {
    const path = join(folder, ...(verb === "list" ? prefixSegments(key) : keySegments(key)));
    return work(path).catch((error) => {
      const Kind = verb === "read" && error.code === "ENOENT" ? NoSuchFile : Failure;
      throw new Kind(`cannot ${verb} ${path}: ${messageOf(error)}`, { cause: error });
    });
  };
  return {
    put: (key, data) => consuming(data, () => at("write", key, (path) => write(path, data))),
    get: (key, range) => at("read", key, async (path) => (await open(path)).createReadStream(range)),
    list: (prefix) => at("list", prefix, async (path) => (await filesBelow(path, prefix)).sort(byKey)),
    folders: (prefix) =>
      at("list", prefix, async (path) => {
        const entries = (await readdir(path, { withFileTypes: true }).catch(unlessGone)) ?? [];
        return entries.flatMap((entry) => (entry.isDirectory() ? entry.name : [])).sort();
      }),
    remove: (key) =>
      at("remove", key, async (path) => {
        await removeDrafts(path);
        await rm(path, { force: true });
      }),
  };
}

const draftMark = "~draft~";
const draftPrefix = (path: string) => `.${basename(path)}${draftMark}`;

function unlessGone(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}

/** What is removed while it is being listed is left out. */
async function filesBelow(path: string, prefix: string): Promise<StoredFile[]> {
  const entries = (await readdir(path, { withFileTypes: true }).catch(unlessGone)) ?? [];
  const found = entries.map(async (entry): Promise<StoredFile[]> => {
    const [below, key] = [join(path, entry.name), prefix + entry.name];
    if (entry.isDirectory()) return filesBelow(below, `${key}/`);
    const file = entry.name.includes(draftMark) ? undefined : await stat(below).catch(unlessGone);
    return file?.isFile() ? [{ key, bytes: file.size, modifiedAt: file.mtimeMs }] : [];
  });
  return (await Promise.all(found)).flat();
}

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
