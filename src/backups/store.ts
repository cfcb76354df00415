import type { Readable } from "node:stream";
import { Failure } from "../errors.js";

export interface StoredFile {
  key: string;
  bytes: number;
  /** By the store's clock. A copy of the store has other times, so a time that matters belongs in the key. */
  modifiedAt: number;
}

/** Both ends are included. */
export interface ByteRange {
  start: number;
  end?: number;
}

/** The store answered, and has no such file. */
export class NoSuchFile extends Failure {}

/** The store knows the caller, and will not let this file go, as under object lock. */
export class Locked extends Failure {}

/**
 * Holds files of any size by key. A key is a relative path, such as `shop/monday`. A bucket may refuse to replace or to
 * remove a file, so new content gets a new key, and a file that cannot be removed must do no harm.
 */
export interface BackupStore {
  /** Returns the number of bytes. The file appears whole or not at all. To give up, destroy `data`. */
  put(key: string, data: Readable): Promise<number>;
  /** Rejects with `NoSuchFile` if it is not there. A range gives as much of itself as the file has. */
  get(key: string, range?: ByteRange): Promise<Readable>;
  /** Every file below a folder, such as `shop/`, in the order of their keys. The empty prefix is the whole store. */
  list(prefix: string): Promise<StoredFile[]>;
  /** The names of the folders that are directly in one, in order. Some may be empty. */
  folders(prefix: string): Promise<string[]>;
  /** Succeeds if the file is already gone. Rejects with `Locked` if the store keeps it on purpose. */
  remove(key: string): Promise<void>;
}

/** Returns whether the file is gone. One that the store keeps on purpose is left to the store's own rules of expiry. */
export async function removeUnlessLocked(store: BackupStore, key: string): Promise<boolean> {
  try {
    await store.remove(key);
    return true;
  } catch (error) {
    if (error instanceof Locked) return false;
    throw error;
  }
}

/** The parts of a key, none of which can lead out of the store. */
export function keySegments(key: string): string[] {
  const segments = key.split("/");
  if (segments.some((segment) => ["", ".", ".."].includes(segment))) {
    throw new Failure(`"${key}" cannot name a backup: it must be a relative path with no "." or ".." in it.`);
  }
  return segments;
}

/** The parts of a folder's prefix, which is empty or ends in a slash. */
export function prefixSegments(prefix: string): string[] {
  if (prefix === "") return [];
  if (!prefix.endsWith("/")) throw new Failure(`"${prefix}" cannot name a folder of backups: it must end in "/".`);
  return keySegments(prefix.slice(0, -1));
}

export function byKey(a: StoredFile, b: StoredFile): number {
  return a.key < b.key ? -1 : Number(a.key > b.key);
}

/** Runs `work` on a stream, and closes the stream however that ends. */
export async function consuming<T>(data: Readable, work: () => Promise<T>): Promise<T> {
  // An error that comes before the first read is reported by that read.
  data.on("error", () => {});
  try {
    return await work();
  } finally {
    data.destroy();
  }
}
