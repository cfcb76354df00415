import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer as createPlainServer } from "node:http";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { request } from "undici";
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { companyCertificates, listening, startForwardProxy } from "../../test/support/company.js";
import { outboundDispatcher } from "./dispatcher.js";

const company = await companyCertificates();
const folder = mkdtempSync(join(tmpdir(), "sendan-outbound-"));
writeFileSync(join(folder, "root.pem"), company.root);
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

const serve = () => listening(createServer(company.chained(company.server), (_, reply) => reply.end("hello")));

async function get(url: string, options = {}) {
  const dispatcher = outboundDispatcher(options);
  onTestFinished(() => dispatcher.destroy());
  return (await request(url, { dispatcher })).body.text();
}

test.each(["http", "https", "socks5"])("goes through a proxy by %s, except to loopback", async (scheme) => {
  const port = await serve();
  const proxy = await startForwardProxy(scheme, port, company.chained(company.server));
  vi.stubEnv("HTTPS_PROXY", proxy.url).stubEnv("NO_PROXY", "other.test").stubEnv("SSL_CERT_DIR", folder);
  expect([await get("https://api.company.test"), await get(`https://127.0.0.1:${port}`)]).toEqual(["hello", "hello"]);
  expect(proxy.asked).toEqual(["api.company.test:443"]);
});

test("asks a proxy for a page without TLS, and not for a tunnel", async () => {
  const port = await listening(createPlainServer(({ url }, reply) => reply.end(url)));
  vi.stubEnv("HTTP_PROXY", `127.0.0.1:${port}`).stubEnv("NO_PROXY", "other.test");
  expect(await get("http://registry.company.test:5000/v2/")).toBe("http://registry.company.test:5000/v2/");
});

test("trusts no unknown authority, and only the given one if there is one", async () => {
  const url = `https://127.0.0.1:${await serve()}`;
  await expect(get(url)).rejects.toThrow("certificate");
  expect([await get(url, { ca: company.intermediate }), await get(url, { verify: false })]).toEqual(["hello", "hello"]);
  vi.stubEnv("SSL_CERT_DIR", folder);
  await expect(get(url, { ca: (await companyCertificates()).root })).rejects.toThrow("certificate");
});
