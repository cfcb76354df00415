import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { Failure, messageOf } from "../../errors.js";
import { endingSignals } from "../../host/signals.js";
import type { FileEdit } from "./edit.js";

type Replacement = Pick<FileEdit, "path" | "before" | "after">;

/** A write that is ready: `commit` needs no more room on the disk. */
interface Prepared {
  path: string;
  commit(): void;
  undo(): void;
  tidy(): void;
}

/**
 * Writes every file or none, through symbolic links, and keeps each one's mode and owner. It is synchronous, and
 * listens for signals meanwhile, so that Ctrl-C cannot come between two files.
 */
export function writeEdits(edits: readonly Replacement[]): void {
  for (const edit of edits) checkWritable(edit);
  const prepared: Prepared[] = [];
  let current = "";
  const carryOn = () => {};
  for (const signal of endingSignals) process.on(signal, carryOn);
  try {
    for (const edit of edits) {
      current = edit.path;
      prepared.push(asDraft(edit) ?? inPlace(edit));
    }
    for (const write of prepared) {
      current = write.path;
      write.commit();
    }
  } catch (error) {
    const left = prepared.filter((write) => !succeeds(write.undo)).map(({ path }) => path);
    const state = left.length > 0 ? `These could not be put back: ${left.join(", ")}` : "No file was changed";
    throw new Failure(`cannot write ${current}: ${messageOf(error)}. ${state}.`);
  } finally {
    for (const write of prepared) succeeds(write.tidy);
    // Later, so that the caller can first say what was written.
    setImmediate(() => endingSignals.map((signal) => process.off(signal, carryOn)));
  }
}

export function checkWritable({ path, before }: Replacement): void {
  const refuse = (cause: string, wayOut: string) => new Failure(`${path} ${cause}, so nothing was written. ${wayOut}.`);
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  if (stats && !stats.isFile()) throw refuse("is not a regular file", "Save it as one, and pass that with -f");
  if (!stats || fs.readFileSync(path, "utf8") !== before) {
    throw refuse("has changed since it was read", "Run the command again");
  }
  // Root may write anything, and so may anyone who can rename in the folder, but the mode says what was meant.
  if ((stats.mode & 0o222) === 0 || !succeeds(() => fs.accessSync(path, fs.constants.W_OK))) {
    throw refuse("is read-only", "Make it writable, or apply the diff by hand");
  }
}

/** A whole new file that takes the old one's place. Gives nothing where that would lose its owner or a hard link. */
function asDraft({ path, before, after }: Replacement): Prepared | undefined {
  const target = fs.realpathSync(path);
  const { mode, uid, gid, nlink } = fs.statSync(target);
  if (nlink > 1) return undefined;
  const draft = join(dirname(target), `.${basename(target).slice(0, 50)}.${randomUUID()}`);
  const tidy = () => fs.rmSync(draft, { force: true });
  const fill = (text: string) => {
    fs.writeFileSync(draft, text, { mode: 0o600, flush: true });
    fs.chownSync(draft, uid, gid);
    fs.chmodSync(draft, mode);
  };
  try {
    fill(after);
  } catch (error) {
    succeeds(tidy);
    if (["EPERM", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
  let committed = false;
  const commit = () => {
    fs.renameSync(draft, target);
    committed = true;
  };
  const undo = () => {
    if (!committed) return;
    fill(before);
    commit();
  };
  return { path, commit, undo, tidy };
}

/** The file first grows by blank lines, so that a full disk shows while its text is still whole. */
function inPlace({ path, before, after }: Replacement): Prepared {
  const put = (text: string) => {
    fs.writeFileSync(path, text, { flag: "r+", flush: true });
    fs.truncateSync(path, Buffer.byteLength(text));
  };
  try {
    fs.appendFileSync(path, "\n".repeat(Math.max(0, Buffer.byteLength(after) - Buffer.byteLength(before))));
  } catch (error) {
    fs.truncateSync(path, Buffer.byteLength(before));
    throw error;
  }
  return { path, commit: () => put(after), undo: () => put(before), tidy: () => {} };
}

function succeeds(work: () => unknown): boolean {
  try {
    work();
    return true;
  } catch {
    return false;
  }
}
