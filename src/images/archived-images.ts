import { z } from "zod";
import { InputError } from "../errors.js";
import { parseJson } from "../json.js";
import { type ArchivedFile, type Contents, insideArchive } from "./archive.js";
import { blobPath, mediaTypes } from "./oci.js";

export interface Manifest {
  mediaType: string;
  bytes: Buffer;
}

/** All that a registry needs to serve one reference. */
export interface Upload {
  /** As a pod would name it. */
  reference: string;
  blobs: { digest: string; size: number }[];
  /** What the reference points to, and the manifests that it lists if it is an index. */
  top: Manifest;
  children: Manifest[];
}

const descriptor = z.looseObject({
  mediaType: z.string().regex(/^[\w.+-]+\/[\w.+-]+$/),
  digest: z.string().regex(/^sha256:[0-9a-f]{64}$/),
  annotations: z.record(z.string(), z.string()).nullish(),
});
type Descriptor = z.infer<typeof descriptor>;

const ociIndex = z.looseObject({ manifests: z.array(descriptor).max(1000) });
const ociManifest = z.object({ config: descriptor, layers: z.array(descriptor).max(1000) });
const texts = z.array(z.string()).max(1000);
const dockerList = z.array(z.object({ Config: z.string(), RepoTags: texts.nullish(), Layers: texts })).max(1000);

/** Lists may name one file again and again, so a small archive could otherwise ask for any amount of work. */
const limits = { layers: 20_000, parsedBytes: 128 << 20 };
const parsedBytes = new WeakMap<Contents, number>();

/** The tagged images in what `docker save` wrote, or in an OCI layout. */
export function imagesIn(contents: Contents): Upload[] {
  // Newer releases of Docker write both lists. The OCI one keeps digests, but may lack names.
  const listed = contents.has("index.json") ? parse(contents, "index.json", ociIndex).manifests.filter(isImage) : [];
  const uploads =
    contents.has("manifest.json") && !listed.some(imageName)
      ? parse(contents, "manifest.json", dockerList).flatMap((image) => fromDocker(contents, image))
      : listed.map((image) => fromOci(contents, image));
  if (uploads.length === 0) throw new InputError("it lists no image in an index.json or a manifest.json");
  if (uploads.reduce((sum, { blobs }) => sum + blobs.length, 0) > limits.layers)
    throw new InputError(`its images have more than ${limits.layers} layers between them`);
  return [...new Map(uploads.map((upload) => [upload.reference, upload])).values()];
}

/** Not a signature or an attestation of another entry. */
const isImage = ({ annotations }: Descriptor) => !annotations?.["io.containerd.manifest.subject"];

function imageName({ annotations }: Descriptor): string | undefined {
  // The standard annotation often holds the tag alone, which names nothing.
  const standard = annotations?.["org.opencontainers.image.ref.name"];
  return annotations?.["io.containerd.image.name"] ?? (standard && /[:/]/.test(standard) ? standard : undefined);
}

function untagged(id: string): InputError {
  return new InputError(`its image ${id.slice(0, 19)} has no tag, so no pod could name it`);
}

function fromOci(contents: Contents, image: Descriptor): Upload {
  const reference = imageName(image);
  if (!reference) throw untagged(image.digest);
  if (!/index|list/.test(image.mediaType)) {
    return { reference, blobs: listBlobs(contents, image), top: readManifest(contents, image), children: [] };
  }
  // Docker saves the index of every platform, but the layers of only those that it has. A registry wants all or none.
  const index = parse(contents, blobPath(image.digest), ociIndex);
  const present = index.manifests.filter(({ digest }) => contents.has(blobPath(digest)));
  if (present.length === 0) throw new InputError(`it holds ${reference} for no platform`);
  const top = readManifest(contents, image);
  if (present.length < index.manifests.length)
    top.bytes = Buffer.from(JSON.stringify({ ...index, manifests: present }));
  const children = present.map((child) => readManifest(contents, child));
  return { reference, blobs: present.flatMap((child) => listBlobs(contents, child)), top, children };
}

function readManifest(contents: Contents, { mediaType, digest }: Descriptor): Manifest {
  return { mediaType, bytes: checkedBlob(contents, digest).json ?? Buffer.alloc(0) };
}

function listBlobs(contents: Contents, { digest }: Descriptor): ArchivedFile[] {
  const { config, layers } = parse(contents, blobPath(digest), ociManifest);
  return [config, ...layers].map((blob) => checkedBlob(contents, blob.digest));
}

function checkedBlob(contents: Contents, digest: string): ArchivedFile {
  const file = fileAt(contents, blobPath(digest));
  if (file.digest !== digest) throw new InputError(`its ${blobPath(digest)} is damaged`);
  return file;
}

/** The older `docker save` format has no manifests, so one is made here. */
function fromDocker(contents: Contents, image: z.infer<typeof dockerList>[number]): Upload[] {
  const config = fileAt(contents, image.Config);
  if (!image.RepoTags?.length) throw untagged(config.digest);
  const layers = image.Layers.map((path) => fileAt(contents, path));
  const describe = (mediaType: string, { digest, size }: ArchivedFile) => ({ mediaType, digest, size });
  const manifest = {
    schemaVersion: 2,
    mediaType: mediaTypes.manifest,
    config: describe(mediaTypes.config, config),
    layers: layers.map((layer) => describe(mediaTypes.layer + compressionSuffix(layer), layer)),
  };
  const top = { mediaType: mediaTypes.manifest, bytes: Buffer.from(JSON.stringify(manifest)) };
  const blobs = [config, ...layers];
  return image.RepoTags.map((reference) => ({ reference, blobs, top, children: [] }));
}

function compressionSuffix({ head }: ArchivedFile): string {
  const magic = head.toString("hex");
  if (magic.startsWith("1f8b")) return "+gzip";
  return magic === "28b52ffd" ? "+zstd" : "";
}

function fileAt(contents: Contents, path: string): ArchivedFile {
  const file = contents.get(insideArchive(path));
  if (!file) throw new InputError(`it lacks ${JSON.stringify(path)}`);
  return file;
}

function parse<T>(contents: Contents, path: string, schema: z.ZodType<T>): T {
  const { json, size } = fileAt(contents, path);
  const total = (parsedBytes.get(contents) ?? 0) + Math.max(size, 4096);
  if (total > limits.parsedBytes) throw new InputError("it lists too many manifests");
  parsedBytes.set(contents, total);
  const { data } = schema.safeParse(parseJson(json?.toString()));
  if (!data) throw new InputError(`its ${path} does not describe an image`);
  return data;
}

const component = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
const grammar = new RegExp(`^(${component}(?:/${component})*)(?::(\\w[\\w.-]{0,127}))?(?:@sha256:[0-9a-f]{64})?$`);
const hostGrammar = /^[a-z0-9]+((\.|-+)[a-z0-9]+)*(:\d+)?$/;

/** A registry takes names of 255 characters, and Sendan puts the cluster's ID first. */
const longestName = 200;

/**
 * The registry, repository and tag by which containerd asks a mirror for a reference. A name with no registry is
 * Docker Hub's, where a name of one word is in `library/`. A reference by digest has no tag.
 */
export function mirrorName(reference: string): { registry: string; repository: string; tag?: string } {
  const [named = "", host = "docker.io"] = /^(localhost|[\w-]+[.:][\w.:-]+)\//.exec(reference) ?? [];
  const [, path, tag] = (reference.length <= 500 && grammar.exec(reference.slice(named.length))) || [];
  const registry = host.toLowerCase().replace(/^index\.(?=docker\.io$)/, "");
  if (!path || !hostGrammar.test(registry) || registry.length + path.length > longestName)
    throw new InputError(`${JSON.stringify(reference.slice(0, 200))} is not an image's name`);
  const repository = registry === "docker.io" && !path.includes("/") ? `library/${path}` : path;
  return { registry, repository, tag: tag ?? (reference.includes("@") ? undefined : "latest") };
}
