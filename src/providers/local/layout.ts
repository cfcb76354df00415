import { createHash } from "node:crypto";
import { join, resolve } from "node:path";
import { canonicalPath } from "../../host/paths.js";

/** Where one cloud keeps things, and the names that it goes by on the host. */
export interface Layout {
  /** State, disks, pushed images and logs. Nothing is ever mounted below it. */
  folder: string;
  /** Starts the name of every link and cgroup. */
  name: string;
  /** Sockets, pid files and mounts, which a reboot clears. Its path is short, and safe in any config file. */
  run: string;
  /** The file that holds the cloud's network namespace. */
  namespace: string;
  daemonPidFile: string;
}

/** Names follow from the folder's path alone, so that a purge finds everything even when the state is lost. */
export function cloudLayout(path: string): Layout {
  const folder = canonicalPath(resolve(path));
  const name = `sendan-${createHash("sha256").update(folder).digest("hex").slice(0, 8)}`;
  const run = join("/run", name);
  return { folder, name, run, namespace: join(run, "netns"), daemonPidFile: join(run, "daemon.pid") };
}

export const socketFolder = ({ run }: Layout): string => join(run, "sockets");

/** A machine's port on the bridge. */
export const machineLink = (serverId: string): string => `m-${serverId}`;

export interface MachineLayout {
  /** The overlay's upper folder and /var. */
  disk: string;
  /** Exists until the first boot. */
  userData: string;
  /** The runc bundle. It exists for as long as anything of a boot may be left on the host. */
  bundle: string;
  root: string;
  pidFile: string;
  cgroup: string;
  link: string;
}

export function machineLayout({ folder, run, name }: Layout, id: string): MachineLayout {
  const disk = join(folder, "machines", id);
  const bundle = join(run, "machines", id);
  return {
    disk,
    userData: join(disk, "user-data"),
    bundle,
    root: join(bundle, "root"),
    pidFile: join(bundle, "init.pid"),
    cgroup: `${name}-${id}`,
    link: machineLink(id),
  };
}
