import { Readable } from "node:stream";
import { execa } from "execa";
import { messageOf } from "../../errors.js";
import { installPackages, isOnPath } from "../../host/packages.js";
import { type Argv, dyingWithParent } from "../../host/processes.js";
import type { Progress } from "../../host/steps.js";
import { CloudError } from "../drivers.js";

export async function run(argv: Argv, input?: AsyncIterable<Buffer>): Promise<void> {
  const [program, ...args] = dyingWithParent(argv);
  const { failed, stderr, cause } = await execa(program, args, { reject: false, input: input && Readable.from(input) });
  if (cause instanceof CloudError) throw cause;
  if (failed) throw new Error(`${argv[0]} failed on the storage backend: ${stderr || messageOf(cause)}`);
}

export const storagePackages = ["tgt", "qemu-utils", "e2fsprogs"];

export async function installStoragePackages(progress?: Progress): Promise<void> {
  await installPackages(storagePackages, progress);
  // Debian 12 has it in a larger package, which later releases need not pay for.
  if (!isOnPath("qemu-storage-daemon")) await installPackages(["qemu-system-common"], progress);
}
