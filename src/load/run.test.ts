import { once } from "node:events";
import { createServer } from "node:net";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { logLine, recordingServer, scratchFile } from "../../test/support/load.js";
import { createAuthority, issue } from "../bootstrap/pki.js";
import { waitFor } from "../time.js";
import { checkLoad, runLoad } from "./index.js";

/** A file and no duration, so that a stalled machine delays requests and drops none. */
const targets = (text, rate = 1000) => ({ kind: "targets", file: scratchFile(text), rate });
const gets = (count, rate) => targets("GET /\n".repeat(count), rate);
const never = () => {};

/** A run with a duration drops what is late. This clock stands still whenever the machine does. */
function useSteadyClock() {
  const toFake = ["performance", "setTimeout", "clearTimeout"];
  vi.useFakeTimers({ toFake, shouldAdvanceTime: true, advanceTimeDelta: 5 });
  onTestFinished(() => vi.useRealTimers());
}

test("sends rate times duration requests, and none early", async () => {
  useSteadyClock();
  const server = await recordingServer();
  const start = performance.now();
  const report = await runLoad({ url: `${server.url}/a?b`, source: { kind: "constant", rate: 50 }, durationMs: 400 });
  expect(report).toMatchObject({ asked_rate: 50, ended: "done", requests: 20, dropped: 0 });
  expect(server.lines()).toEqual(Array(20).fill("GET /a?b"));
  for (const [index, { at }] of server.seen.entries()) expect(at - start).toBeGreaterThanOrEqual(index * 20);
});

test("asks for compression, unless a header says otherwise", async () => {
  const { url, seen } = await recordingServer();
  await runLoad({ url, source: gets(1) });
  await runLoad({ url, source: gets(1), headers: [["accept-encoding", "identity"]] });
  expect(seen.map(({ request }) => request.headers["accept-encoding"])).toEqual([
    "gzip, deflate, br, zstd",
    "identity",
  ]);
});

test("counts redirects, and says where they lead without any secret", async () => {
  const { url } = await recordingServer(({ url: path }, response) =>
    response
      .writeHead(path === "/" ? 302 : 304, path === "/" ? { location: "https://a:b@sso.test/in?token=1" } : {})
      .end(),
  );
  const report = await runLoad({ url, source: targets("GET /\nGET /cached\nGET /") });
  expect(report).toMatchObject({ requests: 3, redirects: 2, first_redirect: "https://sso.test/in" });
});

test("does not wait for one answer before sending the next request", async () => {
  const held = [];
  const server = await recordingServer((_request, response) => {
    if (held.push(response) === 10) for (const each of held) each.end("ok");
  });
  expect(await runLoad({ url: server.url, source: gets(10) })).toMatchObject({ success: 1, bytes_in: { total: 20 } });
});

test("a slow target meets the cap, and the wait shows as latency and a missed rate", async () => {
  let [open, mostOpen] = [0, 0];
  const server = await recordingServer((_request, response) => {
    mostOpen = Math.max(mostOpen, ++open);
    setTimeout(() => {
      open--;
      response.end();
    }, 100);
  });
  const report = await runLoad({ url: server.url, source: gets(12), maxInFlight: 2 });
  expect(mostOpen).toBeLessThanOrEqual(2);
  expect(report).toMatchObject({ requests: 12, asked_rate: 1000, missed_rate: true });
  expect(report.achieved_rate).toBeLessThan(25);
  expect(report.latencies.max).toBeGreaterThan(500e6);
});

test("a target that never answers ends in timeouts and drops, not in a pile", async () => {
  useSteadyClock();
  const { url } = await recordingServer(never);
  const source = { kind: "constant", rate: 1000 };
  const report = await runLoad({ url, source, durationMs: 200, maxInFlight: 3, timeoutMs: 1500 });
  expect(report).toMatchObject({ status_codes: { 0: 3 }, dropped: 197, missed_rate: true, success: 0 });
  expect(report.errors).toEqual(["timeout: no whole answer in 1.5s"]);
});

test("the timeout covers a body that never ends", async () => {
  const { url } = await recordingServer((_request, response) => response.write("more"));
  expect((await runLoad({ url, source: gets(1), timeoutMs: 200 })).status_codes).toEqual({ 0: 1 });
});

test("the timeout covers a TLS handshake that never ends, and hangs up", async () => {
  const server = createServer((socket) => socket.on("error", never).resume());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => new Promise((closed) => server.close(closed)));
  const report = await runLoad({ url: `https://127.0.0.1:${server.address().port}`, source: gets(1), timeoutMs: 200 });
  expect(report.errors).toEqual(["timeout: no whole answer in 0.2s"]);
});

test("neither a log's URLs nor a redirect lead to another server", async () => {
  const other = await recordingServer();
  const server = await recordingServer((_request, response) => response.writeHead(302, { location: other.url }).end());
  const requests = ["GET /a", `GET ${other.url}/b`, `GET //127.0.0.1:${other.port}/c`, "DELETE /d", "HEAD /e"];
  const file = scratchFile(requests.map((request) => logLine(0, request)).join(""));
  const report = await runLoad({ url: server.url, source: { kind: "replay", file, speed: 100 } });
  await runLoad({ url: server.url, source: targets(`GET ${other.url}/f\nHost: 127.0.0.1:${other.port}`) });
  expect(server.lines().sort()).toEqual(["GET /a", "GET /f", "HEAD /e"]);
  expect(other.sockets).toEqual([]);
  expect(report).toMatchObject({ status_codes: { 302: 2 }, success: 1, skipped: { other_host: 2, method: 1 } });
});

test("counts error statuses and broken connections, and carries on", async () => {
  const { url } = await recordingServer((request, response) =>
    request.url === "/cut" ? request.socket.destroy() : response.writeHead(Number(request.url.slice(1))).end(),
  );
  const report = await runLoad({ url, source: targets("GET /503\nGET /cut\nGET /204\nGET /503"), maxInFlight: 1 });
  expect(report).toMatchObject({ status_codes: { 0: 1, 204: 1, 503: 2 }, success: 0.25 });
  expect(report.errors).toEqual(["503 Service Unavailable", expect.any(String)]);
});

test("sends a target's body and headers, under the plan's own and the URL's credentials", async () => {
  const server = await recordingServer();
  const source = targets(`POST /\nX-A: file\nX-B: file\nContent-Length: 99\n@${scratchFile("hello")}`);
  const report = await runLoad({ url: server.url.replace("//", "//me:p%40ss@"), source, headers: [["x-b", "plan"]] });
  expect(server.seen[0].body).toBe("hello");
  expect(server.seen[0].request.headers).toMatchObject({
    "x-a": "file",
    "x-b": "plan",
    authorization: `Basic ${btoa("me:p@ss")}`,
  });
  expect(report.bytes_out.total).toBe(5);
});

test.each([
  [true, 1],
  [false, 4],
])("with keep-alive %s, four requests in turn use %i connections", async (keepAlive, connections) => {
  const server = await recordingServer((_request, response) => response.writeHead(200, { "content-length": 0 }).end());
  await runLoad({ url: server.url, source: targets("GET /\nHEAD /\n".repeat(2)), maxInFlight: 1, keepAlive });
  expect(server.sockets).toHaveLength(connections);
});

test("connects to one address while verifying and naming the URL's host", async () => {
  const day = 86_400_000;
  const authority = await createAuthority("test", day);
  const pair = await issue(authority, {
    commonName: "shop",
    hosts: ["shop.test"],
    usages: ["server"],
    lifetimeMs: day,
  });
  const server = await recordingServer(undefined, pair);
  const plan = { url: "https://shop.test", source: gets(1), connectTo: { host: "127.0.0.1", port: server.port } };

  expect((await runLoad({ ...plan, ca: authority.cert })).success).toBe(1);
  expect(server.seen[0].request).toMatchObject({ headers: { host: "shop.test" }, socket: { servername: "shop.test" } });
  expect((await runLoad({ ...plan, ca: authority.cert, url: "https://other.test" })).errors[0]).toMatch("altnames");
  expect((await runLoad(plan)).errors[0]).toMatch("certificate");
  expect((await runLoad({ ...plan, insecure: true })).success).toBe(1);
});

test("runs until aborted, reporting progress on the way", async () => {
  const server = await recordingServer();
  const stop = new AbortController();
  const onProgress = ({ requests }) => requests > 0 && stop.abort();
  const source = { kind: "constant", rate: 20 };
  const report = await runLoad({ url: server.url, source }, { signal: stop.signal, onProgress });
  expect(report).toMatchObject({ ended: "aborted", success: 1, asked_rate: expect.closeTo(20, -0.5) });
  expect(report.timeline.reduce((sum, point) => sum + point.requests, 0)).toBe(report.requests);
});

test("an abort counts unanswered requests apart from errors, and a backlog as dropped", async () => {
  const server = await recordingServer(never);
  const stop = new AbortController();
  const plan = { url: server.url, source: { kind: "constant", rate: 100_000 }, maxInFlight: 2 };
  const running = runLoad(plan, { signal: stop.signal });
  await waitFor("two requests", () => server.seen.length === 2);
  stop.abort();
  expect(await running).toMatchObject({ requests: 0, unfinished: 2, errors: [], missed_rate: true });
});

test("sends nothing when aborted beforehand", async () => {
  const server = await recordingServer();
  const report = await runLoad({ url: server.url, source: gets(3) }, { signal: AbortSignal.abort() });
  expect(report).toMatchObject({ ended: "aborted", requests: 0, latencies: { min: 0, "99th": 0 } });
  expect(server.sockets).toEqual([]);
});

test("starts a log before reading all of it, and keeps the report if the rest is damaged", async () => {
  const server = await recordingServer();
  const whole = gzipSync(logLine(0, `GET /${"x".repeat(10_000)}`).repeat(1700), { level: 1 });
  const file = scratchFile(whole.subarray(0, -8));
  const report = await runLoad({ url: server.url, source: { kind: "replay", file, speed: 100 }, maxInFlight: 4 });
  expect(report).toMatchObject({ ended: "bad_input", success: 1, notes: [expect.stringMatching("past line")] });
  expect(report.requests + report.dropped).toBeGreaterThan(1600);
});

test("a file can be checked before there is a URL", async () => {
  await expect(checkLoad({ url: "http://localhost", source: gets(1) })).resolves.toBeUndefined();
  await expect(checkLoad({ url: "http://localhost", source: targets("GET nowhere") })).rejects.toThrow(
    ":1: not an HTTP URL",
  );
});
