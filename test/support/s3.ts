import { randomBytes } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { AwsClient } from "aws4fetch";
import { openStore } from "../../src/backups/index.js";
import { firstOfFreePorts } from "../../src/host/ports.js";
import { condaPackage } from "../../src/host/programs.js";
import { waitFor } from "../../src/time.js";
import { startServerProcess } from "./server-process.js";

/** Its buckets also answer under this name, which no DNS knows. */
export const s3Domain = "s3.sendan.test";

export const s3Program = async () => join(await condaPackage("seaweedfs", "4.18"), "weed");

const parts = ["s3", "master", "volume", "filer"];
const listeners = parts.flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);

/** How SeaweedFS is run in `folder`, which must hold `files`. It serves S3 at `firstPort`, and takes the next ports too. */
export function s3Server(folder: string, firstPort: number, address: string) {
  const secret = { accessKeyId: "sendan", secretAccessKey: randomBytes(20).toString("hex") };
  const credentials = [{ accessKey: secret.accessKeyId, secretKey: secret.secretAccessKey }];
  const identities = [{ name: "sendan", credentials, actions: ["Admin", "Read", "Write", "List"] }];
  const flags = {
    ...Object.fromEntries(listeners.map((listener, index) => [listener, firstPort + index])),
    dir: folder,
    ip: "127.0.0.1",
    "ip.bind": address,
    "master.telemetry": false,
    "master.peers": "none",
    "master.volumeSizeLimitMB": 256,
    "volume.max": 100,
    "volume.minFreeSpace": "200MiB",
    "filer.localSocket": join(folder, "filer.sock"),
    s3: true,
    "s3.config": join(folder, "s3.json"),
    "s3.localSocket": join(folder, "s3.sock"),
    "s3.port.iceberg": 0,
    "s3.domainName": s3Domain,
  };
  const args = [`-logdir=${folder}`, "server", ...Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`)];
  const env = { WEED_MASTER_VOLUME_GROWTH_COPY_1: "1" };
  return { args, env, flags, secret, files: { "s3.json": JSON.stringify({ identities }) } };
}

/**
 * Waits for a server, and gives it one bucket. `settings` is a Provider's `spec.backups.s3`, `secret` is its Secret's
 * values, and `variables` are for the commands that need no manager.
 */
export async function makeBucket(endpoint: string, secret, signal?: AbortSignal) {
  const settings = { endpoint, bucket: "backups", region: "us-east-1", secret: "backups-s3" };
  const admin = new AwsClient({ ...secret, service: "s3", retries: 0 });
  const patience = { timeoutMs: 180_000, intervalMs: 250, signal };
  await waitFor("a bucket", async () => (await admin.fetch(`${endpoint}/backups`, { method: "PUT" })).ok, patience);
  const store = openStore({ s3: settings }, secret);
  await waitFor("the store to take a file", () => store.put("probe", Readable.from([randomBytes(4096)])), patience);
  await store.remove("probe");
  const variables = {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: secret.accessKeyId,
    AWS_SECRET_ACCESS_KEY: secret.secretAccessKey,
  };
  return { settings, secret, variables, admin };
}

/** SeaweedFS on loopback, with one bucket. */
export async function startS3() {
  const weed = await s3Program();
  const folder = await mkdtemp(join(tmpdir(), "sendan-s3-"));
  const port = await firstOfFreePorts(listeners.length, { from: 30_000, below: 32_000 });
  const { args, env, flags, secret, files } = s3Server(folder, port, "127.0.0.1");
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
  const server = startServerProcess([weed, ...args], folder, env);
  const stop = async () => {
    await server.stop();
    await rm(folder, { recursive: true, force: true });
    // It has no setting for where these go.
    for (const part of parts)
      await rm(`/tmp/seaweedfs-${part}-grpc-${flags[`${part}.port.grpc`]}.sock`, { force: true });
  };
  try {
    return { ...(await makeBucket(`http://127.0.0.1:${port}`, secret, server.ended)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
