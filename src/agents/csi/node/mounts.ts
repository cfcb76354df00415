// What the kubelet asks of a node. Each call looks at the machine afresh, so it can be repeated after a crash anywhere.
import { existsSync } from "node:fs";
import { mkdir, rmdir, statfs } from "node:fs/promises";
import { log } from "../../runtime.js";
import { deleteConnection, type Initiator, loadConnection, saveConnection } from "./connections.js";
import { diskSize, fills, prepare } from "./filesystem.js";
import { canGrowMounted, deviceMountedAt, onMachine, run, unmount } from "./machine.js";
import type { ExpandRequest, PublishRequest, StageRequest, Usage, VolumeAt } from "./protocol.js";
import { Refusal } from "./refusal.js";
import { kubeletPath, parseStageRequest } from "./requests.js";

/** Has systemd unmount it, at shutdown, while the network and the initiator are still there. */
const needsNetwork = "_netdev";

export async function stage(initiator: Initiator, request: StageRequest): Promise<void> {
  const { connection, chap, path, options } = parseStageRequest(request);
  const known = await loadConnection(connection.volumeId);
  if (known?.grant === connection.grant && (await deviceMountedAt(path)) && (await initiator.isConnected(known)))
    return;
  // Whatever is left of an earlier try, or an earlier attachment, must not write beside the new one.
  if (known) await initiator.disconnect(known);
  await unmount(path);
  await saveConnection(connection);
  try {
    const disk = await initiator.connect(connection, chap);
    await prepare(disk);
    await mkdir(onMachine(path), { recursive: true });
    await initiator.mount(disk, path, [needsNetwork, ...options]);
  } catch (error) {
    // The kubelet does not unstage what has failed to stage.
    await initiator.disconnect(connection);
    await deleteConnection(connection.volumeId);
    throw error;
  }
  log(`mounted volume ${connection.volumeId}`);
}

export async function unstage(initiator: Initiator, { volumeId, path }: VolumeAt): Promise<void> {
  const known = await loadConnection(volumeId);
  // Unmounting flushes only if no other namespace has a copy of the mount. A file system that has failed cannot flush.
  if (await deviceMountedAt(kubeletPath(path))) await run(["sync", "--file-system", path], [0, 1]);
  await unmount(path);
  if (known) await initiator.disconnect(known);
  await deleteConnection(volumeId);
  log(`unmounted volume ${volumeId}`);
}

export async function publish(initiator: Initiator, request: PublishRequest): Promise<void> {
  const [from, to] = [kubeletPath(request.stagingTargetPath), kubeletPath(request.targetPath)];
  if (await deviceMountedAt(to)) return;
  const known = await loadConnection(request.volumeId);
  // A bind of the empty folder would have the pod write to the machine's own disk.
  if (!known || !(await deviceMountedAt(from)) || !(await initiator.isConnected(known))) {
    const way = "Stop every pod that uses it, then start them again.";
    throw new Refusal("FAILED_PRECONDITION", `this node has lost its connection to the volume. ${way}`);
  }
  await mkdir(onMachine(to), { recursive: true });
  await run(["mount", "--options", ["bind", needsNetwork, ...(request.readonly ? ["ro"] : [])].join(), from, to]);
}

export async function unpublish({ path }: VolumeAt): Promise<void> {
  await unmount(kubeletPath(path));
  if (existsSync(onMachine(path))) await rmdir(onMachine(path));
}

export async function volumeUsage({ path }: VolumeAt): Promise<Usage[]> {
  if (!(await deviceMountedAt(path))) throw new Refusal("NOT_FOUND", `no volume is mounted at ${path}`);
  const { bsize, blocks, bfree, bavail, files, ffree } = await statfs(onMachine(path));
  return [
    { unit: "BYTES", total: blocks * bsize, used: (blocks - bfree) * bsize, available: bavail * bsize },
    { unit: "INODES", total: files, used: files - ffree, available: ffree },
  ];
}

/** Returns the volume's size. */
export async function expand(initiator: Initiator, { volumeId, path, capacityRange }: ExpandRequest): Promise<number> {
  const [known, device] = [await loadConnection(volumeId), await deviceMountedAt(path)];
  if (!known || !device) throw new Refusal("NOT_FOUND", `no volume is mounted at ${path}`);
  const bytes = capacityRange?.requiredBytes ?? 0;
  await initiator.enlarge(known, device, bytes, async () => {
    if (await fills(device, bytes)) return;
    if ((await diskSize(device)) < bytes)
      throw new Refusal("UNAVAILABLE", "the backend does not show the new size yet");
    if (!(await canGrowMounted())) {
      const way = "Stop the pods that use it: it grows when it is next mounted.";
      throw new Refusal("FAILED_PRECONDITION", `this node lacks CAP_SYS_RESOURCE to grow a mounted volume. ${way}`);
    }
    await run(["resize2fs", device]);
  });
  return bytes;
}
