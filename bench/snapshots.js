// What a snapshot costs a volume in use, on each file system and at two sizes: a writer's longest wait, and the time.
// The peer is `cp` of the same file, for all of which a writer would have to be stopped.
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { removeTree } from "../dist/host/files.js";
import { installPackages } from "../dist/host/packages.js";
import { connectSnapshots, connectStorage, connectVolumes } from "../dist/providers/remote/storage.js";
import { digestOf, formatSize, initiatorName } from "../dist/providers/storage.js";
import { installStoragePackages, readStorageEndpoint, stopStorage } from "../dist/providers/tgt/index.js";
import { pause, waitFor } from "../dist/time.js";

const Mi = 2 ** 20;
const [node, token] = [initiatorName("bench", "node"), "bench"];

/** Runs a backend on a file system of its own, on a loop device. */
export async function withBackend(fileSystem, measure) {
  const scratch = await mkdtemp(join(tmpdir(), "sendan-bench-"));
  const [image, folder] = [join(scratch, "disk.img"), join(scratch, "disk")];
  await mkdir(folder);
  await execa("truncate", ["--size=8G", image]);
  await execa(`mkfs.${fileSystem}`, ["-q", image]);
  await execa("mount", ["-o", "loop", image, folder]);
  const serve = [join(import.meta.dirname, "../bin/sendan.js"), "storage", "serve", folder, "--address", "127.0.0.3"];
  const daemon = execa(process.execPath, serve, { reject: false });
  try {
    const endpoint = await waitFor("the backend's keys", () => readStorageEndpoint(folder));
    const account = { id: "bench", tags: {}, limits: {}, initiators: [node], tokenDigest: digestOf(token) };
    await waitFor("the backend", () => connectStorage(endpoint).describe());
    await connectStorage(endpoint).setAccount(account);
    return await measure({ ...endpoint, token }, (id) => join(folder, "accounts/bench", `${id}.img`), endpoint);
  } finally {
    daemon.kill();
    await daemon;
    await stopStorage(folder);
    await execa("umount", [folder]);
    await removeTree(scratch);
  }
}

/** Writes 4 KiB at a time, all over the volume, with the initiator of local machines. */
function startWriter({ portal, target, lun, chap }, bytes) {
  const disk = `driver=iscsi,transport=tcp,portal=${portal},target=${target},lun=${lun},initiator-name=${node}`;
  const login = [
    "--object",
    `secret,id=chap,data=${chap.secret}`,
    "--image-opts",
    `${disk},user=${chap.user},password-secret=chap`,
  ];
  const session = execa("qemu-io", login);
  const times = [];
  const write = () => {
    const offset = 4096 * Math.floor((Math.random() * bytes) / 4096);
    if (!session.stdin.writableEnded) session.stdin.write(`write ${offset} 4k\n`);
  };
  createInterface({ input: session.stdout }).on("line", (line) => {
    if (line.includes("failed")) session.kill();
    if (line.includes("wrote ") && times.push(performance.now())) setTimeout(write, 2);
  });
  write();
  return {
    untilWriting(count = times.length) {
      return waitFor("a write", () => times.length > count + 100);
    },
    async longestWaitMs() {
      session.stdin.end();
      await session;
      return times.reduce((longest, time, index) => Math.max(longest, time - (times[index - 1] ?? time)), 0);
    },
  };
}

async function timeCopy(file) {
  const began = performance.now();
  await execa("cp", ["--reflink=never", file, `${file}.copy`]);
  await execa("sync", [`${file}.copy`]);
  const tookMs = performance.now() - began;
  await rm(`${file}.copy`);
  return tookMs;
}

async function measureOne(endpoint, fileFor, bytes) {
  const [volumes, snapshots] = [connectVolumes(endpoint), connectSnapshots(endpoint)];
  const { id } = await volumes.create({ name: `of-${bytes}`, bytes });
  await execa("dd", ["if=/dev/urandom", `of=${fileFor(id)}`, "bs=1M", `count=${bytes / Mi}`, "conv=notrunc,fsync"]);
  const copyMs = await timeCopy(fileFor(id));
  const writer = startWriter(await volumes.attach(id, node), bytes);
  await writer.untilWriting();
  // An initiator that has only just logged in holds back before it does so again.
  await pause(4000);
  const began = performance.now();
  await waitFor("the snapshot", async () => (await snapshots.create({ name: id, volume: id })).takenAt, {
    timeoutMs: 600_000,
  });
  const readyMs = performance.now() - began;
  await writer.untilWriting();
  return { readyMs, copyMs, waitMs: await writer.longestWaitMs() };
}

export async function run() {
  await installStoragePackages();
  await installPackages(["qemu-block-extra", "xfsprogs", "btrfs-progs"]);
  const rows = [];
  for (const fileSystem of ["ext4", "xfs", "btrfs"]) {
    await withBackend(fileSystem, async (endpoint, fileFor) => {
      for (const bytes of [128 * Mi, 1024 * Mi]) {
        const { readyMs, copyMs, waitMs } = await measureOne(endpoint, fileFor, bytes);
        const measure = `a writer's longest wait in a snapshot of ${formatSize(bytes)}, full, on ${fileSystem}`;
        const note = `${(waitMs / copyMs).toFixed(2)} of cp's ${copyMs.toFixed(0)} ms; ready in ${readyMs.toFixed(0)} ms`;
        rows.push({ measure, value: `${waitMs.toFixed(0)} ms`, note });
      }
    });
  }
  return rows;
}
