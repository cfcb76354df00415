// Machines' disks are folders on the host's, which also holds the manager and every other cluster.
import { statfsSync } from "node:fs";
import { execa } from "execa";
import type { Logger } from "pino";
import { pause } from "../../time.js";
import { type Layout, machineLayout } from "./layout.js";
import type { Servers } from "./servers.js";

const MiB = 2 ** 20;
/** Above the 1 GiB at which the kubelets of all machines would begin to evict. */
const lowBytes = 2048 * MiB;
/** A machine that has written less is not why the disk is full. */
const leastBytes = 256 * MiB;
/** Measuring reads every machine's folders, so it is done again only when this much more has gone. */
const stepBytes = 32 * MiB;

/** What pods have written in the last ten minutes: their emptyDirs, containers' layers and logs. For find(1). */
const podFiles = [
  ["var", "-xdev", "-type", "f", "-links", "1", "-mmin", "-10"],
  ["(", "-path", "var/lib/kubelet/*", "-o", "-path", "var/lib/containerd/*", "-o", "-path", "var/log/pods/*", ")"],
].flat();

/** The machine whose pods would fill the rest of the disk, if they wrote as much again. */
export function findDiskHog<T extends { writtenBytes: number }>(machines: T[], freeBytes: number): T | undefined {
  const [most] = machines.toSorted((a, b) => b.writtenBytes - a.writtenBytes);
  return freeBytes < lowBytes && most && most.writtenBytes > Math.max(freeBytes, leastBytes) ? most : undefined;
}

/** As long as the fastest disk would take to run low, within bounds. */
export function nextLookMs(freeBytes: number): number {
  const fastestBytesPerMs = 8 * MiB;
  return Math.min(Math.max((freeBytes - lowBytes) / fastestBytesPerMs, 100), 2000);
}

/** Fails a machine whose pods are about to fill the host's disk, and takes the room back. Kubelets check too rarely. */
export async function guardDisk(layout: Layout, servers: Servers, log: Logger): Promise<never> {
  const freeBytes = (): number => {
    const { bavail, bsize } = statfsSync(layout.folder);
    return bavail * bsize;
  };
  // Files come and go as it looks, so its exit status says nothing.
  const find = (id: string, ...action: string[]) =>
    execa("find", [...podFiles, ...action], { cwd: machineLayout(layout, id).disk, reject: false, lines: true });
  const measure = async ({ id, name }: { id: string; name: string }) => {
    const blocks = (await find(id, "-printf", "%b\\n")).stdout ?? [];
    return { id, name, writtenBytes: blocks.reduce((sum, count) => sum + Number(count) * 512, 0) };
  };

  let free = 0;
  for (let measuredAt = Number.POSITIVE_INFINITY; ; await pause(nextLookMs(free))) {
    try {
      free = freeBytes();
      measuredAt = Math.max(measuredAt, free);
      if (free >= lowBytes || free > Math.max(0, measuredAt - stepBytes) || measuredAt === 0) continue;
      measuredAt = free;
      const running = servers.list({}).filter(({ state }) => state === "running");
      const hog = findDiskHog(await Promise.all(running.map(measure)), freeBytes());
      if (!hog) continue;
      const fault = `its pods wrote ${Math.round(hog.writtenBytes / MiB)} MiB, and would have filled the host's disk`;
      log.warn({ server: hog.id, hostname: hog.name }, fault);
      await servers.fail(hog.id, fault, () => find(hog.id, "-delete"));
    } catch (err) {
      log.error({ err }, "cannot guard the disk");
      await pause(2000);
    }
  }
}
