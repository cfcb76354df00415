import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { request } from "undici";
import type { KeyPair } from "../../../src/bootstrap/pki.js";
import { endpoints, host } from "../lab/settings.js";

export interface Fault {
  /** Matches `METHOD /service/path`. The fault strikes the first such call. */
  on: RegExp;
  /** And only a call whose body holds this. */
  about?: string;
  /** The call is carried out, and the caller is told 503. */
  loseAnswer?: boolean;
  /** The call goes nowhere, and gets this answer or none at all. */
  instead?: { status: number; headers?: Record<string, string>; body?: string } | "silence";
  /** Happens just before the call is passed on. */
  before?(): Promise<unknown>;
  alterRequest?(body: string): string;
  alterAnswer?(body: string): string;
}

export type Gateway = Awaited<ReturnType<typeof startGateway>>;

/** A reverse proxy in front of all the services, as real clouds have. It records the calls, and breaks some. */
export async function startGateway(tls?: KeyPair) {
  const calls: { call: string; sent: string; at: number; token: string; status?: number; answer?: string }[] = [];
  const faults: Fault[] = [];

  async function pass(incoming: IncomingMessage, outgoing: ServerResponse) {
    const [, service, path] = /^\/([^/]+)(.*)$/.exec(String(incoming.url)) ?? [];
    const call = `${incoming.method} ${incoming.url}`;
    const sent = (await buffer(incoming)).toString();
    const entry = { call, sent, at: performance.now(), token: String(incoming.headers["x-auth-token"]) };
    calls.push(entry);
    const index = faults.findIndex(({ on, about = "" }) => on.test(call) && sent.includes(about));
    const [fault] = index < 0 ? [] : faults.splice(index, 1);
    if (fault?.instead === "silence") return;
    if (fault?.instead) return outgoing.writeHead(fault.instead.status, fault.instead.headers).end(fault.instead.body);

    await fault?.before?.();
    const { host: _, connection, "content-length": length, ...headers } = incoming.headers;
    const body = fault?.alterRequest?.(sent) ?? sent;
    const url = new URL(endpoints[service]).origin + path;
    const answer = await request(url, { method: incoming.method, headers, body: body || undefined, reset: true });
    const content = await buffer(answer.body);
    Object.assign(entry, { status: answer.statusCode, answer: String(content) });
    if (fault?.loseAnswer) return outgoing.writeHead(503).end("<html><h1>503 Service Unavailable</h1></html>");
    const token = answer.headers["x-subject-token"];
    outgoing
      .writeHead(answer.statusCode, token ? { "x-subject-token": token } : {})
      .end(fault?.alterAnswer?.(String(content)) ?? content);
  }

  const handle = (incoming, outgoing) => pass(incoming, outgoing).catch(() => outgoing.writeHead(502).end());
  const server = (tls ? createTlsServer(tls, handle) : createServer(handle)).listen(0, host);
  server.keepAliveTimeout = 0;
  await once(server, "listening");
  const url = `${tls ? "https" : "http"}://${host}:${(server.address() as AddressInfo).port}`;
  const overrides = Object.keys(endpoints).map((type) => [
    `${type.replace("-", "_")}_endpoint_override`,
    `${url}/${type}`,
  ]);

  return {
    calls,
    /** Those that have yet to strike. */
    faults,
    /** The fields of a clouds.yaml entry that lead every call through here. */
    entry: (auth: object) => ({ auth: { ...auth, auth_url: `${url}/identity` }, ...Object.fromEntries(overrides) }),
    matching: (pattern: RegExp) => calls.filter(({ call }) => pattern.test(call)),
    /** The calls that arrive while the work is done. */
    async during(work: () => Promise<unknown>) {
      const from = calls.length;
      await work();
      return calls.slice(from);
    },
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
