import { link, rename } from "node:fs/promises";
import { dirname } from "node:path";
import type { Readable } from "node:stream";
import { CloudError } from "../drivers.js";
import type { RestoreRequest, Volume } from "../storage.js";
import { volumeView } from "./accounts.js";
import type { OpenAccount } from "./open-account.js";
import { run } from "./programs.js";
import { flush } from "./records.js";
import { inADay, makeRoom } from "./volumes.js";

/** Makes a volume with the ID that it once had. */
export async function restoreVolume(account: OpenAccount, request: RestoreRequest, data: Readable): Promise<Volume> {
  const { accounts, disk } = account.parts;
  const { ignoreLimits, ...item } = request;
  const { done } = await account.whileGrowing(async () => {
    // Targets are named by ID alone, so another account's IDs count too.
    const others = accounts.list().flatMap(({ volumes, snapshots }) => [...volumes, ...snapshots]);
    const own = account.all("volumes");
    if ([...others, ...own].some(({ id }) => id === item.id) || own.some(({ name }) => name === item.name)) {
      throw new CloudError("conflict", `there is already a volume with the ID ${item.id} or the name ${item.name}`);
    }
    if (!ignoreLimits) await makeRoom(account, { bytes: item.bytes, volumes: 1 });
    return account.begin("volumes", { item }, async ({ pending, bytes }) => {
      await disk.allocate(pending, bytes, "new");
      const options = ["bs=1M", "iflag=fullblock", "oflag=dsync", "conv=nocreat,notrunc,sparse", "status=none"];
      await run(["dd", `of=${pending}`, ...options], exactly(bytes, data));
      return item;
    });
  });
  return volumeView(await done);
}

export function setAside(account: OpenAccount, id: string, newId: string): Promise<void> {
  const { accounts, disk, targets } = account.parts;
  return account.withLock(async () => {
    const volume = account.find("volumes", id);
    if (!volume || account.find("volumes", newId)) return;
    account.refuseWhileCopied(volume);
    await account.save("volumes", { ...volume, attachment: undefined });
    await targets.settle();
    const { reclaimPolicy = "Retain" } = volume;
    const renamed = { ...volume, id: newId, name: `pvc-${newId}` };
    const kept = { ...renamed, reclaimPolicy, attachment: undefined, keptUntil: inADay() };
    const [from, to] = [account.image("volumes", volume), account.image("volumes", kept)];
    // The file has both pending names while the record changes, and after a crash the record says which one stays.
    await link(from.file, to.pending);
    try {
      await rename(from.file, from.pending);
      await flush(dirname(to.pending));
      const volumes = account.recorded("volumes").map((one) => (one.id === id ? kept : one));
      await accounts.save({ ...account.record, volumes });
    } finally {
      for (const each of [newId, id]) await accounts.resolvePending(account.id, each);
    }
    disk.renamed(from, to);
  });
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
