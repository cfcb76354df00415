// restic reaches the store through its own REST protocol, served on loopback for the length of one command. So it needs
// none of the store's credentials, every setting of the store holds for it, and a store that fails can be told from a
// repository that is damaged. The files lie as restic itself would lay them out.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { basename } from "node:path";
import { buffer } from "node:stream/consumers";
import { parseDuration } from "../../time.js";
import { Damaged } from "../seal.js";
import { type BackupStore, NoSuchFile, removeUnlessLocked } from "../store.js";

export interface RestServer {
  /** For `RESTIC_REPOSITORY`. It holds a password. */
  url: string;
  close(): void;
}

interface Reply {
  status?: number;
  headers?: OutgoingHttpHeaders;
  body?: Buffer | string;
}

const resticPath = /^\/(?:config|(data|index|keys|locks|snapshots)\/([0-9a-f]{64})?)$/;

/** restic renews a lock every five minutes, and itself holds one of this age to be stale. */
const staleLockMs = parseDuration("30m");

/** Locks that restic has given up, and that a bucket would not let go. */
const releasedLocks = new Set<string>();

/**
 * Serves the repository below `prefix`. The first failure aborts `run`, since restic would go on trying for many minutes.
 * From then on restic may only give up its locks, so a backup whose input broke off is never recorded.
 */
export async function serveRepository(store: BackupStore, prefix: string, run: AbortController): Promise<RestServer> {
  const login = `restic:${randomBytes(16).toString("hex")}`;
  const authorization = `Basic ${Buffer.from(login).toString("base64")}`;
  const server = createServer({ requestTimeout: 0 }, async (request, response) => {
    const isUnlocking = request.method === "DELETE" && request.url?.startsWith("/locks/");
    const isAllowed = request.headers.authorization === authorization && (isUnlocking || !run.signal.aborted);
    const failed = (error: unknown): Reply => {
      run.abort(error);
      return { status: 500 };
    };
    const reply: Reply = isAllowed ? await answer(store, prefix, request).catch(failed) : { status: 403 };
    response.writeHead(reply.status ?? 200, {
      "content-length": Buffer.byteLength(reply.body ?? ""),
      ...reply.headers,
    });
    response.end(reply.body);
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `rest:http://${login}@127.0.0.1:${(server.address() as AddressInfo).port}/`,
    close: () => server.close().closeAllConnections(),
  };
}

async function answer(store: BackupStore, prefix: string, request: IncomingMessage): Promise<Reply> {
  const { method, url = "", headers } = request;
  // A store needs no folders made.
  if (url === "/?create=true") return {};
  const [path, type, name] = resticPath.exec(url) ?? [];
  if (!path) return { status: 404 };
  if (type && !name) return list(store, `${prefix}${type}/`, type);
  const key = prefix + (type === "data" ? `data/${name?.slice(0, 2)}/${name}` : path.slice(1));
  if (method === "POST") await store.put(key, request);
  else if (method !== "DELETE") return read(store, key, headers.range, type !== undefined && type !== "locks");
  else if (type !== "locks") await store.remove(key);
  else if (!(await removeUnlessLocked(store, key))) releasedLocks.add(key);
  return {};
}

async function list(store: BackupStore, folder: string, type: string): Promise<Reply> {
  const files = await store.list(folder);
  const isStale = (modifiedAt: number): boolean => Date.now() - modifiedAt > staleLockMs;
  if (type === "locks") {
    for (const { key } of files.filter(({ modifiedAt }) => isStale(modifiedAt)))
      if (!releasedLocks.has(key) && !(await removeUnlessLocked(store, key))) releasedLocks.add(key);
  }
  const shown = files.filter(
    ({ key, modifiedAt }) => type !== "locks" || !(isStale(modifiedAt) || releasedLocks.has(key)),
  );
  return {
    headers: { "content-type": "application/vnd.x.restic.rest.v2" },
    body: JSON.stringify(shown.map(({ key, bytes }) => ({ name: basename(key), size: bytes }))),
  };
}

/** No file of restic's is larger than some tens of MiB. Locks come and go, and `init` expects to find no config. */
async function read(store: BackupStore, key: string, header: string | undefined, mustExist: boolean): Promise<Reply> {
  const [, start = "0", end] = /^bytes=(\d+)-(\d+)?$/.exec(header ?? "") ?? [];
  const range = start !== "0" || end ? { start: Number(start), end: end ? Number(end) : undefined } : undefined;
  try {
    const body = await buffer(await store.get(key, range));
    if (range?.end !== undefined && body.length <= range.end - range.start) throw new Damaged(`${key} is cut short`);
    return { status: range ? 206 : 200, body };
  } catch (error) {
    if (!(error instanceof NoSuchFile)) throw error;
    if (mustExist) throw new Damaged(`${key} is gone from the store`);
    return { status: 404 };
  }
}
