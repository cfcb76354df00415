import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { Cluster } from "../api/cluster.js";
import { imageLoaderRef, imagesPath } from "../api/loaded-images.js";
import { Failure, InputError } from "../errors.js";
import { inspectArchive } from "../images/registry.js";
import type { Client } from "../kube/client/client.js";
import { ApiError, hasCode, ignore, Transport } from "../kube/client/transport.js";
import { ConfigMaps } from "../kube/objects/kinds.js";
import { formatSize } from "../providers/storage.js";
import { waitFor } from "../time.js";

/** Where the manager takes archives of images. One that runs as pods takes none. */
export async function imageLoaderUrl(client: Client): Promise<string | undefined> {
  const port = (await client.get(ConfigMaps, imageLoaderRef).catch(ignore(403)))?.data?.port;
  return port && `https://${new URL(client.connection.server).hostname}:${port}`;
}

/** Sends an archive to the manager with the caller's own credentials, and returns the references of its images. */
export async function sendImages(client: Client, url: string, cluster: Cluster, tarPath: string): Promise<string[]> {
  const { contents } = await inspectArchive(tarPath);
  const loader = new Transport({ ...client.connection, server: url });
  const path = imagesPath(cluster.metadata);
  try {
    // The archiver may be starting. Only silence is waited out, and a refusal is not.
    const ask = () => loader.json<{ mostBytes: number }>({ path }).catch(refusalOnly);
    const offer = await waitFor("the manager to take images", ask, { timeoutMs: 30_000, intervalMs: 500 });
    if (offer instanceof ApiError) throw offer;
    const bytes = [...new Set(contents.values())].reduce((sum, { size }) => sum + size, 0);
    if (bytes > offer.mostBytes) {
      const cause = `it holds ${formatSize(bytes)}, and an archive may hold ${formatSize(offer.mostBytes)}`;
      throw new InputError(`cannot load ${tarPath}: ${cause}. Save fewer images in one, or ask for a larger quota.`);
    }
    const call = { method: "PUT", path, upload: await plainTar(tarPath), timeoutMs: 3_600_000 } as const;
    const headers = { "content-type": "application/x-tar" };
    return (await loader.json<{ images: string[] }>({ ...call, headers })).images;
  } catch (error) {
    if (hasCode(error, 400)) throw new InputError(error.message);
    throw hasCode(error, 503) ? new Failure(error.message) : error;
  } finally {
    await loader.close();
  }
}

function refusalOnly(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  throw error;
}

async function plainTar(path: string): Promise<() => Readable> {
  const file = await open(path);
  const { buffer } = await file.read({ buffer: Buffer.alloc(2) }).finally(() => file.close());
  const read = () => createReadStream(path, { highWaterMark: 1 << 18 });
  return buffer.toString("hex") === "1f8b" ? () => pipeline(read(), createGunzip(), () => {}) : read;
}
