import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { CloudError } from "../drivers.js";
import { connectCloud, connectGroup } from "./client.js";
import { ensureEndpoint, readEndpoint } from "./endpoint.js";
import { maxRequestBytes } from "./protocol.js";
import { serveCloud } from "./server.js";

const token = "a-secret-token";
const drill = {
  echo: async (...args) => args,
  refuse: async (kind) => Promise.reject(new CloudError(kind, "no")),
  crash: async () => Promise.reject(new TypeError("a bug")),
  hang: () => new Promise(() => {}),
};
const methods = { echo: true, refuse: true, crash: true, hang: true, constructor: true };

async function serve() {
  const errors = [];
  const cloud = { describe: async () => ({ project: "p" }), dns: { list: async (tags) => [{ tags }] } };
  const options = { groups: { drill }, onError: (error) => errors.push(error.message) };
  const server = await serveCloud(cloud, { url: "http://127.0.0.1:0", token }, options);
  onTestFinished(() => server.close());
  return { ...server, errors, remote: connectGroup(server.endpoint, "drill", methods) };
}

test("carries calls to the drivers and to further groups", async () => {
  const { endpoint, remote } = await serve();
  expect(await connectCloud(endpoint).describe()).toEqual({ project: "p" });
  expect(await connectCloud(endpoint).dns.list({ a: "é" })).toEqual([{ tags: { a: "é" } }]);
  expect(await remote.echo("id", { force: true })).toEqual(["id", { force: true }]);
});

test.each(["invalid", "not-found", "conflict", "quota", "denied", "unavailable"])("carries %s across", async (kind) => {
  const error = await (await serve()).remote.refuse(kind).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(CloudError);
  expect(error).toMatchObject({ kind, message: "no" });
});

test("reports any other error on the server, and calls it unavailable", async () => {
  const { remote, errors } = await serve();
  await expect(remote.crash()).rejects.toMatchObject({ kind: "unavailable" });
  expect(errors).toEqual(["a bug"]);
});

test("refuses a wrong token, an inherited method and an oversized request", async () => {
  const { endpoint, remote } = await serve();
  await expect(connectCloud({ ...endpoint, token: "guess" }).describe()).rejects.toMatchObject({ kind: "denied" });
  await expect(remote.constructor()).rejects.toMatchObject({ kind: "invalid" });
  await expect(remote.echo("x".repeat(maxRequestBytes))).rejects.toMatchObject({ kind: "invalid" });
  expect(await remote.echo("after")).toEqual(["after"]);
});

test("calls a silent or absent cloud unavailable, and does not name the token", async () => {
  const { endpoint, close } = await serve();
  const impatient = connectGroup(endpoint, "drill", methods, { timeoutMs: 50 });
  const silent = await impatient.hang().catch((error) => error);
  await close();
  const absent = await impatient.echo().catch((error) => error);
  expect([silent.kind, absent.kind]).toEqual(["unavailable", "unavailable"]);
  const shown = inspect([silent, absent], { depth: null });
  expect(shown).toContain(endpoint.url);
  expect(shown).not.toContain(token);
});

test("keeps a folder's endpoint, and does not quote a damaged one", async () => {
  const folder = mkdtempSync(join(tmpdir(), "sendan-endpoint-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  expect(readEndpoint(folder)).toBeUndefined();
  expect(await ensureEndpoint(folder)).toEqual(await ensureEndpoint(folder));
  writeFileSync(join(folder, "endpoint.json"), token);
  expect(() => readEndpoint(folder)).toThrow(/endpoint.json is damaged or from another release\. Delete it/);
  expect(() => readEndpoint(folder)).not.toThrow(token.slice(0, 8));
});
