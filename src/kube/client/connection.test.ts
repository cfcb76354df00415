// From a kubeconfig to what a server sees, for calls, watches and forwarded ports alike.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer as createPlainServer } from "node:http";
import { createServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocketServer } from "ws";
import { companyCertificates, listening, startForwardProxy } from "../../../test/support/company.js";
import { openTunnel } from "../../outbound/tunnel.js";
import { Pods } from "../objects/kinds.js";
import { Client } from "./client.js";
import { Informer } from "./informer.js";
import { loadKubeconfig } from "./kubeconfig.js";
import { forwardPort } from "./port-forward.js";

const company = await companyCertificates();
const folder = mkdtempSync(join(tmpdir(), "sendan-connection-"));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

let files = 0;
function save(content: string) {
  const path = join(folder, String(files++));
  writeFileSync(path, content);
  return path;
}

/** `refuse` may give a status and headers, for a call or for the handshake of a forwarded port. */
async function startApi({ tls = company.chained(company.server), refuse = (_) => undefined } = {}) {
  const seen = [];
  const judge = (request) => {
    seen.push({ request, at: performance.now() });
    return refuse(request, seen.length);
  };
  const server = createServer(tls, (request, reply) => {
    const [status, headers] = judge(request) ?? [200];
    const list = { items: [], metadata: { resourceVersion: "1" } };
    const body = request.url.includes("watch") ? { type: "ADDED", object: { metadata: { name: "pod" } } } : list;
    reply.writeHead(status, headers).end(status === 200 ? `${JSON.stringify(body)}\n` : "not now");
  });
  const verifyClient = ({ req }, done) => {
    const [status, headers] = judge(req) ?? [];
    done(!status, status, "not now", headers);
  };
  new WebSocketServer({ server, verifyClient }).on("connection", (socket) => {
    socket.send(Buffer.concat([Buffer.of(0, 80, 0), Buffer.from("hello")]));
    socket.close();
  });
  const port = await listening(server);
  return { port, server: `https://127.0.0.1:${port}`, seen };
}

function clientOf(cluster, user = {}) {
  const config = {
    "current-context": "one",
    contexts: [{ name: "one", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster: { "certificate-authority-data": btoa(company.root), ...cluster } }],
    users: [{ name: "u", user }],
  };
  const client = new Client(loadKubeconfig({ path: save(JSON.stringify(config)) }).connection);
  onTestFinished(() => client.close());
  return client;
}

const forward = async ({ connection }) => text(await forwardPort(connection, { namespace: "a", name: "pod" }, 80));

async function expectToWork(client) {
  const events = [];
  await client.watch(Pods, { resourceVersion: "1", seconds: 10 }, ({ type }) => events.push(type));
  expect([await client.list(Pods), events, await forward(client)]).toEqual([[], ["ADDED"], "hello"]);
}

describe("authorities", () => {
  test("a kubeconfig with none trusts the system's, and one with its own trusts no other", async () => {
    const { server } = await startApi();
    const bare = { server, "certificate-authority-data": "" };
    await expect(clientOf(bare).list(Pods)).rejects.toThrow("certificate");
    vi.stubEnv("SSL_CERT_FILE", save(company.root));
    await expectToWork(clientOf(bare));
    const other = clientOf({ server, "certificate-authority-data": btoa((await companyCertificates()).root) });
    await expect(other.list(Pods)).rejects.toThrow("certificate");
    await expect(forward(other)).rejects.toThrow("certificate");
  });

  test.each([
    ["alone in the kubeconfig", company.intermediate, company.server],
    ["beside the root", company.root + company.intermediate, company.server],
    ["served", company.root, company.chained(company.server)],
  ])("an intermediate may be %s", async (_, ca, tls) => {
    const { server } = await startApi({ tls });
    await expectToWork(clientOf({ server, "certificate-authority-data": btoa(ca) }));
  });

  test("a client certificate is sent with its intermediate", async () => {
    const { server } = await startApi({
      tls: { ...company.chained(company.server), ca: company.root, requestCert: true },
    });
    const user = ({ cert, key }) => ({ "client-certificate": save(cert), "client-key": save(key) });
    await expectToWork(clientOf({ server }, user(company.chained(company.client))));
    await expect(clientOf({ server }, user(company.client)).list(Pods)).rejects.toThrow("cannot reach");
    const mismatched = user({ ...company.client, key: company.server.key });
    await expect(clientOf({ server }, mismatched).list(Pods)).rejects.toThrow("are no pair");
  });
});

describe("proxies", () => {
  const server = "https://api.company.test:6443";

  test.each(["http", "https", "socks5"])("a proxy-url by %s carries everything, whatever NO_PROXY says", async (by) => {
    const proxy = await startForwardProxy(by, (await startApi()).port, company.chained(company.server));
    vi.stubEnv("NO_PROXY", "*").stubEnv("SSL_CERT_FILE", save(company.root));
    await expectToWork(clientOf({ server, "proxy-url": proxy.url }));
    expect(new Set(proxy.asked)).toEqual(new Set(["api.company.test:6443"]));

    const refused = clientOf({ server, "proxy-url": proxy.url.replace("p%40ss", "hunter2") });
    await expect(refused.list(Pods)).rejects.toThrow(/^cannot reach (?!.*hunter2).*the proxy.*user and password/);
  });

  test("the server's name is checked through a proxy too", async () => {
    const proxy = await startForwardProxy("http", (await startApi()).port);
    const cluster = { server: "https://other.company.test", "proxy-url": proxy.url };
    await expect(clientOf(cluster).list(Pods)).rejects.toThrow("altnames");
    await expect(forward(clientOf(cluster))).rejects.toThrow("altnames");
    await expectToWork(clientOf({ ...cluster, "tls-server-name": "api.company.test" }));
  });

  test("HTTPS_PROXY counts, but not for loopback", async () => {
    const api = await startApi();
    const proxy = await startForwardProxy("http", api.port);
    vi.stubEnv("HTTPS_PROXY", proxy.url).stubEnv("NO_PROXY", "other.test");
    await expectToWork(clientOf({ server: api.server }));
    expect(proxy.asked).toEqual([]);
    await expectToWork(clientOf({ server }));
    expect(proxy.asked).toContain("api.company.test:6443");
  });

  test.each([
    ["http", "is silent", () => {}, "no answer"],
    ["socks5", "is silent", () => {}, "no answer"],
    ["socks5", "stops in mid-answer", (socket) => socket.write("\x05"), "no answer"],
    ["http", "hangs up", (socket) => socket.resume().end(), "hang up"],
    ["socks5", "hangs up", (socket) => socket.resume().end("\x05"), "hung up"],
  ])("a proxy by %s that %s fails the call", async (by, _, serve, message) => {
    const proxy = new URL(`${by}://127.0.0.1:${await listening(createTcpServer(serve))}`);
    await expect(openTunnel(proxy, new URL(server), message === "no answer" ? 200 : 10_000)).rejects.toThrow(message);
  });
});

describe("Retry-After", () => {
  const after = (status, seconds) => [status, { "retry-after": seconds }];

  test.each([429, 503])("is waited for after a %i, by a write and by a forwarded port", async (status) => {
    const { server, seen } = await startApi({ refuse: (_, count) => (count % 2 ? after(status, "1") : undefined) });
    const client = clientOf({ server });
    await client.create(Pods, { metadata: { namespace: "a", name: "pod" } });
    expect(await forward(client)).toBe("hello");
    expect(Math.min(seen[1].at - seen[0].at, seen[3].at - seen[2].at)).toBeGreaterThan(950);
  });

  test.each([
    ["ten retries", after(429, "0"), {}, 11],
    ["a wait past the deadline", after(429, "3600"), {}, 1],
    ["a status that does not pass", after(403, "0"), {}, 1],
    ["an answer without it", [503], {}, 1],
    ["a caller that waits by itself", after(429, "0"), { impatient: true }, 1],
  ])("ends with the server's answer at %s", async (_, answer, call, calls) => {
    const { server, seen } = await startApi({ refuse: () => answer });
    const asking = clientOf({ server }).text({ path: "/", ...call });
    await expect(asking).rejects.toMatchObject({ code: answer[0], message: "not now" });
    expect(seen).toHaveLength(calls);
  });

  test("holds an informer's watch back", async () => {
    const { server, seen } = await startApi({ refuse: (_, count) => (count > 1 ? after(429, "1") : undefined) });
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    new Informer(clientOf({ server }), Pods).start(stop.signal);
    await expect.poll(() => seen.length, { timeout: 30_000 }).toBeGreaterThan(2);
    expect(seen[2].at - seen[1].at).toBeGreaterThan(950);
  });
});

describe("a credential plug-in", () => {
  /** Its token is the given one, or else the number of its runs. */
  function plugin(token = "") {
    const runs = save("");
    const script = `const fs = require("fs"), [, runs, token] = process.argv;
      fs.appendFileSync(runs, "x");
      console.log(JSON.stringify({ status: { token: token || String(fs.statSync(runs).size) } }));`;
    const exec = { apiVersion: "v1", command: process.execPath, args: ["-e", script, runs, token] };
    return { exec, runs: () => readFileSync(runs).length };
  }

  test("is run again after a 401, once for all the calls that got it", async () => {
    let good = 1;
    const { server } = await startApi({
      refuse: ({ headers }) => (headers.authorization === `Bearer ${good}` ? undefined : [401]),
    });
    const { exec, runs } = plugin();
    const client = clientOf({ server }, { exec });
    await client.list(Pods);
    good = 2;
    await Promise.all([client.list(Pods), client.list(Pods), expectToWork(client)]);
    good = 3;
    expect([await forward(client), runs()]).toEqual(["hello", 3]);
  });

  test("is left alone for a while if it prints the refused token again", async () => {
    const { server } = await startApi({ refuse: () => [401] });
    const { exec, runs } = plugin("revoked");
    const client = clientOf({ server }, { exec });
    for (let call = 0; call < 3; call++) await expect(client.list(Pods)).rejects.toMatchObject({ code: 401 });
    expect(runs()).toBe(2);
  });

  test("is not run for a user that has a token", async () => {
    const { server, seen } = await startApi();
    const { exec, runs } = plugin();
    await clientOf({ server }, { exec, token: "own" }).list(Pods);
    expect([seen[0].request.headers.authorization, runs()]).toEqual(["Bearer own", 0]);
  });
});

test("calls, watches and forwarded ports all impersonate", async () => {
  const { server, seen } = await startApi();
  const extra = { "company.test/site": ["north"] };
  await expectToWork(
    clientOf({ server }, { as: "名", "as-groups": ["a", "b"], "as-uid": "7", "as-user-extra": extra }),
  );
  const expected = {
    "impersonate-user": [Buffer.from("名").toString("latin1")],
    "impersonate-group": ["a", "b"],
    "impersonate-uid": ["7"],
    "impersonate-extra-company.test%2fsite": ["north"],
  };
  expect(seen.map(({ request }) => request.headersDistinct)).toMatchObject([expected, expected, expected]);
});

test("a token is not sent without TLS, also through a proxy", async () => {
  const port = await listening(createPlainServer(({ headers }, reply) => reply.end(headers.authorization ?? "nobody")));
  const cluster = { server: "http://api.company.test", "proxy-url": (await startForwardProxy("http", port)).url };
  expect(await clientOf(cluster, { token: "secret" }).text({ path: "/" })).toBe("nobody");
});
