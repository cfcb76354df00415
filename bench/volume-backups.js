// What it costs to back a volume up for the first time, again unchanged and after scattered writes, and to get it back.
// The peer is plain restic on the storage host, which reads the volume's file with no snapshot and no network.
import { randomBytes } from "node:crypto";
import { mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { writeVolume } from "../dist/archiver/volumes/bring-back.js";
import { saveVolumes } from "../dist/archiver/volumes/save.js";
import { openStore } from "../dist/backups/index.js";
import { Repository } from "../dist/backups/volumes/repository.js";
import { resticPackages } from "../dist/backups/volumes/restic.js";
import { installPackages } from "../dist/host/packages.js";
import { connectBackups, connectVolumes } from "../dist/providers/remote/storage.js";
import { formatSize } from "../dist/providers/storage.js";
import { installStoragePackages } from "../dist/providers/tgt/index.js";
import { waitFor } from "../dist/time.js";
import { withBackend } from "./snapshots.js";
import { seconds } from "./timing.js";

const Mi = 2 ** 20;
const [bytes, dataBytes] = [1024 * Mi, 512 * Mi];
const [pages, pageBytes] = [100, 8192];
const password = "bench";

async function overwritePages(path) {
  const file = await open(path, "r+");
  const stride = Math.floor(dataBytes / pages / pageBytes) * pageBytes;
  for (let page = 0; page < pages; page++) await file.write(randomBytes(pageBytes), 0, pageBytes, page * stride);
  await file.close();
}

async function beside(measure, own, peer) {
  const [peerTime, ownTime] = [await seconds(peer), await seconds(own)];
  const value = `${ownTime.toFixed(1)} s`;
  return { measure, value, "plain restic": `${peerTime.toFixed(1)} s`, ratio: (ownTime / peerTime).toFixed(2) };
}

async function measure(directory, endpoint, fileFor, administrator) {
  const volume = await connectVolumes(endpoint).create({ name: "data", bytes });
  const file = fileFor(volume.id);
  await execa("dd", ["if=/dev/urandom", `of=${file}`, "bs=1M", `count=${dataBytes / Mi}`, "conv=notrunc,fsync"]);
  const account = { id: "bench", volumes: [volume], service: connectBackups(administrator) };
  const access = { store: openStore({ directory }), password, signal: new AbortController().signal };
  const env = { RESTIC_REPOSITORY: join(directory, "peer"), RESTIC_PASSWORD: password };
  const restic = (...args) => execa("restic", ["--cache-dir", join(directory, "cache"), ...args], { env });
  await restic("init");
  const repository = await Repository.forWriting(access, account.id, Date.now());

  const backUp = async (key, what) => {
    await waitFor("the volume to be at rest", () => account.service.fingerprint(account.id, volume.id));
    const report = {};
    const record = async (progress) => Object.assign(report, progress);
    const own = () => saveVolumes({ key, account, access, stored: [], before: {}, isLast: () => true, record });
    const row = await beside(what, own, () => restic("backup", file));
    return { ...row, note: `the store grew by ${Math.ceil(report.addedBytes / 1024)} KiB` };
  };
  const rows = [
    await backUp("first", `the first backup of a volume of ${formatSize(bytes)}, half of it random`),
    await backUp("second", "a second backup of it, unchanged"),
  ];
  await overwritePages(file);
  rows.push(await backUp("third", `a third, after ${pages} scattered writes of 8 KiB`));

  const bringBack = async () => {
    const source = (await repository.list()).find(({ backup }) => backup === "third");
    await writeVolume(account, { id: "back", name: "back", bytes }, source);
  };
  // The backend answers only once the volume is on its disk.
  const restore = async () => {
    await restic("restore", "latest", "--target", join(dirname(file), "../../peer"));
    await execa("sync", ["--file-system", file]);
  };
  rows.push(await beside("that volume, from the store to the backend", bringBack, restore));
  await execa("cmp", [file, fileFor("back")]);
  return rows;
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
