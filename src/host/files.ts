import { execFile, spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createReadStream, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { mkdir, open, rename, rm, utimes, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { Failure, ignoreError } from "../errors.js";

/** Readers see the old content or the new, never a part, even after a power cut. Makes the folder if need be. */
export async function writeAtomically(
  path: string,
  data: string | Uint8Array,
  { mode }: { mode?: number } = {},
): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  const draft = join(dirname(path), `.${basename(path)}.${randomUUID()}`);
  try {
    await writeFile(draft, data, { mode, flush: true });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

export function readIfPresent(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

/** The names in a folder. One that does not exist has none. */
export function listFolder(path: string): string[] {
  return existsSync(path) ? readdirSync(path) : [];
}

/** A file's digest, in hex. */
export async function hashFile(path: string, algorithm = "sha256"): Promise<string> {
  const hash = createHash(algorithm);
  await pipeline(createReadStream(path, { highWaterMark: 1 << 20 }), hash);
  return hash.digest("hex");
}

/** Where `writeWithSpare` keeps the second copy. */
export const spareFile = (path: string): string => `${path}.spare`;

/** For a private record that cannot be made again. Should the file be damaged later, a person can put the spare back. */
export async function writeWithSpare(path: string, text: string): Promise<void> {
  await writeAtomically(path, text, { mode: 0o600 });
  // The record itself is written, so a failure here is not reported. An outdated spare is removed.
  await writeAtomically(spareFile(path), text, { mode: 0o600 }).catch(() => rm(spareFile(path), { force: true }));
}

/** The way out of a damaged record that `writeWithSpare` wrote. */
export function spareAdvice(path: string): string {
  return existsSync(spareFile(path)) ? `Copy ${spareFile(path)} over it` : "Put back a good copy";
}

/**
 * Runs `work` while no other caller, in this process or another, holds the lock file at `path`. Not reentrant.
 * The kernel holds the lock for our open file, so it ends with the process, however the process ends.
 */
export async function withLock<T>(path: string, work: () => T | Promise<T>): Promise<T> {
  return locking(path, [], work);
}

/** Like `withLock`, but leaves the work undone if another holds the lock. Returns whether it was done. */
export async function withLockIfFree(path: string, work: () => unknown): Promise<boolean> {
  const working = async () => {
    await work();
    return true;
  };
  return (await locking(path, ["--nonblock"], working).catch(ignoreError(LockHeld))) ?? false;
}

class LockHeld extends Failure {}

async function locking<T>(path: string, options: string[], work: () => T | Promise<T>): Promise<T> {
  await mkdir(dirname(path), { recursive: true });
  const file = await open(path, "a");
  try {
    // Node.js has no flock(2). flock(1) locks the open file that it inherits, and exits.
    const flock = spawn("flock", ["--exclusive", ...options, "0"], { stdio: [file.fd, "ignore", "inherit"] });
    const [status] = await once(flock, "exit");
    if (status === 1 && options.includes("--nonblock")) throw new LockHeld(`${path} is locked`);
    if (status !== 0) throw new Failure(`cannot lock ${path}. Keep it on a file system that supports flock.`);
    return await work();
  } finally {
    await file.close();
  }
}

/** When `makeOnce` was last asked for the folder. That is kept on its lock file, since the folder never changes. */
export function lastUse(folder: string): number {
  const lock = statSync(`${folder}.lock`, { throwIfNoEntry: false });
  return lock?.mtimeMs ?? statSync(folder, { throwIfNoEntry: false })?.ctimeMs ?? 0;
}

/**
 * Makes `folder` unless it exists, and returns it. `fill` works in a draft that is renamed when it is whole,
 * so a folder that exists is complete, and of several callers only one does the work.
 */
export async function makeOnce(folder: string, fill: (draft: string) => Promise<unknown>): Promise<string> {
  // Someone who may only read the cache can still use it.
  await utimes(`${folder}.lock`, new Date(), new Date()).catch(() => {});
  if (existsSync(folder)) return folder;
  if (process.platform !== "linux") return makeUnlocked(folder, fill);
  return withLock(`${folder}.lock`, async () => {
    if (existsSync(folder)) return folder;
    const draft = `${folder}.draft`;
    await removeTree(draft);
    await mkdir(draft);
    try {
      await fill(draft);
      // Without this, a power cut could leave the finished folder with empty files in it.
      await promisify(execFile)("sync", ["--file-system", draft]);
      await rename(draft, folder);
    } finally {
      await removeTree(draft);
    }
    return folder;
  });
}

/** Other systems have no flock(1). They only download, so callers may each do that, and the first to finish counts. */
async function makeUnlocked(folder: string, fill: (draft: string) => Promise<unknown>): Promise<string> {
  const draft = `${folder}.${randomUUID()}`;
  await mkdir(draft, { recursive: true });
  try {
    await fill(draft);
    await rename(draft, folder).catch((error) => existsSync(folder) || Promise.reject(error));
  } finally {
    await removeTree(draft);
  }
  return folder;
}

/** Like `rm -rf`, but never follows a mount into another file system, such as a /dev bound into a build. */
export async function removeTree(path: string): Promise<void> {
  if (process.platform !== "linux") return rm(path, { recursive: true, force: true });
  await promisify(execFile)("rm", ["--recursive", "--force", "--one-file-system", "--", path]);
}

/** All of a file or a pipe, or nothing as soon as it proves longer than the limit. */
export async function readAtMost(source: AsyncIterable<Buffer>, limit: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > limit) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
