// A still view of a volume that is being written to, for a file system that cannot share blocks. qemu-storage-daemon
// serves the volume as a FUSE file. Before it passes a write on to the volume's own file, it saves what was there.
import { existsSync } from "node:fs";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../../errors.js";
import { removeTree } from "../../host/files.js";
import { describeLog } from "../../host/logs.js";
import { packageRoot } from "../../host/paths.js";
import { type Argv, isRunning, runningProcess, startDaemon, stopDaemon } from "../../host/processes.js";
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
  isRunning(): boolean;
}

/** A filter's two processes. The holder keeps the FUSE connection open, so that QEMU's death fails no write. */
type Part = "qemu" | "holder";

const pidFileFor = (layout: Layout, name: string, part: Part): string => join(layout.copies, name, `${part}.pid`);

function daemonCommand(folder: string, readyFile: string, volume: string, saved: string): string[] {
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
    ...["qemu-storage-daemon", "--pidfile", readyFile],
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
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, "disk"), "");
  const pid = await startPart(layout, name, "qemu", (readyFile) => [
    ...(["unshare", "--mount", "--propagation=slave"] as const),
    // Asked to end, QEMU stops serving its file and then hangs while the holder has it, so nothing would replace it.
    ...["env", "--block-signal=TERM,INT,HUP"],
    ...daemonCommand(folder, readyFile, volume, saved),
  ]);
  const holdFuse = join(packageRoot, "bin/hold-fuse.pl");
  await startPart(layout, name, "holder", (readyFile) => ["perl", holdFuse, String(pid), readyFile]);
  return {
    disk: `/proc/${pid}/root${folder}/disk`,
    view: `nbd+unix:///view?socket=${join(folder, "nbd")}`,
    isRunning: () => isRunning(pidFileFor(layout, name, "qemu")),
  };
}

/** Returns its process ID, once it has made the file that says that it is ready. */
async function startPart(layout: Layout, name: string, part: Part, command: (readyFile: string) => Argv) {
  const [pidFile, readyFile] = [pidFileFor(layout, name, part), join(layout.copies, name, `${part}.ready`)];
  await startDaemon({ argv: command(readyFile), pidFile, logFile: layout.copiesLog, env: { PATH: process.env.PATH } });
  await waitFor(`a copy's ${part} to start`, () => !isRunning(pidFile) || existsSync(readyFile), { intervalMs: 20 });
  const started = runningProcess(pidFile);
  if (started) return started.pid;
  const needs = "A copy on this file system needs QEMU 7.1, Linux 5.6 and /dev/fuse.";
  throw new Failure(`the copy could not start. ${needs} ${describeLog(layout.copiesLog)}`);
}

/** The names of the filters that have been started, by this daemon or an earlier one. */
export function listFilters(layout: Layout): Promise<string[]> {
  return readdir(layout.copies).catch(() => []);
}

export const isFilterDisk = (name: string, file: string): boolean => file.endsWith(`/${name}/disk`);

/** Whoever reads or writes through such a filter waits until it is stopped, and then gets an error. */
export function hasCrashed(layout: Layout, name: string): boolean {
  return isRunning(pidFileFor(layout, name, "holder")) && !isRunning(pidFileFor(layout, name, "qemu"));
}

/** It holds no write of the volume's that it has acknowledged. The holder goes first, so this never looks like a crash. */
export async function stopFilter(layout: Layout, name: string): Promise<void> {
  for (const part of ["holder", "qemu"] as const) await stopDaemon(pidFileFor(layout, name, part), { graceMs: 0 });
  await removeTree(join(layout.copies, name));
}
