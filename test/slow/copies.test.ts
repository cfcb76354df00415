// Snapshots and clones of volumes in use, on a real backend, on each file system that it may stand on.
import { readdirSync, readFileSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { findProcesses, runningProcess, signalProcess, stopProcess } from "../../src/host/processes.js";
import { waitFor } from "../../src/time.js";
import { startOrderedWriter, useDisk } from "../support/iscsi.js";
import { type StorageHost, startStorageHost } from "../support/storage-host.js";

const Mi = 2 ** 20;
const bytes = 64 * Mi;
let at: StorageHost;

function useBackendOn(fileSystem: "ext4" | "xfs" | "btrfs") {
  beforeAll(async () => {
    at = await startStorageHost(640, fileSystem);
  });
  afterEach(async () => {
    for (const { id } of await at.storage.listAccounts({})) await at.storage.deleteAccount(id);
  });
  afterAll(() => at?.stop());
}

/** A volume that is full of sevens, and attached. */
async function inUse() {
  const shop = await at.addAccount("shop");
  const volume = await shop.volumes.create({ name: "data", bytes });
  const attachment = await shop.volumes.attach(volume.id, shop.a);
  const io = (...commands: string[]) => useDisk(attachment, shop.a, commands, at.enter);
  await io("write -P 7 0 64M");
  const startWriter = async () => {
    const writer = startOrderedWriter(attachment, shop.a, bytes, at.enter);
    await writer.untilMore();
    return writer;
  };
  const take = async (name: string) => {
    for (;;) {
      const snapshot = await shop.snapshots.create({ name, volume: volume.id });
      if (snapshot.takenAt) return snapshot;
    }
  };
  // A long copy outlasts a call.
  const copy = (request) =>
    waitFor("the copy", () => shop.volumes.create({ bytes, source: volume.id, ...request }), { timeoutMs: 300_000 });
  return { ...shop, volume, io, startWriter, take, copy };
}

const contents = ({ id }) => readFileSync(at.fileOf("shop", id));
const isAll = (value: number, data: Buffer) => data.equals(Buffer.alloc(data.length, value));

describe.each(["ext4", "xfs", "btrfs"] as const)("on %s", (fileSystem) => {
  useBackendOn(fileSystem);

  it("takes snapshots and a clone of a volume in use, each of one instant, and its writer sees no error", async () => {
    const { volume, startWriter, take, copy } = await inUse();
    const writer = await startWriter();
    const asked = Date.now();
    const [first, second, clone] = await Promise.all([
      take("first"),
      take("second"),
      copy({ name: "clone", bytes: bytes + Mi }),
    ]);
    await writer.untilMore();
    const restored = await copy({ name: "restored", source: first.id });
    await writer.stop();

    for (const one of [first, second]) expect(writer.isCutAfter(Date.parse(one.takenAt), contents(one))).toBe(true);
    expect(writer.isCutAfter(asked, contents(clone))).toBe(true);
    expect(writer.isCutAfter(Date.now(), contents(volume))).toBe(true);
    expect(writer.isCutAfter(Date.now(), contents(first))).toBe(false);
    expect(contents(restored).equals(contents(first))).toBe(true);
    expect(isAll(7, contents(clone).subarray(4096, 4 * Mi)) && isAll(0, contents(clone).subarray(bytes))).toBe(true);
  });

  it(`takes ${fileSystem === "ext4" ? "space for a snapshot's data" : "no space for a snapshot at first"}`, async () => {
    const { take } = await inUse();
    const used = () => {
      const { blocks, bfree, bsize } = statfsSync(at.seen(at.mounted));
      return (blocks - bfree) * bsize;
    };
    await at.host.run("sync", "--file-system", at.mounted);
    const before = used();
    await take("first");
    expect(Math.round((used() - before) / bytes) === (fileSystem === "ext4" ? 1 : 0)).toBe(true);
  });

  it("takes every write to its volumes when snapshots, clones and other volumes have had all that it gives", async () => {
    const { volumes, snapshots, a, io, take, copy } = await inUse();
    const clone = await copy({ name: "clone" });
    const taken = [];
    const fillWithSnapshots = async () => {
      for (let round = 1; round < 20; round++) {
        await io(`write -P ${round} 0 64M`);
        taken.push(await take(`round-${round}`));
      }
    };
    await expect(fillWithSnapshots()).rejects.toThrow("the storage backend is full");
    await snapshots.delete(taken.shift().id);
    const last = await waitFor("its space", () => take("last"));
    // What is owed must be known after a restart too.
    await at.killDaemon();
    await at.startDaemon();
    const fillWithVolumes = async () => {
      for (let count = 0; count < 160; count++) await volumes.create({ name: `small-${count}`, bytes: 4 * Mi });
    };
    await expect(fillWithVolumes()).rejects.toThrow("the storage backend is full");

    const overwrite = ["write -P 98 0 64M", "write -P 99 0 64M", "read -P 99 0 64M"];
    await io(...overwrite);
    await useDisk(await volumes.attach(clone.id, a), a, overwrite, at.enter);
    expect([...taken, last].map((one, index) => isAll(index + 2, contents(one)))).not.toContain(false);
  });
});

describe("Btrfs, which reports its free space late,", () => {
  useBackendOn("btrfs");

  it("is made to give volumes no more than was free", async () => {
    const { volumes } = await at.addAccount("shop");
    const { freeBytes } = await at.storage.describe();
    const asked = Array.from({ length: 40 }, (_, count) => volumes.create({ name: `v${count}`, bytes: 16 * Mi }));
    const made = (await Promise.allSettled(asked)).filter(({ status }) => status === "fulfilled");
    expect(made.length).toBeLessThanOrEqual(freeBytes / (16 * Mi));
    expect(made.length).toBeGreaterThan(freeBytes / (16 * Mi) - 2);
  });
});

describe("while a copy is under way on ext4", () => {
  useBackendOn("ext4");
  const running = (program: string) =>
    findProcesses("cmdline", (words) => words[0] === program && words.join().includes(at.layout.run));

  /** Holds a copy half way, by stopping the program that makes it. */
  async function holdCopier() {
    const copier = await waitFor("the copy", () => running("qemu-img")[0], { intervalMs: 1 });
    signalProcess(copier, "SIGSTOP");
    return copier;
  }

  async function heldCopy(shop) {
    const request = { name: "held", volume: shop.volume.id };
    const asking = shop.snapshots.create(request).catch(() => {});
    return { request, asking, copier: await holdCopier() };
  }

  it.each([
    ["SIGKILL", 0],
    ["SIGTERM", 2],
  ])("a writer sees no error when the filter gets %s", async (signal, left) => {
    const shop = await inUse();
    const writer = await shop.startWriter();
    const { copier } = await heldCopy(shop);
    await writer.untilMore();
    signalProcess(running("qemu-storage-daemon")[0], signal);
    await writer.untilMore();
    expect([...running("qemu-storage-daemon"), ...running("perl")]).toHaveLength(left);

    signalProcess(copier, "SIGCONT");
    const again = await waitFor("another attempt", () => shop.take("held"));
    await writer.untilMore();
    await writer.stop();
    expect(writer.isCutAfter(Date.parse(again.takenAt), contents(again))).toBe(true);
    expect(writer.isCutAfter(Date.now(), contents(shop.volume))).toBe(true);
  });

  it("a clone is listed with its source, and its deletion is put off, not lost", async () => {
    const { volumes, volume, copy } = await inUse();
    const made = copy({ name: "clone" });
    const copier = await holdCopier();
    const { id } = (await volumes.list()).find(({ source }) => source === volume.id);
    await expect(volumes.delete(id)).rejects.toThrow("the volume clone is still being filled");
    signalProcess(copier, "SIGCONT");
    expect(await made).toMatchObject({ id });
  });

  it("the volume takes many writes at once, moves to another node, and outlives tgtd", async () => {
    const shop = await inUse();
    const { volumes, snapshots, volume, a, b } = shop;
    const { request, copier } = await heldCopy(shop);
    const blocks = Array.from({ length: 240 }, (_, block) => `-P ${block + 10} ${block * 256}k 256k`);
    const mixed = blocks.flatMap((block, index) => [`aio_write ${block}`, `aio_read ${60 * 1024 + index * 16}k 16k`]);
    await shop.io(...mixed, "aio_flush");
    await stopProcess(runningProcess(at.layout.tgtdPidFile), { graceMs: 0 });
    await volumes.detach(volume.id, a);
    const attachment = await volumes.attach(volume.id, b);
    await useDisk(attachment, b, ["write -P 9 63M 1M"], at.enter);

    const unfinished = await snapshots.create(request);
    expect(unfinished.takenAt).toBeUndefined();
    await expect(snapshots.delete(unfinished.id)).rejects.toThrow("still being taken");
    await expect(volumes.expand(volume.id, 2 * bytes)).rejects.toThrow("is being copied");
    signalProcess(copier, "SIGCONT");
    expect(isAll(7, contents(await shop.take("held")))).toBe(true);
    await useDisk(attachment, b, [...blocks.map((block) => `read ${block}`), "read -P 9 63M 1M"], at.enter);
    expect(running("qemu-storage-daemon")).toEqual([]);
  });

  it("a writer outlives the backend's daemon, and the next one clears up", async () => {
    const shop = await inUse();
    const writer = await shop.startWriter();
    await heldCopy(shop);
    await at.killDaemon();
    await writer.untilMore();
    expect(running("qemu-storage-daemon")).toHaveLength(1);

    await at.startDaemon();
    await waitFor("the filter to end", () => running("qemu-storage-daemon").length === 0);
    expect(await shop.snapshots.list()).toEqual([]);
    expect(readdirSync(at.seen(join(at.layout.accounts, "shop"))).join()).not.toContain(".pending");
    const again = await shop.take("held");
    await writer.untilMore();
    await writer.stop();
    expect(writer.isCutAfter(Date.parse(again.takenAt), contents(again))).toBe(true);
  });

  it("a disk that other files fill fails the snapshot, and no write to the volume", async () => {
    const shop = await inUse();
    const { request, asking, copier } = await heldCopy(shop);
    await asking;
    const filler = at.seen(join(at.mounted, "filler"));
    expect(() => writeFileSync(filler, Buffer.alloc(640 * Mi))).toThrow("ENOSPC");
    await shop.io("write -P 9 0 64M", "read -P 9 0 64M");
    writeFileSync(filler, "");
    signalProcess(copier, "SIGCONT");
    await waitFor("the copy to fail", async () => (await shop.snapshots.list()).length === 0);
    await expect(shop.snapshots.create(request)).rejects.toThrow("qemu-img failed");
    expect(isAll(9, contents(await shop.take("held")))).toBe(true);
  });
});
