import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { Failure } from "../errors.js";
import { requireRoot } from "../host/root.js";
import { waitFor } from "../time.js";
import { step } from "./cache.js";
import { confined } from "./confine.js";
import type { Build } from "./debian.js";
import { type ContainerImage, writeArchive } from "./oci.js";

/** containerd's blobs, below /var. */
export const contentStore = "lib/containerd/io.containerd.content.v1.content";

/** containerd adds to these folders and deletes from them, but never changes a file in them. */
const immutable = [`${contentStore}/blobs`, "lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"];

/** Fills a new machine's /var. Images are hard links to the seed's where the file system allows, all else is a copy. */
export async function seedVar({ varSeed }: { varSeed: string }, destination: string): Promise<void> {
  await copyExcept(varSeed, destination, immutable);
  for (const path of immutable) {
    const folders = ["--no-target-directory", "--", join(varSeed, path), join(destination, path)];
    const linked = await execa("cp", ["--archive", "--link", "--force", ...folders], { reject: false });
    // Two mounts of one file system cannot share links either, so only trying tells.
    if (linked.failed) await execa("cp", ["--archive", "--reflink=auto", "--remove-destination", ...folders]);
  }
}

async function copyExcept(source: string, destination: string, paths: string[]): Promise<void> {
  await mkdir(destination, { recursive: true });
  const excluded = paths.map((path) => `--exclude=./${path}`);
  const tar = (...args: string[]) => ["--numeric-owner", "--file=-", ...args];
  await execa("tar", tar("--create", "--directory", source, ...excluded, "."), { buffer: { stdout: false } }).pipe(
    "tar",
    tar("--extract", "--preserve-permissions", "--directory", destination),
  );
}

/**
 * A /var for the machine file system at `root`, in which containerd has every image unpacked. Each group of
 * images is added to a linked copy of the seed before it, so put first the groups that change least.
 */
export async function bakeSeed(root: string, groups: ContainerImage[][], build: Build): Promise<string> {
  const images = groups.at(-1);
  if (!images) {
    return step("seeds/empty", root, async (draft) => {
      await copyExcept(join(root, "var"), draft, ["lib/dpkg/info", "cache/debconf"]);
      for (const path of immutable) await mkdir(join(draft, path), { recursive: true, mode: 0o700 });
    });
  }
  const earlier = groups.slice(0, -1);
  const varSeed = await bakeSeed(root, earlier, build);
  const references = images.map(({ reference }) => reference);
  return step("seeds/var", [varSeed, references], async (draft) => {
    requireRoot("build images");
    build.progress(`Unpacking ${references.map((reference) => /([^/]+)@/.exec(reference)?.[1]).join(", ")}`);
    await seedVar({ varSeed }, draft);
    const archive = join(draft, "images.tar");
    const unpacked = earlier.flat().flatMap(({ layers }) => layers);
    await writeArchive(archive, images, unpacked);
    await importInto(join(draft, "lib/containerd"), archive, root);
    await rm(archive);
  });
}

/** Runs the containerd of Debian's stable release. No machine's is older, and a newer one converts the databases. */
async function importInto(containerdRoot: string, archive: string, root: string): Promise<void> {
  // A socket's path is limited to about a hundred bytes, which a cache folder may pass.
  const state = await mkdtemp(join(tmpdir(), "sendan-containerd-"));
  const [socket, settings] = [join(state, "socket"), join(state, "config.toml")];
  const unwanted = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"];
  await writeFile(settings, `version = 2\ndisabled_plugins = ${JSON.stringify(unwanted)}\n`);
  const places = ["--config", settings, "--root", containerdRoot, "--state", state, "--address", socket];
  const daemon = confined(join(root, "usr/bin/containerd"), ["--log-level", "error", ...places]);
  try {
    await waitFor("containerd to start", () => existsSync(socket) || daemon.exitCode !== null, { intervalMs: 20 });
    const connection = ["--address", socket, "--namespace", "k8s.io"];
    const result = await confined(join(root, "usr/bin/ctr"), [...connection, "images", "import", archive]);
    if (!result.failed) return;
    daemon.kill();
    throw new Failure(
      `cannot unpack the add-ons' images: containerd said:\n${result.stderr}\n${(await daemon).stderr}\n` +
        "SENDAN_CACHE must have free space, on a file system that overlayfs can write to, such as ext4 or XFS.",
    );
  } finally {
    daemon.kill();
    await daemon;
    await rm(state, { recursive: true, force: true });
  }
}
