// Every block of a volume is allocated when it is made, so a write to it never needs more space.
import { statfsSync } from "node:fs";
import { open } from "node:fs/promises";
import { execa } from "execa";
import pLimit from "p-limit";
import { type Argv, dyingWithParent } from "../../host/processes.js";
import { CloudError } from "../drivers.js";
import { formatSize } from "../storage.js";
import { mebibyte } from "./requests.js";

/** Never given to volumes, so that a full backend can still record a detach or a delete. */
const headroomBytes = 16 * mebibyte;

export class Disk {
  readonly #oneAtATime = pLimit(1);

  constructor(
    private readonly folder: string,
    private readonly reservedBytes = headroomBytes,
  ) {}

  freeBytes(): number {
    const { bavail, bsize } = statfsSync(this.folder);
    return Math.max(0, Math.floor((bavail * bsize - this.reservedBytes) / mebibyte) * mebibyte);
  }

  /** Makes the file, or grows it. If that fails, it is left as it was. A lost one is never made again, empty. */
  allocate(path: string, bytes: number, which: "new" | "existing"): Promise<void> {
    return this.#oneAtATime(async () => {
      const file = await open(path, which === "new" ? "wx" : "r+", 0o600);
      try {
        const { size } = await file.stat();
        const [needed, free] = [bytes - size, this.freeBytes()];
        if (needed > free) {
          const amounts = `${formatSize(needed)} more is needed, and ${formatSize(free)} is free`;
          throw new CloudError("quota", `the storage backend is full: ${amounts}. Ask its administrator for space.`);
        }
        await run(["fallocate", "--length", String(bytes), "--", path]).catch(async (error) => {
          await file.truncate(size);
          throw error;
        });
        await file.sync();
      } finally {
        await file.close();
      }
    });
  }

  /** Into blocks that are already allocated, and read as zeros. */
  copy(from: string, to: string): Promise<void> {
    return run(["dd", `if=${from}`, `of=${to}`, "bs=1M", "conv=nocreat,notrunc,sparse,fsync", "status=none"]);
  }
}

async function run(argv: Argv): Promise<void> {
  const [program, ...args] = dyingWithParent(argv);
  const { failed, stderr } = await execa(program, args, { reject: false });
  if (failed) throw new Error(`${argv[0]} failed on the storage backend: ${stderr}`);
}
