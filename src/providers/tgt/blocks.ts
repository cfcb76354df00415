// File systems on which two files can share blocks. A write to a shared block needs a new one.
import { statfsSync } from "node:fs";
import { execa } from "execa";
import { run } from "./programs.js";

const [xfs, btrfs] = [0x58465342, 0x9123683e];

export const mayShareBlocks = (folder: string): boolean => [xfs, btrfs].includes(statfsSync(folder).type);

/** Btrfs needs a new block for every write, shared or not, unless the file was made in a folder with this attribute. */
export async function overwriteInPlace(folder: string): Promise<void> {
  if (statfsSync(folder).type === btrfs) await run(["chattr", "+C", "--", folder]);
}

/** Btrfs goes on reporting new blocks as free until its next commit, which may be half a minute away. */
export async function updateFreeSpace(folder: string): Promise<void> {
  if (statfsSync(folder).type === btrfs) await run(["sync", "--file-system", "--", folder]);
}

/** The free space that data can count on. Btrfs may take two copies of a chunk from it for its own records, in one step. */
export function spaceForData(folder: string): number {
  const { type, blocks, bavail, bsize } = statfsSync(folder);
  const largestChunk = Math.min(2 ** 30, (blocks * bsize) / 10);
  return bavail * bsize - (type === btrfs ? 2 * largestChunk : 0);
}

/**
 * Makes a file that shares all of another's blocks, in one step that no write to that file overlaps. Returns false if
 * the file system will not, as an XFS that was made without `reflink`.
 */
export function shareBlocks(from: string, to: string): Promise<boolean> {
  return run(["cp", "--reflink=always", "--", from, to]).then(
    () => true,
    () => false,
  );
}

/** How much of a file can be overwritten without a new block. */
export async function unsharedBytes(file: string): Promise<number> {
  let kibibytes = 0;
  for await (const line of execa("filefrag", ["-e", "-k", "--", file], { buffer: false })) {
    const [, length = 0, flags = ""] = /^ *\d+: *\d+\.\. *\d+: *\d+\.\. *\d+: *(\d+):(.*)/.exec(line) ?? [];
    if (!flags.includes("shared")) kibibytes += Number(length);
  }
  return kibibytes * 1024;
}
