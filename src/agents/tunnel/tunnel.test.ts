import { once } from "node:events";
import { mkdtemp, rm, stat } from "node:fs/promises";
import { request } from "node:http";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { createAuthority, issue } from "../../bootstrap/pki.js";
import { runTunnelAgent } from "./agent.js";
import { untilEtcdListens } from "./etcd-wait.js";
import { agentUser } from "./protocol.js";
import { runServer } from "./server.js";

const [host, day] = ["127.0.0.1", 86_400_000];
const authority = await createAuthority("cluster", day);
const tls = await issue(authority, { commonName: "api", hosts: [host], usages: ["server"], lifetimeMs: day });

async function listening(handle) {
  const server = createServer({ allowHalfOpen: true }, handle).listen(0, host);
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return { server, port: server.address().port };
}

async function freePort() {
  const { server, port } = await listening();
  await once(server.close(), "close");
  return port;
}

function started(part) {
  const stop = new AbortController();
  const running = part(stop.signal);
  const end = async () => {
    stop.abort();
    await running;
  };
  onTestFinished(end);
  return end;
}

/** For its API server, a token is its holder's name. */
async function startServer(port) {
  const folder = await mkdtemp(join(tmpdir(), "tunnel-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const socket = join(folder, "socket");
  const api = { json: vi.fn(async ({ body }) => ({ status: { user: { username: body.spec.token } } })) };
  const end = started((stop) => runServer(api, { socket, port, tls }, stop));
  const dial = async (target) => {
    const asking = request({ socketPath: socket, method: "CONNECT", path: `${host}:${target}`, agent: false }).end();
    const [{ statusCode }, stream] = await once(asking, "connect");
    return { statusCode, stream };
  };
  await vi.waitFor(() => stat(socket), 10_000);
  return { api, dial, end };
}

function startAgent(port, token = agentUser) {
  const settings = { server: { host, port }, nodeAddress: host, credentials: () => ({ ca: authority.cert, token }) };
  return started((stop) => runTunnelAgent(settings, stop));
}

async function echoed({ dial }, bytes) {
  const { port } = await listening((socket) => socket.pipe(socket));
  const { statusCode, stream } = await dial(port);
  expect(statusCode).toBe(200);
  return buffer(stream.end(bytes));
}

test("carries bytes both ways, also after one side has finished sending", async () => {
  const port = await freePort();
  const server = await startServer(port);
  startAgent(port);
  const bytes = Buffer.alloc(4 * 2 ** 20, "sendan");
  expect((await echoed(server, bytes)).equals(bytes)).toBe(true);
});

test("says so when the node cannot reach the target", async () => {
  const port = await freePort();
  const server = await startServer(port);
  startAgent(port);
  expect(String(await echoed(server, "there"))).toBe("there");
  expect((await server.dial(await freePort())).statusCode).toBe(502);
});

test("finds a new server behind the same address", async () => {
  const port = await freePort();
  const first = await startServer(port);
  startAgent(port);
  expect(String(await echoed(first, "one"))).toBe("one");
  await first.end();
  expect(String(await echoed(await startServer(port), "two"))).toBe("two");
});

test("sends nothing through a caller that has another account's token", async () => {
  const port = await freePort();
  const server = await startServer(port);
  startAgent(port, "system:serviceaccount:default:default");
  const reached = vi.fn();
  const target = await listening(reached);
  expect((await server.dial(target.port)).statusCode).toBe(502);
  expect(server.api.json).toHaveBeenCalled();
  expect(reached).not.toHaveBeenCalled();
});

test("the wait for etcd ends when any member listens, and otherwise only when the pod is stopped", async () => {
  const { port } = await listening((socket) => socket.on("error", () => {}));
  const absent = "127.0.0.2";
  await untilEtcdListens([absent, host], port, new AbortController().signal);
  await expect(untilEtcdListens([absent], port, AbortSignal.timeout(500))).rejects.toThrow(/aborted/);
});
