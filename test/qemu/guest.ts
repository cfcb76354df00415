// One virtual machine, started as Nova starts it: a larger copy of the image, and a config drive in a CD drive.
import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { packUserData } from "../../src/bootstrap/cloud-config.js";
import { dyingWithParent } from "../../src/host/processes.js";
import { writeTree } from "../../src/images/cache.js";
import { macAddress } from "../../src/ipv4.js";
import { inCloud, ip } from "../../src/providers/local/commands.js";
import { offerAddress } from "../../src/providers/local/dnsmasq.js";
import type { Layout } from "../../src/providers/local/layout.js";
import { waitFor } from "../../src/time.js";

export const diskGiB = 20;

export interface GuestRequest {
  folder: string;
  /** The qcow2 file. */
  image: string;
  name: string;
  address: string;
  userData: string;
  /** A public key that the cloud offers by every way that it has. */
  cloudsKey: string;
  /** How far ahead its clock starts. */
  clockErrorMs?: number;
  cores?: number;
}

async function writeConfigDrive({ folder, name, userData, cloudsKey }: GuestRequest): Promise<string> {
  const [files, drive] = [join(folder, "drive"), join(folder, "drive.iso")];
  const identity = { uuid: randomUUID(), name, hostname: `${name}.novalocal`, launch_index: 0 };
  const vendorData = `#cloud-config\nssh_authorized_keys: [${cloudsKey}]\nruncmd: [[touch, /vendor-was-here]]\n`;
  await writeTree(files, {
    "/openstack/latest/meta_data.json": JSON.stringify({ ...identity, public_keys: { pair: cloudsKey } }),
    "/openstack/latest/vendor_data.json": JSON.stringify({ "cloud-init": vendorData }),
  });
  await writeFile(join(files, "openstack/latest/user_data"), packUserData(userData));
  await execa("genisoimage", ["-quiet", "-J", "-r", "-V", "config-2", "-o", drive, files]);
  return drive;
}

export async function startGuest(layout: Layout, request: GuestRequest) {
  const { folder, image, address, clockErrorMs = 0, cores = 1 } = request;
  const drive = await writeConfigDrive(request);
  await execa("qemu-img", ["create", "-f", "qcow2", "-F", "qcow2", "-b", image, "disk", `${diskGiB}G`], {
    cwd: folder,
  });
  await offerAddress(layout, address);
  const tap = `q-${randomUUID().slice(0, 8)}`;
  const [program, ...args] = dyingWithParent(
    inCloud(layout, [
      ...["nice", "qemu-system-x86_64", "-accel", "tcg", "-m", "2048", "-nodefaults", "-display", "none"],
      ...["-smp", String(cores), "-rtc", `base=${new Date(Date.now() + clockErrorMs).toISOString().slice(0, 19)}`],
      ...["-drive", "file=disk,if=virtio,cache=unsafe", "-drive", `file=${drive},media=cdrom,format=raw`],
      ...["-netdev", `tap,id=back,ifname=${tap},script=no,downscript=no`],
      ...["-device", `virtio-net-pci,netdev=back,mac=${macAddress(address)},romfile=`, "-device", "virtio-rng-pci"],
      ...["-serial", "file:console.log", "-monitor", "stdio"],
    ]),
  );
  const qemu = execa(program, args, { cwd: folder, reject: false, timeout: 90 * 60_000, killSignal: "SIGKILL" });
  const ended = new AbortController();
  const result = qemu.then(({ stderr }) => ended.abort(new Error(`QEMU ended: ${stderr}`)));
  // The link is QEMU's, and ends with it.
  await waitFor("QEMU's link", () => ip(layout, `link set ${tap} master back up`).then(() => true), {
    signal: ended.signal,
  });
  return {
    ended: ended.signal,
    console: () => readFile(join(folder, "console.log"), "utf8"),
    pressPowerButton: () => void qemu.stdin.write("system_powerdown\n"),
    pressReset: () => void qemu.stdin.write("system_reset\n"),
    async cutPower() {
      qemu.kill();
      await result;
    },
  };
}

export type Guest = Awaited<ReturnType<typeof startGuest>>;
