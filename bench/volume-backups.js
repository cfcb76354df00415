// What it costs to back a volume up for the first time, again unchanged and after scattered writes, and to get it back.
import { randomBytes } from "node:crypto";
import { mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { writeVolume } from "../dist/archiver/volumes/bring-back.js";
import { openStore } from "../dist/backups/index.js";
import { Repository } from "../dist/backups/volumes/repository.js";
import { resticPackages } from "../dist/backups/volumes/restic.js";
import { installPackages } from "../dist/host/packages.js";
import { connectBackups, connectVolumes } from "../dist/providers/remote/storage.js";
import { formatSize } from "../dist/providers/storage.js";
import { installStoragePackages } from "../dist/providers/tgt/index.js";
import { waitFor } from "../dist/time.js";
import { withBackend } from "./snapshots.js";

const Mi = 2 ** 20;
const bytes = 2048 * Mi;
const [pages, pageBytes] = [100, 8192];

async function timed(work) {
  const began = performance.now();
  const result = await work();
  return [`${((performance.now() - began) / 1000).toFixed(1)} s`, result];
}

async function overwritePages(path) {
  const file = await open(path, "r+");
  for (let page = 0; page < pages; page++)
    await file.write(
      randomBytes(pageBytes),
      0,
      pageBytes,
      Math.floor((page * bytes) / 2 / pages / pageBytes) * pageBytes,
    );
  await file.close();
}

async function measure(directory, endpoint, fileFor, administrator) {
  const service = connectBackups(administrator);
  const { id, name } = await connectVolumes(endpoint).create({ name: "data", bytes });
  await execa("dd", ["if=/dev/urandom", `of=${fileFor(id)}`, "bs=1M", `count=${bytes / Mi / 2}`, "conv=notrunc,fsync"]);
  const access = { store: openStore({ directory }), password: "bench", signal: new AbortController().signal };
  const repository = await Repository.forWriting(access, "bench", Date.now());

  const backUp = async (backup) => {
    const taking = () => service.createSnapshot("bench", { name: backup, volume: id });
    const snapshot = await waitFor("the snapshot", () => taking().then((one) => one.takenAt && one), {
      timeoutMs: 600_000,
    });
    const tags = { backup, volume: id, name, bytes, takenAt: snapshot.takenAt };
    const added = await repository.save(tags, () => service.readSnapshot("bench", snapshot.id));
    await service.deleteSnapshot("bench", snapshot.id);
    return added;
  };
  const row = async (what, backup) => {
    const [value, added] = await timed(() => backUp(backup));
    return { measure: what, value, note: `the store grew by ${Math.ceil(added / 1024)} KiB` };
  };
  const rows = [
    await row(`the first backup of a volume of ${formatSize(bytes)}, half of it random`, "first"),
    await row("a second backup of it, unchanged", "second"),
  ];
  await overwritePages(fileFor(id));
  rows.push(await row(`a third, after ${pages} scattered writes of 8 KiB`, "third"));

  const [value] = await timed(async () => {
    const source = (await repository.list()).find(({ backup }) => backup === "third");
    await writeVolume({ id: "bench", service }, { id: "back", name: "back", bytes }, source);
  });
  await execa("cmp", [fileFor(id), fileFor("back")]);
  return [...rows, { measure: "that volume, from the store to the backend", value }];
}

export async function run() {
  await installStoragePackages();
  await installPackages([...resticPackages, "xfsprogs"]);
  const directory = await mkdtemp(join(tmpdir(), "sendan-bench-"));
  try {
    return await withBackend("xfs", (...backend) => measure(directory, ...backend));
  } finally {
    await rm(directory, { recursive: true });
  }
}
