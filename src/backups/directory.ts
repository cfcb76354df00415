import { randomUUID } from "node:crypto";
import { type FileHandle, mkdir, open, readdir, rename, rm, rmdir, stat, writeFile } from "node:fs/promises";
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
        await removeEmptyFolders(folder, keySegments(key).slice(0, -1));
      }),
  };
}

const abandonedAfterMs = 3_600_000;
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
  await removeDrafts(path);
  const draft = join(dirname(path), draftPrefix(path) + randomUUID());
  const file = await create(draft);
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

/** A removal may take the empty folder away before the file is in it. */
async function create(path: string, triesLeft = 10): Promise<FileHandle> {
  return mkdir(dirname(path), { recursive: true, mode: 0o700 })
    .then(() => open(path, "wx", 0o600))
    .catch((error) => (error.code === "ENOENT" && triesLeft > 0 ? create(path, triesLeft - 1) : Promise.reject(error)));
}

/** What a writer that was killed has left: of this file, or of any beside it that has long stopped growing. */
async function removeDrafts(path: string): Promise<void> {
  const names = (await readdir(dirname(path)).catch(unlessGone)) ?? [];
  for (const name of names.filter((name) => name.includes(draftMark))) {
    const draft = join(dirname(path), name);
    const isAbandoned = Number((await stat(draft).catch(unlessGone))?.mtimeMs) < Date.now() - abandonedAfterMs;
    if (isAbandoned || name.startsWith(draftPrefix(path))) await rm(draft, { force: true });
  }
}

/** As in a bucket, a folder goes with its last file. */
async function removeEmptyFolders(root: string, segments: string[]): Promise<void> {
  if (segments.length === 0) return;
  await rmdir(join(root, ...segments)).then(
    () => removeEmptyFolders(root, segments.slice(0, -1)),
    () => {},
  );
}
