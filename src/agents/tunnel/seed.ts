// Runs before a hosted etcd member, so that an empty database is never started in place of one that held data.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { createServer, type TlsOptions } from "node:tls";
import { Failure } from "../../errors.js";
import { log } from "../runtime.js";

export interface SeedSettings {
  data: string;
  /** The cluster has never run. */
  mayFound: boolean;
  port: number;
  tls: TlsOptions;
  /** The flags of `etcdutl snapshot restore`, which writes to `scratch`. */
  options: string[];
  scratch: string;
}

export async function seed(
  { data, mayFound, port, tls, options, scratch }: SeedSettings,
  stop: AbortSignal,
): Promise<void> {
  if (existsSync(data) || mayFound) return;
  log("the volume is empty: waiting for a snapshot. To send one, run: sendan restore");
  const server = createServer({ ...tls, requestCert: true }).listen(port, "127.0.0.1");
  const [socket] = await once(server, "secureConnection", { signal: stop });
  server.close();
  const snapshot = `${scratch}.db`;
  await pipeline(socket, createWriteStream(snapshot));
  socket.end();
  await rm(scratch, { recursive: true, force: true });
  const { status } = spawnSync("etcdutl", ["snapshot", "restore", snapshot, ...options], { stdio: "inherit" });
  if (status !== 0) throw new Failure("the snapshot could not be restored");
  await rm(snapshot);
  await rename(scratch, data);
}
