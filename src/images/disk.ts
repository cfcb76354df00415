// A machine image as a bootable disk. It is written as a plain file, with no loop device and no mount.
import { mkdir, open, readFile, rm, truncate, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { execa } from "execa";
import { Failure, InputError } from "../errors.js";
import { removeTree } from "../host/files.js";
import { installPackages } from "../host/packages.js";
import { architecture } from "../host/programs.js";
import { requireRoot } from "../host/root.js";
import type { Progress } from "../host/steps.js";
import { step, writeTree } from "./cache.js";
import type { MachineImage } from "./catalog.js";
import { componentLayers } from "./components.js";
import { debianRoot } from "./debian.js";
import { kubernetesLayer } from "./machine.js";
import { bootCommands, rootLabel, virtualMachineRecipe, virtualMachineSettings } from "./virtual-machine.js";

export interface Disk {
  /** The qcow2 file, in the cache. */
  path: string;
  /** The version, and a hash of all that the disk was made from. */
  name: string;
}

const MiB = 2 ** 20;

/** The boot loader lies between the first sector and here. */
const partitionStart = MiB;

/** Before this in the first sector is code, and after it the partition table. */
const bootCodeBytes = 440;

/** The disk of a machine image, with the same programs, add-on images and date of Debian's packages. */
export async function buildDisk(image: MachineImage, progress: Progress = () => {}): Promise<Disk> {
  if (architecture !== "amd64") {
    throw new InputError(`cannot build a disk for ${architecture}: it boots by a PC's BIOS. Use an amd64 host.`);
  }
  const build = { packagesDate: image.packagesDate, progress };
  const settings = virtualMachineSettings(String(image.containerImages.pause));
  const layers = [
    await debianRoot(virtualMachineRecipe, build),
    ...(await componentLayers(image.chosen, build)).layers,
    await kubernetesLayer(image.version, build),
    await step("layers/virtual-machine", settings, (draft) => writeTree(draft, settings)),
  ];
  const folder = await step(`disks/kubernetes-${image.version}`, [layers, image.varSeed], async (draft) => {
    requireRoot("build images");
    await installPackages(["e2fsprogs", "fdisk", "qemu-utils"], progress);
    progress("Writing the disk");
    const [root, raw] = [join(draft, "root"), join(draft, "disk.raw")];
    await mkdir(root);
    for (const layer of layers) await linkTree(layer, root);
    await linkTree(join(image.varSeed, "lib/containerd"), join(root, "var/lib/containerd"));
    await writePartition(raw, root);
    await writeBootLoader(raw, root);
    await tool("qemu-img", ["convert", "-f", "raw", "-O", "qcow2", raw, join(draft, "disk.qcow2")]);
    await Promise.all([removeTree(root), rm(raw)]);
  });
  return { path: join(folder, "disk.qcow2"), name: basename(folder) };
}

async function linkTree(from: string, to: string): Promise<void> {
  await tool("cp", ["--archive", "--link", "--remove-destination", "--no-target-directory", "--", from, to]);
}

/** One partition, with room for the file system's tables and for the first boot, which grows it. */
async function writePartition(raw: string, root: string): Promise<void> {
  const usedMiB = Number.parseInt(await tool("du", ["--summarize", "--apparent-size", "--block-size=1M", root]), 10);
  const sizeMiB = Math.ceil(usedMiB * 1.2) + 512;
  await writeFile(raw, "");
  await truncate(raw, partitionStart + sizeMiB * MiB);
  await tool("sfdisk", ["--quiet", raw], `label: dos\nstart=${partitionStart / 512}, type=83, bootable\n`);
  // The journal is sized for the disk that it will become.
  const layout = ["-t", "ext4", "-J", "size=128", "-E", `offset=${partitionStart}`];
  await tool("mke2fs", ["-q", "-F", ...layout, "-L", rootLabel, "-d", root, raw, `${sizeMiB}M`]);
}

/** grub-install wants a block device. As GRUB makes them, its two parts expect the first and the following sectors. */
async function writeBootLoader(raw: string, root: string): Promise<void> {
  const modules = ["biosdisk", "part_msdos", "ext2", "linux", "boot"];
  const options = ["--format=i386-pc", "--prefix=(,msdos1)/boot", `--config=${bootCommands}`, "--output=/core.img"];
  await tool("chroot", [root, "grub-mkimage", ...options, ...modules]);
  const first = await readFile(join(root, "usr/lib/grub/i386-pc/boot.img"));
  const core = await readFile(join(root, "core.img"));
  const disk = await open(raw, "r+");
  try {
    await disk.write(first, 0, bootCodeBytes, 0);
    await disk.write(core, 0, core.length, first.length);
  } finally {
    await disk.close();
  }
}

async function tool(program: string, args: string[], input = ""): Promise<string> {
  const { failed, stdout, stderr, shortMessage } = await execa(program, args, { input, reject: false });
  if (!failed) return stdout;
  throw new Failure(
    `cannot write the disk: ${program} said:\n${stderr || shortMessage}\nSENDAN_CACHE needs 4 GB free for it.`,
  );
}
