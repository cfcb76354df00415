import { Failure } from "../../../errors.js";
import { run } from "./machine.js";

export interface Contents {
  /** What blkid recognises: a file system, or a partition table. */
  signature?: string;
  /** Whether all is zeros up to the end of ext4's superblock, which mkfs writes last. */
  startsWithZeros: boolean;
}

/** A disk is formatted only if nothing at all suggests data. blkid alone is also silent about damage and read errors. */
export function preparationFor({ signature, startsWithZeros }: Contents): "format" | "check" | { refuse: string } {
  if (signature === "ext4") return "check";
  if (signature) return { refuse: `it holds ${signature}, not ext4` };
  return startsWithZeros ? "format" : { refuse: "it holds data that is no file system, or a damaged one" };
}

async function probeDisk(disk: string): Promise<Contents> {
  const zeros = await run(["cmp", "--quiet", "--bytes=2048", disk, "/dev/zero"], [0, 1]);
  const tags = ["--match-tag=TYPE", "--match-tag=PTTYPE"];
  const { output } = await run(["blkid", "--probe", ...tags, "--output=value", disk], [0, 2]);
  return { signature: output.replaceAll("\n", " and ") || undefined, startsWithZeros: zeros.status === 0 };
}

/** ext4 leaves out a last group that is too small for its own tables, so a few MiB may stay unused for good. */
export async function fills(disk: string, diskBytes: number): Promise<boolean> {
  const { output } = await run(["dumpe2fs", "-h", disk]);
  const field = (name: string) => Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(output)?.[1]);
  return diskBytes - field("Block count") * field("Block size") < 8 * 2 ** 20;
}

export async function diskSize(disk: string): Promise<number> {
  const asking = disk.startsWith("/dev/") ? ["blockdev", "--getsize64"] : ["stat", "--format=%s"];
  return Number((await run([...asking, disk])).output);
}

/** Leaves a sound ext4 that fills the disk, which must not be mounted. */
export async function prepare(disk: string): Promise<void> {
  const step = preparationFor(await probeDisk(disk));
  if (step === "format") {
    // Discarding would hand back space that the backend has set aside.
    // A new volume reads as zeros, and writing them over the journal, a block at a time, takes half a minute.
    const options = "nodiscard,lazy_journal_init=1";
    return void (await run(["mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", options, disk]));
  }
  if (step !== "check") throw new Failure(`${step.refuse}, so it is left as it is. Use another volume, or repair it.`);
  const soundOrRepaired = [0, 1];
  await run(["e2fsck", "-p", disk], soundOrRepaired);
  if (await fills(disk, await diskSize(disk))) return;
  await run(["e2fsck", "-p", "-f", disk], soundOrRepaired);
  await run(["resize2fs", disk]);
}
