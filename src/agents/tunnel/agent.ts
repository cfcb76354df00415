import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { connect as connectTcp } from "node:net";
import { connect } from "node:tls";
import { messageOf } from "../../errors.js";
import type { Credentials } from "../../kube/client/transport.js";
import { pause } from "../../time.js";
import { changeLogger } from "../runtime.js";
import { greeting, silentForMs, splice } from "./protocol.js";

export interface AgentSettings {
  server: { host: string; port: number };
  nodeAddress: string;
  credentials(): Credentials;
}

/** All agents together try this often, so that a new API server soon has one. */
const searchEveryMs = 500;

/** Keeps a tunnel open to each of the cluster's API servers. They share one address, so it keeps looking for others. */
export async function runTunnelAgent(settings: AgentSettings, stop: AbortSignal): Promise<void> {
  const servers = new Set<string>();
  const logTrouble = changeLogger();
  while (!stop.aborted) {
    const agents = await call(settings, servers, stop).catch((error) => logTrouble(messageOf(error)));
    await pause(searchEveryMs * Math.max(agents ?? 2, 1) * (0.5 + Math.random()), stop);
  }
}

/** Opens one tunnel. Resolves, after the greeting, with how many other agents that server has. */
async function call({ server, nodeAddress, credentials }: AgentSettings, servers: Set<string>, stop: AbortSignal) {
  const { ca, token } = credentials();
  const socket = connect({ ...server, ca, ALPNProtocols: ["h2"] }).on("error", () => {});
  const hangUp = (): unknown => socket.destroy();
  stop.addEventListener("abort", hangUp);
  socket.once("close", () => stop.removeEventListener("abort", hangUp));
  const silence = setTimeout(() => socket.destroy(new Error("the server is silent")), silentForMs);
  socket.once("close", () => clearTimeout(silence));
  await once(socket, "secureConnect");

  return new Promise<number>((greeted, failed) => {
    const greet = (stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void => {
      const id = String(headers[greeting.server]);
      const reply = { [greeting.token]: token, [greeting.address]: nodeAddress };
      stream.respond(servers.has(id) ? { ":status": 409 } : reply, { endStream: true });
      if (!servers.has(id)) socket.once("close", () => servers.delete(id));
      servers.add(id);
      greeted(Number(headers[greeting.agents]));
    };
    createServer()
      .on("session", (session) =>
        session
          .on("ping", () => silence.refresh())
          .on("error", hangUp)
          .once("close", hangUp),
      )
      .on("stream", (stream, headers) => {
        stream.on("error", () => {});
        return headers[":method"] === "CONNECT" ? dial(stream, String(headers[":authority"])) : greet(stream, headers);
      })
      .emit("connection", socket);
    socket.once("close", () => failed(new Error("the server hung up")));
  });
}

async function dial(stream: ServerHttp2Stream, target: string): Promise<void> {
  const [, host, port] = /^(.*):(\d{1,4}|[1-5]\d{4}|6[0-5]\d{3})$/.exec(target) ?? [];
  try {
    const socket = connectTcp({ host, port: Number(port), allowHalfOpen: true }).on("error", () => {});
    stream.once("close", () => socket.connecting && socket.destroy());
    await once(socket, "connect", { signal: AbortSignal.timeout(10_000) });
    if (stream.destroyed) return void socket.destroy();
    stream.respond();
    splice(stream, socket);
  } catch {
    if (!stream.destroyed) stream.respond({ ":status": 502 }, { endStream: true });
  }
}
