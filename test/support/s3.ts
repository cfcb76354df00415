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

/** SeaweedFS on loopback, with one bucket. `settings` is a Provider's `spec.backups.s3`, and `secret` is its Secret's values. */
export async function startS3() {
  const weed = join(await condaPackage("seaweedfs", "4.18"), "weed");
  const folder = await mkdtemp(join(tmpdir(), "sendan-s3-"));
  const secret = { accessKeyId: "sendan", secretAccessKey: randomBytes(20).toString("hex") };
  const credentials = [{ accessKey: secret.accessKeyId, secretKey: secret.secretAccessKey }];
  const identities = [{ name: "sendan", credentials, actions: ["Admin", "Read", "Write", "List"] }];
  await writeFile(join(folder, "s3.json"), JSON.stringify({ identities }));

  const parts = ["s3", "master", "volume", "filer"];
  const listeners = parts.flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const firstPort = await firstOfFreePorts(listeners.length, { from: 30_000, below: 32_000 });
  const flags = {
    ...Object.fromEntries(listeners.map((listener, index) => [listener, firstPort + index])),
    dir: folder,
    ip: "127.0.0.1",
    "ip.bind": "127.0.0.1",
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
  const args = Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`);
  const env = { WEED_MASTER_VOLUME_GROWTH_COPY_1: "1" };
  const server = startServerProcess([weed, `-logdir=${folder}`, "server", ...args], folder, env);
  const stop = async () => {
    await server.stop();
    await rm(folder, { recursive: true, force: true });
    // It has no setting for where these go.
    for (const part of parts)
      await rm(`/tmp/seaweedfs-${part}-grpc-${flags[`${part}.port.grpc`]}.sock`, { force: true });
  };

  const endpoint = `http://127.0.0.1:${flags["s3.port"]}`;
  const settings = { endpoint, bucket: "backups", region: "us-east-1", secret: "backups-s3" };
  const admin = new AwsClient({ ...secret, service: "s3", retries: 0 });
  try {
    const patience = { timeoutMs: 180_000, intervalMs: 250, signal: server.ended };
    await waitFor("a bucket", async () => (await admin.fetch(`${endpoint}/backups`, { method: "PUT" })).ok, patience);
    const store = openStore({ s3: settings }, secret);
    await waitFor("the store to take a file", () => store.put("probe", Readable.from([randomBytes(4096)])), patience);
    await store.remove("probe");
  } catch (error) {
    await stop();
    throw error;
  }
  return { settings, secret, admin, stop };
}
