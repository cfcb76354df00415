// Whatever a suite starts names its temporary folder, in its arguments or its environment. So what is left can be found.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { findProcesses, stopProcess } from "../../dist/host/processes.js";
import { purgeCloud } from "../../dist/providers/local/index.js";
import { stateFile } from "../../dist/providers/local/state.js";

function foldersIn(folder, depth) {
  const children = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  const paths = children.map(({ name }) => join(folder, name));
  return depth > 1 ? paths.flatMap((path) => [path, ...foldersIn(path, depth - 1)]) : paths;
}

/** Removes the managers, clouds, processes and mounts that belong to `scratch`, and names each. */
export async function removeLeftovers(scratch) {
  const found = [];
  for (const folder of foldersIn(scratch, 3)) {
    if (existsSync(join(folder, "sendan-home.json"))) {
      found.push(`the manager in ${folder}`);
      // Detached, so that a second Ctrl-C does not cut it short.
      const options = { env: { SENDAN_HOME: folder }, detached: true };
      await execa(process.execPath, ["bin/sendan.js", "down", "--purge"], options);
    } else if (existsSync(stateFile(folder))) {
      found.push(`the cloud in ${folder}`);
      await purgeCloud(folder);
    }
  }
  const namesScratch = (words) => words.some((word) => word.includes(scratch));
  for (const place of ["cmdline", "environ"]) {
    for (const id of findProcesses(place, namesScratch)) {
      found.push(`the process ${(await execa("ps", ["-o", "pid=,args=", id.pid], { reject: false })).stdout}`);
      await stopProcess(id, { graceMs: 0 });
    }
  }
  const mounts = readFileSync("/proc/self/mountinfo", "utf8").split("\n");
  for (const point of mounts.map((line) => line.split(" ")[4]).reverse()) {
    if (!point?.startsWith(`${scratch}/`)) continue;
    found.push(`the mount ${point}`);
    await execa("umount", ["--lazy", point]);
  }
  return found;
}
