import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import { Failure, InputError, messageOf } from "../errors.js";
import { outboundDispatcher } from "../outbound/dispatcher.js";
import { type Contents, insideArchive, readContents, readEntries } from "./archive.js";
import { imagesIn, type Manifest, mirrorName, type Upload } from "./archived-images.js";
import { digestOf } from "./cache.js";
import type { MachineImage } from "./catalog.js";
import { blobPath, mediaTypes } from "./oci.js";
import { RegistryTokens } from "./registry-tokens.js";
import { contentStore } from "./seed.js";

/** A Docker Registry v2. */
export interface RegistryAccess {
  /** The registry itself, without `/v2`. */
  url: string;
  headers?: Record<string, string>;
}

/** A place in a registry. */
export interface RegistryTarget extends RegistryAccess {
  /** What every repository's name starts with, such as `shared`. */
  prefix: string;
  /** The name of an image's own registry comes next, so that one path of two registries is two repositories. */
  byRegistry?: boolean;
}

/** One cluster's part of the local cloud's registry. */
export function clusterRegistry(access: RegistryAccess, clusterId: string): RegistryTarget {
  return { ...access, prefix: `loaded/${clusterId}`, byRegistry: true };
}

/** A `docker save` or OCI archive that has been checked whole. */
export interface Archive {
  path: string;
  contents: Contents;
  uploads: Upload[];
}

type Blob = Upload["blobs"][number];

/** Gives the bytes of each of the wanted digests, once, in any order. */
type BlobSource = (wanted: Set<string>) => AsyncIterable<{ digest: string; bytes: Readable }>;

/**
 * Pushes every image in a `docker save` or OCI archive, and returns their references as pods name them.
 * The whole archive is checked before anything is sent.
 */
export async function pushArchive(tarPath: string, target: RegistryTarget): Promise<string[]> {
  const archive = await inspectArchive(tarPath);
  await pushInspected(archive, target);
  return archive.uploads.map(({ reference }) => reference);
}

/** `lastCheck` runs once the layers are sent. If it throws, no node can pull the images. */
export function pushInspected(
  { path, contents, uploads }: Archive,
  target: RegistryTarget,
  lastCheck?: () => Promise<void>,
): Promise<void> {
  const source: BlobSource = async function* (wanted) {
    for await (const entry of readEntries(path)) {
      const file = entry.type === "File" ? contents.get(insideArchive(entry.path)) : undefined;
      if (file && wanted.delete(file.digest)) yield { digest: file.digest, bytes: Readable.from(entry, asBytes) };
      if (wanted.size === 0) return;
    }
  };
  return push(uploads, target, source, lastCheck);
}

const asBytes = { objectMode: false };

/** `called` is what an error calls the file. */
export async function inspectArchive(path: string, called = path): Promise<Archive> {
  try {
    const contents = await readContents(path);
    const uploads = imagesIn(contents);
    for (const { reference } of uploads) mirrorName(reference);
    return { path, contents, uploads };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `cannot load ${called}: ${error.message}.\nMake an archive with: docker save -o FILE NAME:TAG`,
    );
  }
}

/** Pushes a machine image's add-ons under their digests, for a node that has lost its baked copy or never had it. */
export async function pushContainerImages(image: MachineImage, target: RegistryTarget): Promise<string[]> {
  const blobFile = (digest: string) => join(image.varSeed, contentStore, blobPath(digest));
  const references = Object.values(image.containerImages);
  const uploads = references.map(async (reference): Promise<Upload> => {
    const bytes = await readFile(blobFile(reference.slice(reference.indexOf("@") + 1)));
    const { config, layers }: { config: Blob; layers: Blob[] } = JSON.parse(bytes.toString());
    return { reference, blobs: [config, ...layers], top: { mediaType: mediaTypes.manifest, bytes }, children: [] };
  });
  await push(await Promise.all(uploads), target, async function* (wanted) {
    for (const digest of wanted)
      yield { digest, bytes: createReadStream(blobFile(digest), { highWaterMark: 1 << 18 }) };
  });
  return references;
}

/** Each blob's last known repository. Archives share layers, and a registry cannot be searched. */
const lastSeenIn = new Map<string, string>();

/** Sends each blob at most once, however many repositories use it. Tags move last, so no node sees half an image. */
async function push(
  uploads: Upload[],
  target: RegistryTarget,
  source: BlobSource,
  lastCheck?: () => Promise<void>,
): Promise<void> {
  const registry = new Registry(target);
  const repositoryName = ({ reference }: Upload): string => {
    const { registry: from, repository } = mirrorName(reference);
    // A repository's name cannot hold a colon, nor a host's an underscore.
    return [target.prefix, ...(target.byRegistry ? [from.replace(":", "__")] : []), repository].join("/");
  };
  const holders = new Map<string, string>();
  const lacking: (Blob & { repository: string })[] = [];
  for (const upload of uploads) {
    const repository = repositoryName(upload);
    for (const { digest, size } of upload.blobs) {
      const holder = await registry.firstHolder(digest, [repository, lastSeenIn.get(digest) ?? repository]);
      if (holder) holders.set(digest, holder);
      if (holder !== repository) lacking.push({ digest, size, repository });
    }
  }

  const unsent = new Map(lacking.filter(({ digest }) => !holders.has(digest)).map((blob) => [blob.digest, blob]));
  for await (const { digest, bytes } of source(new Set(unsent.keys()))) {
    const blob = unsent.get(digest);
    if (!blob) continue;
    await registry.putBlob(blob.repository, blob, bytes);
    holders.set(digest, blob.repository);
  }
  for (const { repository, digest } of lacking) {
    const holder = holders.get(digest);
    if (holder && holder !== repository) await registry.mountBlob(repository, digest, holder);
  }
  for (const [digest, holder] of holders) lastSeenIn.set(digest, holder);

  await lastCheck?.();
  for (const upload of uploads) {
    for (const child of upload.children) await registry.putManifest(repositoryName(upload), child);
    await registry.putManifest(repositoryName(upload), upload.top, mirrorName(upload.reference).tag);
  }
}

const dispatcher = outboundDispatcher();

class Registry {
  private readonly tokens = new RegistryTokens();

  constructor(private readonly target: RegistryTarget) {}

  async firstHolder(digest: string, repositories: string[]): Promise<string | undefined> {
    for (const repository of new Set(repositories)) {
      // A registry that keeps blobs in an object store redirects to it.
      const { statusCode } = await this.call("HEAD", `/v2/${repository}/blobs/${digest}`, [200, 307, 404]);
      if (statusCode !== 404) return repository;
    }
    return undefined;
  }

  async putBlob(repository: string, { digest, size }: Blob, body: Readable): Promise<void> {
    const started = await this.call("POST", `/v2/${repository}/blobs/uploads/`, [202]);
    // Only the path is followed, so that credentials go to no host but the one that was named.
    const { pathname, searchParams } = new URL(String(started.headers.location), this.target.url);
    searchParams.set("digest", digest);
    const headers = { "content-type": "application/octet-stream", "content-length": String(size) };
    await this.call("PUT", `${pathname}?${searchParams}`, [201], headers, body);
  }

  async mountBlob(repository: string, mount: string, from: string): Promise<void> {
    await this.call("POST", `/v2/${repository}/blobs/uploads/?${new URLSearchParams({ mount, from })}`, [201]);
  }

  async putManifest(repository: string, { mediaType, bytes }: Manifest, tag = digestOf(bytes)): Promise<void> {
    await this.call("PUT", `/v2/${repository}/manifests/${tag}`, [201], { "content-type": mediaType }, bytes);
  }

  private async call(
    method: Dispatcher.HttpMethod,
    path: string,
    expected: number[],
    headers: Record<string, string> = {},
    body?: Readable | Buffer,
  ): Promise<Dispatcher.ResponseData> {
    const url = new URL(path, this.target.url);
    try {
      const options = { method, headers: { ...this.target.headers, ...headers }, body, dispatcher };
      const response = await this.tokens.request(url, { ...options, headersTimeout: 300_000, bodyTimeout: 60_000 });
      const said = await response.body.text();
      if (expected.includes(response.statusCode)) return response;
      throw new Error(`it answered ${response.statusCode} to ${method} ${url.pathname} ${said.slice(0, 300)}`.trim());
    } catch (error) {
      throw new Failure(
        `cannot push to the registry at ${url.origin}: ${messageOf(error)}. Check that it runs and lets you push.`,
      );
    }
  }
}
