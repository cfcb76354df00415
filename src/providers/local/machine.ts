// One machine's power: booting it, asking it to shut down, and pulling its plug.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, open, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Failure } from "../../errors.js";
import { removeTree } from "../../host/files.js";
import { killIfIdle } from "../../host/patience.js";
import { dyingWithParent, identify, type ProcessId, signalProcess, writePidFile } from "../../host/processes.js";
import { listMachineImages, seedVar } from "../../images/catalog.js";
import { applyCloudConfig, parseCloudConfig } from "./cloud-config.js";
import { run } from "./commands.js";
import { offerAddress } from "./dnsmasq.js";
import { type Layout, type MachineLayout, machineLayout } from "./layout.js";
import { removeCgroups, unmountBelow } from "./leftovers.js";
import { hasNamespace, plugIn, removeLink } from "./network.js";
import { findInit, runc, runcRoot } from "./runc.js";
import { procOverrides, runcSpec } from "./runc-spec.js";
import type { StoredServer } from "./state.js";

/** SIGRTMIN+4, on which systemd powers off. */
const powerOffSignal = 38;
export const shutdownMs = 60_000;

async function formatDisk(server: StoredServer, { disk }: MachineLayout): Promise<void> {
  const image = (await listMachineImages()).find(({ name }) => name === server.image);
  if (!image) throw new Failure(`the image ${server.image} is gone from the cache. Run: sendan image build`);
  await Promise.all(["upper", "var"].map((name) => removeTree(join(disk, name))));
  await mkdir(join(disk, "upper"), { mode: 0o755 });
  await seedVar(image, join(disk, "var"));
}

async function mountRoot({ layers }: StoredServer, { disk, bundle, root }: MachineLayout): Promise<void> {
  const lost = layers.find((layer) => !existsSync(layer));
  if (lost) throw new Failure(`its image's folder ${lost} is gone from the cache. Run: sendan image build`);
  await removeTree(join(disk, "work"));
  await Promise.all([join(disk, "work"), root].map((folder) => mkdir(folder, { recursive: true })));
  // Links with plain names, since a comma or colon in a path would be read as part of the options.
  const lower = layers.map((_, index) => `layer${index}`);
  await Promise.all([...layers, disk].map((target, index) => symlink(target, join(bundle, lower[index] ?? "disk"))));
  // Without `volatile`, each power-off would flush the host's whole file system. /var is not part of the overlay.
  const options = `lowerdir=${lower.join(":")},upperdir=disk/upper,workdir=disk/work,volatile`;
  await run(["mount", "--types", "overlay", "--options", options, "overlay", root], { cwd: bundle });
}

/** Makes the container, and leaves its process 1 waiting for `runc start`. */
async function create(layout: Layout, server: StoredServer, machine: MachineLayout): Promise<ProcessId> {
  for (const [path, content] of procOverrides(server.memoryMiB)) {
    await mkdir(dirname(join(machine.bundle, "proc", path)), { recursive: true });
    await writeFile(join(machine.bundle, "proc", path), content);
  }
  await writeFile(join(machine.bundle, "config.json"), JSON.stringify(runcSpec(server, machine)));
  // The machine inherits runc's output, so that must be a file: a pipe would end with the daemon.
  const [logFile, pidFile] = [join(machine.disk, "console.log"), join(machine.bundle, "runc.pid")];
  const log = await open(logFile, "w");
  const [program, ...args] = dyingWithParent(
    runc(layout, "create", "--bundle", machine.bundle, "--pid-file", pidFile, server.id),
  );
  const child = spawn(program, args, { stdio: ["ignore", log.fd, log.fd] });
  const [status] = await killIfIdle(child, once(child, "exit")).finally(() => log.close());
  const init = status === 0 && identify(Number(await readFile(pidFile, "utf8")));
  if (!init) throw new Failure(`runc could not make the machine: ${(await readFile(logFile, "utf8")).trim()}`);
  return init;
}

async function applyUserData(root: string, { name, address }: StoredServer, userData: string): Promise<void> {
  const { write_files, runcmd } = parseCloudConfig(userData);
  const identity = {
    "/etc/hostname": `${name}\n`,
    "/etc/hosts": `127.0.0.1 localhost\n::1 localhost\n${address} ${name}\n`,
  };
  const files = Object.entries(identity).map(([path, content]) => ({ path, content, permissions: 0o644 }));
  await applyCloudConfig(root, { write_files: [...files, ...write_files], runcmd });
}

/** A `runc start` that is killed half-way may leave a machine "created", and yet never to be started again. */
async function hasStarted(layout: Layout, id: string): Promise<boolean> {
  if (!findInit(layout, id)) return false;
  const { status } = JSON.parse(await run(runc(layout, "state", id))) as { status: string };
  return status !== "created";
}

/** Safe to repeat after a crash: a boot that did not get as far as starting the machine starts over. */
export async function boot(layout: Layout, server: StoredServer): Promise<void> {
  const machine = machineLayout(layout, server.id);
  if (!(await hasStarted(layout, server.id))) {
    await cutPower(layout, server.id);
    const isFirst = existsSync(machine.userData);
    if (isFirst) await formatDisk(server, machine);
    await mountRoot(server, machine);
    const init = await create(layout, server, machine);
    // The machine has its own copy of the mount now, which ends when it does.
    await unmountBelow(machine.bundle);
    await offerAddress(layout, server.address);
    await plugIn(layout, machine.link, server.address, init.pid);
    if (isFirst) await applyUserData(`/proc/${init.pid}/root`, server, await readFile(machine.userData, "utf8"));
    writePidFile(machine.pidFile, init);
    await run(runc(layout, "start", server.id));
  }
  await rm(machine.userData, { force: true });
}

/** systemd misses a signal that comes in its first moments, so callers repeat this until the machine is off. */
export function pressPowerButton(layout: Layout, id: string): void {
  const init = findInit(layout, id);
  if (init) signalProcess(init, powerOffSignal);
}

/** Ends the machine at once, in whatever state it is, and leaves only its disk. */
export async function cutPower(layout: Layout, id: string): Promise<void> {
  const machine = machineLayout(layout, id);
  if (!existsSync(machine.bundle)) return;
  // The link is removed first, so that peers see silence, as after a real power cut, and not closed connections.
  if (hasNamespace(layout)) await removeLink(layout, machine.link);
  await removeCgroups(machine.cgroup);
  for (const folder of [join(runcRoot(layout), id), machine.bundle]) {
    await unmountBelow(folder);
    await removeTree(folder);
  }
}
