import { createWriteStream } from "node:fs";
import { statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { Failure, InputError } from "../../errors.js";
import { formatSize } from "../../providers/storage.js";

/** The local cloud begins to take machines away when less than 2 GiB is free. */
const sparedBytes = 3 * 2 ** 30;
const checkEveryBytes = 64 * 2 ** 20;

/** Writes a tar file to disk, so long as that leaves room for the registry's copy of it too. */
export async function receive(body: AsyncIterable<Buffer>, file: string, mostBytes: number): Promise<void> {
  async function* checked(): AsyncGenerator<Buffer> {
    let [bytes, checkedAt, head] = [0, Number.NEGATIVE_INFINITY, ""];
    for await (const chunk of body) {
      // What a compressed archive holds has no bound that its size would tell.
      if (bytes < 2) head += chunk.toString("hex", 0, 2 - bytes);
      if (head === "1f8b") throw new InputError("the archive is compressed. Send it as a plain tar file.");
      bytes += chunk.length;
      if (bytes > mostBytes)
        throw new InputError(`the archive is larger than ${formatSize(mostBytes)}. Save fewer images in one.`);
      if (bytes - checkedAt >= checkEveryBytes) {
        checkedAt = bytes;
        const { bavail, bsize } = await statfs(dirname(file));
        if (bavail * bsize < sparedBytes + bytes)
          throw new Failure("the manager's disk has no room for the archive. Tell an administrator.");
      }
      yield chunk;
    }
  }
  await pipeline(checked, createWriteStream(file, { mode: 0o600 }));
}
