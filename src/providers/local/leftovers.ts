// Finds cgroups and mounts by name and not from records, so that it works after a crash at any point.
import { existsSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { waitWhileWorking } from "../../host/patience.js";
import { identify, signalProcess } from "../../host/processes.js";
import { run } from "./commands.js";

function children(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(folder, name));
  } catch {
    // Other programs' cgroups come and go.
    return [];
  }
}

/** The cgroups whose names start with the prefix, in every hierarchy of cgroup v1 or in the one of v2. */
export function findCgroups(prefix: string, under = "/sys/fs/cgroup"): string[] {
  return children(under).flatMap((path) => {
    if (basename(path).startsWith(prefix)) return [path];
    return /^sendan-[0-9a-f]{8}-/.test(basename(path)) ? [] : findCgroups(prefix, path);
  });
}

const deepestFirst = (cgroup: string): string[] => [...children(cgroup).flatMap(deepestFirst), cgroup];

export function setFrozen(cgroups: string[], frozen: boolean): void {
  const switches = { "freezer.state": frozen ? "FROZEN" : "THAWED", "cgroup.freeze": frozen ? "1" : "0" };
  for (const cgroup of cgroups) {
    for (const [file, value] of Object.entries(switches)) {
      if (existsSync(join(cgroup, file))) writeFileSync(join(cgroup, file), value);
    }
  }
}

/** Kills every process in the cgroups with the prefix, frozen or not, and removes the cgroups. */
export async function removeCgroups(prefix: string): Promise<void> {
  let pids: number[] = [];
  const sweep = () => {
    const cgroups = findCgroups(prefix).flatMap(deepestFirst);
    const lines = cgroups.flatMap((cgroup) => readFileSync(join(cgroup, "cgroup.procs"), "utf8").split("\n"));
    pids = [...new Set(lines)].filter(Boolean).map(Number);
    for (const id of pids.flatMap((pid) => identify(pid) ?? [])) signalProcess(id, "SIGKILL");
    // Under cgroup v1, a frozen process dies only once it is thawed.
    setFrozen(cgroups, false);
    for (const cgroup of cgroups) rmdirSync(cgroup);
    return true;
  };
  await waitWhileWorking(`the processes of ${prefix} to end`, sweep, { workers: () => pids, intervalMs: 50 });
}

/** For a folder under /run, whose path the kernel has no need to escape. */
export async function unmountBelow(folder: string): Promise<void> {
  const points = readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) => line.split(" ")[4] ?? "")
    .filter((point) => point.startsWith(`${folder}/`));
  for (const point of points.reverse()) await run(["umount", "--lazy", point]);
}
