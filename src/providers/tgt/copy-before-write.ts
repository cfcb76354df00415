// A still view of a volume that is being written to, for a file system that cannot share blocks. qemu-storage-daemon
// serves the volume as a FUSE file. Before it passes a write on to the volume's own file, it saves what was there.
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../../errors.js";
import { removeTree } from "../../host/files.js";
import { describeLog } from "../../host/logs.js";
import { runningProcess, startDaemon, stopDaemon } from "../../host/processes.js";
import { waitFor } from "../../time.js";
import type { Layout } from "./layout.js";

export interface Filter {
  /**
   * The file to serve the volume through. It must not be opened with O_DIRECT: in Debian's QEMU, two writes at once
   * can take each other's data, and only without that flag does the kernel send them one at a time.
   */
  disk: string;
  /** The NBD address of the volume as it was before the first write through `disk`. */
  view: string;
}

function daemonCommand(folder: string, volume: string, saved: string): string[] {
  const file = { driver: "file", locking: "off" };
  const nodes = [
    { "node-name": "volume", ...file, filename: volume },
    { "node-name": "saved", ...file, filename: saved, cache: { "no-flush": true } },
    // If the old data cannot be saved, the view fails, and the write goes ahead.
    {
      "node-name": "filter",
      driver: "copy-before-write",
      file: "volume",
      target: "saved",
      "on-cbw-error": "break-snapshot",
    },
    { "node-name": "view", driver: "snapshot-access", file: "filter" },
  ];
  const disk = { mountpoint: join(folder, "disk"), writable: true, "allow-other": "off" };
  return [
    ...["qemu-storage-daemon", "--pidfile", join(folder, "ready")],
    ...nodes.flatMap((node) => ["--blockdev", JSON.stringify(node)]),
    ...["--nbd-server", `addr.type=unix,addr.path=${join(folder, "nbd")}`],
    ...["--export", JSON.stringify({ type: "nbd", id: "view", "node-name": "view" })],
    ...["--export", JSON.stringify({ type: "fuse", id: "disk", "node-name": "filter", ...disk })],
  ];
}

/**
 * It outlives the backend's daemon, as tgtd does. Its mount is in a namespace of its own, and so ends with it. Old data
 * goes to the same offset of `saved`, which must read as zeros.
 */
export async function startFilter(layout: Layout, name: string, volume: string, saved: string): Promise<Filter> {
  const folder = join(layout.copies, name);
  const pidFile = join(folder, "pid");
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, "disk"), "");
  const argv = ["unshare", "--mount", "--propagation=slave", ...daemonCommand(folder, volume, saved)] as const;
  await startDaemon({ argv, pidFile, logFile: layout.copiesLog, env: { PATH: process.env.PATH } });
  const isReadyOrGone = async () => !runningProcess(pidFile) || (await readdir(folder)).includes("ready");
  await waitFor("qemu-storage-daemon to start", isReadyOrGone, { intervalMs: 20 });
  const daemon = runningProcess(pidFile);
  if (!daemon) {
    const needs = "A copy on this file system needs QEMU 7.1 or later, and /dev/fuse.";
    throw new Failure(`qemu-storage-daemon ended as soon as it started. ${needs} ${describeLog(layout.copiesLog)}`);
  }
  return { disk: `/proc/${daemon.pid}/root${folder}/disk`, view: `nbd+unix:///view?socket=${join(folder, "nbd")}` };
}

/** The names of the filters that have been started, by this daemon or an earlier one. */
export function listFilters(layout: Layout): Promise<string[]> {
  return readdir(layout.copies).catch(() => []);
}

export const isFilterDisk = (name: string, file: string): boolean => file.endsWith(`/${name}/disk`);

/** It holds no write of the volume's that it has acknowledged. */
export async function stopFilter(layout: Layout, name: string): Promise<void> {
  await stopDaemon(join(layout.copies, name, "pid"), { graceMs: 0 });
  await removeTree(join(layout.copies, name));
}
