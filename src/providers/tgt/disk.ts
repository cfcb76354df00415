// The backend's account of space. Each block of a volume is either allocated to it alone, or shared and owed to it.
// What is owed is given to nothing else, so a write to a volume never lacks space.
import { existsSync } from "node:fs";
import { open, rm, stat } from "node:fs/promises";
import pLimit from "p-limit";
import { CloudError } from "../drivers.js";
import { formatSize } from "../storage.js";
import { mayShareBlocks, shareBlocks, spaceForData, unsharedBytes, updateFreeSpace } from "./blocks.js";
import { run } from "./programs.js";
import { mebibyte } from "./requests.js";

/** Never given to volumes, so that a full backend can still record a detach or a delete. */
const headroomBytes = 16 * mebibyte;

/** Blocks that are replaced one by one also take more of the file system's own records. */
const withOverhead = (bytes: number) => bytes + bytes / 32;

/** The data of a volume or of a snapshot. */
export interface Image {
  id: string;
  kind: "volume" | "snapshot";
  bytes: number;
  file: string;
  /** Its file's name while it comes or goes. */
  pending: string;
}

export class Disk {
  readonly #oneAtATime = pLimit(1);
  /** By volume ID, the bytes that it shared when they were last counted. Writes only lower that, so it errs safely. */
  readonly #shared = new Map<string, { volume: Image; bytes: number }>();
  /** For the snapshots that are being copied. */
  #promisedBytes = 0;

  constructor(
    private readonly folder: string,
    volumes: Image[],
    private readonly reservedBytes = headroomBytes,
  ) {
    if (!mayShareBlocks(folder)) return;
    for (const volume of volumes) this.#shared.set(volume.id, { volume, bytes: volume.bytes });
  }

  freeBytes(): number {
    return Math.max(0, Math.floor(this.#balance() / mebibyte) * mebibyte);
  }

  /** Finds the space that is no longer owed, since volumes have overwritten what they shared or snapshots have gone. */
  recount(): Promise<void> {
    return this.#oneAtATime(() => this.#recount());
  }

  /** What was owed to a volume is owed to it under its new ID. */
  renamed(from: Image, to: Image): void {
    const owed = this.#shared.get(from.id);
    if (owed) this.#shared.set(to.id, { volume: to, bytes: owed.bytes });
    this.#shared.delete(from.id);
  }

  /** Makes the file, or grows it. If that fails, it is left as it was. A lost one is never made again, empty. */
  allocate(path: string, bytes: number, which: "new" | "existing"): Promise<void> {
    return this.#oneAtATime(async () => {
      const size = which === "new" ? 0 : (await stat(path)).size;
      await this.#require(() => bytes - size);
      await fallocate(path, bytes, which);
    });
  }

  /** Makes the copy's pending file from the source's own blocks, if the file system can. */
  share(source: Image, copy: Image): Promise<boolean> {
    return this.#oneAtATime(async () => {
      if (!mayShareBlocks(this.folder)) return false;
      const alreadyOwed = () => (copy.kind === "snapshot" ? (this.#shared.get(source.id)?.bytes ?? 0) : 0);
      await this.#require(() => withOverhead(copy.bytes - alreadyOwed()));
      if (!(await shareBlocks(source.file, copy.pending))) return rm(copy.pending, { force: true }).then(() => false);
      const volumes = [source, copy].filter(({ kind }) => kind === "volume");
      for (const volume of volumes) this.#shared.set(volume.id, { volume, bytes: volume.bytes });
      if (copy.kind === "volume") await fallocate(copy.pending, copy.bytes, "existing");
      await this.#recount(volumes);
      // What the volume wrote since the first check is now owed to it too.
      if (copy.kind === "snapshot") await this.#require(() => 0);
      return true;
    });
  }

  /** Makes a file of zeros for `fill` to write to. It ends up taking only the space of what was written. */
  async fillSparse(path: string, bytes: number, fill: () => Promise<void>): Promise<void> {
    await this.#oneAtATime(async () => {
      await this.#require(() => bytes);
      this.#promisedBytes += bytes;
    });
    try {
      const file = await open(path, "wx", 0o600);
      await file.truncate(bytes).finally(() => file.close());
      await fill();
    } finally {
      this.#promisedBytes -= bytes;
    }
  }

  /** It is negative when more is owed than is there, if only by an old count. */
  #balance(): number {
    const shared = [...this.#shared.values()].reduce((sum, { bytes }) => sum + bytes, 0);
    return spaceForData(this.folder) - this.reservedBytes - this.#promisedBytes - withOverhead(shared);
  }

  async #require(needed: () => number): Promise<void> {
    await updateFreeSpace(this.folder);
    if (needed() > this.#balance()) await this.#recount();
    if (needed() <= this.#balance()) return;
    const more = Math.ceil((needed() - Math.min(0, this.#balance())) / mebibyte) * mebibyte;
    const amounts = `${formatSize(more)} more is needed, and ${formatSize(this.freeBytes())} is free`;
    throw new CloudError("quota", `the storage backend is full: ${amounts}. Ask its administrator for space.`);
  }

  async #recount(volumes = [...this.#shared.values()].map(({ volume }) => volume)): Promise<void> {
    for (const volume of volumes) {
      const file = [volume.pending, volume.file].find(existsSync);
      // If the count fails, as when the file is renamed meanwhile, the last figure stands.
      const bytes = file ? await sharedBytes(file).catch(() => undefined) : 0;
      if (bytes === 0) this.#shared.delete(volume.id);
      else if (bytes !== undefined) this.#shared.set(volume.id, { volume, bytes });
    }
    // The blocks that are no longer owed must have been counted as used.
    await updateFreeSpace(this.folder);
  }
}

/** A hole counts too, since a write to it also needs a new block. */
async function sharedBytes(file: string): Promise<number> {
  return Math.max(0, (await stat(file)).size - (await unsharedBytes(file)));
}

async function fallocate(path: string, bytes: number, which: "new" | "existing"): Promise<void> {
  const file = await open(path, which === "new" ? "wx" : "r+", 0o600);
  try {
    const { size } = await file.stat();
    await run(["fallocate", "--length", String(bytes), "--", path]).catch(async (error) => {
      await file.truncate(size);
      throw error;
    });
    await file.sync();
  } finally {
    await file.close();
  }
}
