import { statSync } from "node:fs";
import { copyFile, truncate } from "node:fs/promises";
import { readIfPresent } from "./files.js";

export const logLimitBytes = 10 * 2 ** 20;

/**
 * Moves a full log's text to `FILE.1`. Services append to their logs themselves, and not through a pipe, so that they
 * outlive the supervisor. Hence the copy: a renamed file would go on growing.
 */
export async function capLog(file: string): Promise<void> {
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) <= logLimitBytes) return;
  try {
    await copyFile(file, `${file}.1`);
  } finally {
    // Also if the copy failed, which it does when the disk is full.
    await truncate(file);
  }
}

/** For an error message: where the log is, and how it ends. */
export function describeLog(file: string): string {
  // A service that keeps ending says the same each time.
  const lines = [...new Set(readLog(file).slice(-12))];
  return [`Its log, ${file}, ends:`, ...lines.map((line) => `  ${line.slice(0, 400)}`)].join("\n");
}

export function readLog(file: string): string[] {
  return readIfPresent(file)?.trimEnd().split("\n") ?? [];
}
