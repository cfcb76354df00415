import type { Readable } from "node:stream";
import { CloudError } from "../drivers.js";
import type { RestoreRequest, Volume } from "../storage.js";
import { volumeView } from "./accounts.js";
import type { OpenAccount } from "./open-account.js";
import { run } from "./programs.js";
import { checkVolumeLimits } from "./volumes.js";

/** Makes a volume with the ID that it once had. */
export async function restoreVolume(account: OpenAccount, request: RestoreRequest, data: Readable): Promise<Volume> {
  const { accounts, disk } = account.parts;
  const { ignoreLimits, ...item } = request;
  const { done } = await account.withLock(async () => {
    // Targets are named by ID alone, so another account's IDs count too.
    const others = accounts.list().flatMap(({ volumes, snapshots }) => [...volumes, ...snapshots]);
    const own = account.all("volumes");
    if ([...others, ...own].some(({ id }) => id === item.id) || own.some(({ name }) => name === item.name)) {
      throw new CloudError("conflict", `there is already a volume with the ID ${item.id} or the name ${item.name}`);
    }
    if (!ignoreLimits) checkVolumeLimits(account, { bytes: item.bytes, volumes: 1 });
    return account.begin("volumes", { item }, async ({ pending, bytes }) => {
      await disk.allocate(pending, bytes, "new");
      const options = ["bs=1M", "iflag=fullblock", "oflag=dsync", "conv=nocreat,notrunc,sparse", "status=none"];
      await run(["dd", `of=${pending}`, ...options], exactly(bytes, data));
      return item;
    });
  });
  return volumeView(await done);
}

async function* exactly(bytes: number, data: Readable): AsyncGenerator<Buffer> {
  let received = 0;
  for await (const chunk of data.iterator({ destroyOnReturn: false })) {
    received += chunk.length;
    if (received > bytes) break;
    yield chunk;
  }
  if (received === bytes) return;
  throw new CloudError("invalid", `the data is ${received > bytes ? "more" : "less"} than the volume's ${bytes} bytes`);
}
