import type { Readable } from "node:stream";
import { Failure } from "../errors.js";

/** Holds files of any size by key. A key is a relative path, such as `shop/monday`. */
export interface BackupStore {
  /** Returns the number of bytes. The file appears whole or not at all. To give up, destroy `data`. */
  put(key: string, data: Readable): Promise<number>;
  get(key: string): Promise<Readable>;
  /** Succeeds if the file is already gone. */
  remove(key: string): Promise<void>;
}

/** The parts of a key, none of which can lead out of the store. */
export function keySegments(key: string): string[] {
  const segments = key.split("/");
  if (segments.some((segment) => ["", ".", ".."].includes(segment))) {
    throw new Failure(`"${key}" cannot name a backup: it must be a relative path with no "." or ".." in it.`);
  }
  return segments;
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
