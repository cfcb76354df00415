import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { createServer } from "node:http";
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import type { Duplex } from "node:stream";
import { createServer as createTlsServer, type TLSSocket } from "node:tls";
import { refusals, refusalsAddress } from "../../bootstrap/authorizer.js";
import { messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { waitFor } from "../../time.js";
import { log, untilStopped } from "../runtime.js";
import { agentUser, audience, greeting, pingEveryMs, silentForMs, splice } from "./protocol.js";

export interface ServerSettings {
  /** The Unix socket that the API server's egress selector names. */
  socket: string;
  port: number;
  tls: { cert: string; key: string };
}

interface Agent {
  session: ClientHttp2Session;
  address: string;
  heardAt: number;
}

const timeoutMs = 10_000;
const established = "HTTP/1.1 200 OK\r\n\r\n";

/** Carries an API server's connections to its nodes. It dials nothing itself, so it leads nowhere in the host cluster. */
export async function runServer(api: Client, settings: ServerSettings, stop: AbortSignal): Promise<void> {
  const [id, agents] = [randomUUID(), new Set<Agent>()];

  async function admit(socket: TLSSocket): Promise<void> {
    const session = connect("https://agent", { createConnection: () => socket }).on("error", () => {});
    const deadline = setTimeout(() => session.destroy(), timeoutMs);
    try {
      const asked = session.request({ ":path": greeting.path, [greeting.server]: id, [greeting.agents]: agents.size });
      const reply = await responseTo(asked.end().resume());
      // It is connected to this server already.
      if (reply[":status"] !== 200) return session.close();
      await confirmAgent(api, String(reply[greeting.token]));
      keep({ session, address: String(reply[greeting.address]), heardAt: Date.now() });
    } catch (error) {
      session.destroy();
      log(`turned ${socket.remoteAddress ?? "a caller"} away: ${messageOf(error)}`);
    } finally {
      clearTimeout(deadline);
    }
  }

  function keep(agent: Agent): void {
    const { session } = agent;
    if (session.destroyed) return;
    agents.add(agent);
    const pinging = setInterval(() => {
      if (Date.now() - agent.heardAt > silentForMs) return session.destroy();
      if (!session.destroyed) session.ping((error) => Object.assign(agent, error ? {} : { heardAt: Date.now() }));
    }, pingEveryMs);
    session.once("close", () => {
      clearInterval(pinging);
      agents.delete(agent);
    });
  }

  /**
   * Any agent would do, since every node reaches every other node and pod. The target's own is preferred, and then the
   * one that was heard from last.
   */
  async function open(target: string): Promise<ClientHttp2Stream> {
    const rank = ({ address, heardAt }: Agent): number => (target.startsWith(`${address}:`) ? Infinity : heardAt);
    const best = (): Agent | undefined =>
      [...agents].filter(({ session }) => !session.closed).sort((a, b) => rank(b) - rank(a))[0];
    const { session } = await waitFor("a node to open a tunnel", best, { timeoutMs, intervalMs: 50 });
    const stream = session.request({ ":method": "CONNECT", ":authority": target });
    if ((await responseTo(stream))[":status"] === 200) return stream;
    stream.close();
    throw new Error(`no node reaches ${target}`);
  }

  // The API server's calls to its authorizer's webhook come this way too, and end here.
  const refuser = createServer(({ url = "" }, response) => {
    const answer = refusals[url.replace(/\?.*/, "")];
    response.writeHead(answer ? 200 : 404, { "content-type": "application/json" }).end(answer);
  });
  const proxy = createServer().on("connect", async ({ url = "" }, client: Duplex) => {
    client.on("error", () => {});
    if (url === refusalsAddress) return client.write(established, () => refuser.emit("connection", client));
    try {
      const stream = await open(url);
      if (client.destroyed) return stream.close();
      client.write(established);
      splice(client, stream);
    } catch (error) {
      client.end(`HTTP/1.1 502 ${messageOf(error).replace(/[^ -~]/g, " ")}\r\n\r\n`);
    }
  });
  const agentServer = createTlsServer({ ...settings.tls, ALPNProtocols: ["h2"], handshakeTimeout: timeoutMs }, admit);
  agentServer.maxConnections = 5000;
  await rm(settings.socket, { force: true });
  await Promise.all([
    once(proxy.listen(settings.socket), "listening"),
    once(agentServer.listen(settings.port), "listening"),
  ]);
  await untilStopped(stop);
  for (const listener of [proxy, agentServer]) listener.close();
  for (const { session } of agents) session.destroy();
}

function responseTo(stream: ClientHttp2Stream): Promise<Record<string, unknown>> {
  return new Promise((resolve, reject) => {
    stream
      .once("response", resolve)
      .on("error", reject)
      .once("close", () => reject(new Error("the tunnel has closed")));
  });
}

/** A member can make a token for any audience, but not for this account. */
async function confirmAgent(api: Client, token: string): Promise<void> {
  const { status } = await api.json<{ status: { user?: { username?: string } } }>({
    method: "POST",
    path: "/apis/authentication.k8s.io/v1/tokenreviews",
    body: { spec: { token, audiences: [audience] } },
  });
  if (status.user?.username !== agentUser) throw new Error("its token is not an agent's");
}
