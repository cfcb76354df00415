// Runs before a hosted etcd member, so that an empty database is never started in place of one that held data.

import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, statSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { createServer, type TlsOptions } from "node:tls";
import { peerUrl } from "../../bootstrap/etcd.js";
import { ports } from "../../bootstrap/ports.js";
import { Failure } from "../../errors.js";
import { type Connection, Transport } from "../../kube/client/transport.js";
import { waitFor } from "../../time.js";
import { log } from "../runtime.js";

export interface SeedSettings {
  data: string;
  /** The cluster has never run. */
  mayFound: boolean;
  /** Whether etcd waits for this member to start for the first time. */
  isExpected(): Promise<boolean>;
  port: number;
  tls: TlsOptions;
  /** The flags of `etcdutl snapshot restore`, which writes to `scratch`. */
  options: string[];
  scratch: string;
}

export async function seed(
  { data, mayFound, isExpected, port, tls, options, scratch }: SeedSettings,
  stop: AbortSignal,
): Promise<void> {
  // A volume that cannot be read is not empty, so any other error ends the container.
  if (statSync(`${data}/member/wal`, { throwIfNoEntry: false }) || mayFound) return;
  log("the volume is empty: waiting for a snapshot, or to be added to etcd as a new member");
  const server = createServer({ ...tls, requestCert: true }).listen(port, "127.0.0.1");
  const decided = new AbortController();
  const signal = AbortSignal.any([stop, decided.signal]);
  const [socket] = await Promise.race([
    once(server, "secureConnection", { signal }),
    waitFor("etcd", isExpected, { timeoutMs: Infinity, intervalMs: 1000, signal }).then(() => []),
  ]).finally(() => decided.abort());
  server.close();
  if (!socket) return;
  const snapshot = `${scratch}.db`;
  await pipeline(socket, createWriteStream(snapshot));
  socket.end();
  await rm(scratch, { recursive: true, force: true });
  const { status } = spawnSync("etcdutl", ["snapshot", "restore", snapshot, ...options], { stdio: "inherit" });
  if (status !== 0) throw new Failure("the snapshot could not be restored");
  await rm(snapshot);
  await rm(data, { recursive: true, force: true });
  await rename(scratch, data);
}

/** A member that has been added has no name until it runs. */
export async function isNewMember(
  host: string,
  members: string[],
  credentials: Connection["credentials"],
): Promise<boolean> {
  const ask = async (peer: string): Promise<boolean> => {
    const etcd = new Transport({ server: `https://${peer}:${ports.etcdClients}`, credentials });
    const call = {
      method: "POST",
      path: "/v3/cluster/member/list",
      body: { linearizable: true },
      timeoutMs: 3000,
    } as const;
    const listed = await etcd
      .json<{ members: { name?: string; peerURLs: string[] }[] }>(call)
      .finally(() => etcd.close());
    return listed.members.some(({ name, peerURLs }) => !name && peerURLs.includes(peerUrl(host)));
  };
  return Promise.any(members.filter((peer) => peer !== host).map(ask)).catch(() => false);
}
