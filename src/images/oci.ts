import { link, mkdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { z } from "zod";
import { hashFile, removeTree } from "../host/files.js";
import { architecture } from "../host/programs.js";
import { digestOf, readRecord, step, type Tree, writeTree } from "./cache.js";

export const mediaTypes = {
  index: "application/vnd.oci.image.index.v1+json",
  manifest: "application/vnd.oci.image.manifest.v1+json",
  config: "application/vnd.oci.image.config.v1+json",
  layer: "application/vnd.oci.image.layer.v1.tar",
};

export interface Layer {
  digest: string;
  size: number;
  /** The uncompressed tar file, in the cache. */
  path: string;
}

/** How a container of the image starts, in the OCI specification's own words. */
export interface RunSettings {
  Entrypoint?: string[];
  Cmd?: string[];
  User?: string;
  StopSignal?: string;
}

export interface ContainerImage {
  /** With its tag or its digest. */
  reference: string;
  manifest: string;
  config: string;
  /** Lowest first. */
  layers: Layer[];
}

/** Where an OCI layout, and containerd's content store too, keeps a blob. */
export function blobPath(digest: string): string {
  return `blobs/${digest.replace(":", "/")}`;
}

/** A layer that holds one of the cache's folders. */
export function layerOfFolder(name: string, folder: string): Promise<Layer> {
  return layer(name, folder, (path) => pack(folder, path));
}

export function layerOfFiles(name: string, tree: Tree): Promise<Layer> {
  return layer(name, tree, async (path) => {
    await writeTree(`${path}.files`, tree);
    await pack(`${path}.files`, path);
    await removeTree(`${path}.files`);
  });
}

const layerRecord = z.object({ formatVersion: z.literal(1), digest: z.string(), size: z.number() });

async function layer(name: string, inputs: unknown, write: (path: string) => Promise<void>): Promise<Layer> {
  const folder = await step(`containers/${name}`, inputs, async (draft) => {
    const path = join(draft, "layer.tar");
    await write(path);
    const record = { formatVersion: 1, digest: `sha256:${await hashFile(path)}`, size: (await stat(path)).size };
    await writeFile(join(draft, "layer.json"), JSON.stringify(record));
  });
  const { digest, size } = await readRecord(join(folder, "layer.json"), layerRecord);
  return { digest, size, path: join(folder, "layer.tar") };
}

/** Equal files give equal bytes. The time is not 0, which some programs take for "unknown". */
async function pack(folder: string, path: string): Promise<void> {
  const reproducibly = ["--format=gnu", "--sort=name", "--mtime=@1000000000", "--numeric-owner"];
  await execa("tar", ["--create", ...reproducibly, "--file", path, "--directory", folder, "."]);
}

/** An image of these layers. A name without a tag is pinned to the image's digest. */
export function containerImage(name: string, layers: Layer[], run: RunSettings): ContainerImage {
  const config = JSON.stringify({
    architecture,
    os: "linux",
    config: { Env: ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"], ...run },
    rootfs: { type: "layers", diff_ids: layers.map(({ digest }) => digest) },
  });
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType: mediaTypes.manifest,
    config: describe(mediaTypes.config, config),
    layers: layers.map(({ digest, size }) => ({ mediaType: mediaTypes.layer, digest, size })),
  });
  return { reference: name.includes(":") ? name : `${name}@${digestOf(manifest)}`, manifest, config, layers };
}

function describe(mediaType: string, text: string): { mediaType: string; digest: string; size: number } {
  return { mediaType, digest: digestOf(text), size: Buffer.byteLength(text) };
}

/** Writes an OCI archive inside the cache, leaving out the layers that its reader is known to have. */
export async function writeArchive(path: string, images: ContainerImage[], known: Layer[] = []): Promise<void> {
  const layout = `${path}.layout`;
  await mkdir(join(layout, "blobs/sha256"), { recursive: true });
  const layers = new Map(images.flatMap((image) => image.layers).map(({ digest, path }) => [digest, path]));
  for (const { digest } of known) layers.delete(digest);
  for (const [digest, source] of layers) await link(source, join(layout, blobPath(digest)));
  for (const text of images.flatMap(({ manifest, config }) => [manifest, config])) {
    await writeFile(join(layout, blobPath(digestOf(text))), text);
  }
  const manifests = images.map(({ reference, manifest }) => ({
    ...describe(mediaTypes.manifest, manifest),
    annotations: { "io.containerd.image.name": reference, "org.opencontainers.image.ref.name": reference },
  }));
  await writeFile(join(layout, "index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
  await writeFile(join(layout, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));
  await pack(layout, path);
  await removeTree(layout);
}

/** The path of a cached OCI archive of the images. */
export async function cachedArchive(name: string, images: ContainerImage[]): Promise<string> {
  const folder = await step(`archives/${name}`, images, (draft) => writeArchive(join(draft, `${name}.tar`), images));
  return join(folder, `${name}.tar`);
}
