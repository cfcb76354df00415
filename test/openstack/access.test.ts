import { randomBytes } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { maxUserDataBytes, packUserData } from "../../src/bootstrap/cloud-config.js";
import { createAuthority, issue } from "../../src/bootstrap/pki.js";
import { uploadToGlance } from "../../src/providers/openstack/index.js";
import { refusal } from "../support/contract.js";
import { endpoints, hastyKeystone, host, pageSize, region } from "./lab/settings.js";
import { startGateway } from "./support/gateway.js";
import { newProject, type Project, serverRequest, until } from "./support/project.js";

const logins = /^POST \/identity\/v3\/auth\/tokens/;
let project: Project;

beforeAll(async () => {
  project = await newProject();
});

async function throughGateway(options = {}, tls = undefined) {
  const gateway = await startGateway(tls);
  onTestFinished(gateway.stop);
  return { gateway, cloud: project.connect({ entry: gateway.entry(project.auth), ...options }) };
}

test("works with an application credential, and is denied once that is deleted", async () => {
  const path = `/users/${project.userId}/application_credentials`;
  const made = await project.user.call("POST", "identity", path, { application_credential: { name: "sendan" } });
  const { id, secret } = made.application_credential;
  const auth = { auth_url: endpoints.identity, application_credential_id: id, application_credential_secret: secret };
  const cloud = project.connect({ entry: { auth_type: "v3applicationcredential", auth, interface: "internal" } });
  expect(await cloud.describe()).toMatchObject({ project: `${project.id}@${region}`, problems: [] });
  const port = await cloud.compute.createPort({ name: "port", tags: { by: "credential" }, network: "front" });

  await project.user.call("DELETE", "identity", `${path}/${id}`);
  // Keystone's answer is now 404, and a port that is "not found" would count as deleted.
  expect(await refusal(cloud.compute.deletePort(port.id))).toBe("denied");
  expect(await refusal(cloud.dns.delete("zone/recordsets/record"))).toBe("denied");
});

test("puts a wrong password to Keystone once, and never shows it", async () => {
  const { gateway } = await throughGateway();
  const cloud = project.connect({ entry: gateway.entry({ ...project.auth, password: "hunter2" }) });
  for (const _ of [1, 2, 3]) {
    const error = await cloud.describe().catch((thrown) => thrown);
    expect(error).toMatchObject({ kind: "denied", message: expect.stringContaining("refused the credentials") });
    expect(error.message).not.toContain("hunter2");
  }
  expect(gateway.calls).toHaveLength(1);
});

test("gets a new token before the old one expires", async () => {
  const { gateway } = await throughGateway();
  const entry = { ...gateway.entry(project.auth), auth: { ...project.auth, auth_url: hastyKeystone.url } };
  const cloud = project.connect({ entry });
  await cloud.dns.list({});
  const [first] = gateway.calls;
  await until("a second token", async () => (await cloud.dns.list({})) && gateway.calls.at(-1).token !== first.token);
  const ask = () => fetch(`${endpoints.dns}/v2/zones`, { headers: { "x-auth-token": first.token } });
  await until("the first to expire", async () => (await ask()).status === 401);
  expect(await cloud.dns.list({})).toEqual([]);
});

test("logs in again, once for all callers, when its token is revoked", async () => {
  const { gateway, cloud } = await throughGateway();
  await cloud.dns.list({});
  const { token } = gateway.calls.at(-1);
  const headers = { "x-auth-token": token, "x-subject-token": token };
  expect((await fetch(`${endpoints.identity}/auth/tokens`, { method: "DELETE", headers })).status).toBe(204);

  const tags = { owner: "nobody" };
  const lists = [cloud.dns.list(tags), cloud.compute.listServers(tags), cloud.loadBalancers.list(tags)];
  expect(await Promise.all(lists)).toEqual([[], [], []]);
  expect(gateway.calls.some(({ status }) => status === 401)).toBe(true);
  expect(gateway.matching(logins)).toHaveLength(2);
});

test("trusts a TLS endpoint by the CA file in the Secret, and by no other", async () => {
  const [authority, stranger] = [
    await createAuthority("company", 3_600_000),
    await createAuthority("other", 3_600_000),
  ];
  const serving = await issue(authority, {
    commonName: "cloud",
    hosts: [host],
    usages: ["server"],
    lifetimeMs: 3_600_000,
  });
  const { gateway, cloud: trustingNone } = await throughGateway({}, serving);
  const entry = { ...gateway.entry(project.auth), cacert: "/home/me/company.pem" };

  for (const cloud of [trustingNone, project.connect({ entry, files: { "company.pem": stranger.cert } })]) {
    await expect(cloud.describe()).rejects.toThrow(/certificate.*Give its authority as cacert/);
  }
  expect(gateway.calls).toEqual([]);
  const facts = await project.connect({ entry, files: { "company.pem": authority.cert } }).describe();
  expect(facts.problems).toEqual([]);
});

test("follows every service's pages, through a proxy that their links know nothing of", async () => {
  const { gateway, cloud } = await throughGateway();
  const tags = { test: "paging" };
  const names = Array.from({ length: pageSize + 1 }, (_, index) => `n${index}`);
  for (const name of names) {
    await cloud.compute.createServer({ ...(await serverRequest(cloud, tags)), name });
    await cloud.dns.create({ name: `${name}.${project.settings.dnsZone}`, tags, address: "192.0.2.1" });
    const fields = { name, disk_format: "raw", container_format: "bare", sendan_kubernetes_version: "1.33.4" };
    const { id } = await project.user.call("POST", "image", "/v2/images", fields);
    await project.user.call("PUT", "image", `/v2/images/${id}/file`, new Uint8Array(512));
  }
  expect(await cloud.compute.listServers(tags)).toHaveLength(names.length);
  expect(await cloud.compute.listPorts(tags)).toHaveLength(names.length);
  expect(await cloud.dns.list(tags)).toHaveLength(names.length);
  expect((await cloud.describe()).images.map(({ name }) => name)).toEqual(expect.arrayContaining(names));
  for (const service of ["compute", "network", "dns", "image"]) {
    expect(gateway.matching(new RegExp(`^GET /${service}/.*marker=`)), service).not.toEqual([]);
  }
});

test("finds a port that was made, but whose answer was lost before it got its tags", async () => {
  const { gateway, cloud } = await throughGateway();
  gateway.faults.push({ on: /^POST .*\/ports/, loseAnswer: true });
  const tags = { owner: "unlucky" };
  expect(await refusal(cloud.compute.createPort({ name: "lost", tags, network: "front" }))).toBe("unavailable");
  expect((await project.list("ports")).filter(({ name }) => name === "lost")).toMatchObject([{ tags: [] }]);
  expect(await cloud.compute.listPorts(tags)).toMatchObject([{ name: "lost", tags }]);
});

test("keeps user data out of an error in which Nova repeats the request", async () => {
  const { gateway, cloud } = await throughGateway();
  const userData = `#cloud-config\n# ${randomBytes(300).toString("hex")}\n`;
  const request = { ...(await serverRequest(cloud, { owner: "echo" })), userData };
  gateway.faults.push({
    on: /^POST .*\/servers$/,
    alterRequest: (body) => body.replace('{"server":{', '{"server":{"x":1,'),
  });
  const error = await cloud.compute.createServer(request).catch((thrown) => thrown);
  const start = packUserData(userData).toString("base64").slice(0, 60);
  expect(gateway.calls.at(-1).answer).toContain(start);
  expect(error.kind).toBe("invalid");
  expect(error.message).toContain("[redacted]");
  expect(error.message).not.toContain(start);
});

test("takes as much user data as Nova does, and says so of a byte more", async () => {
  const cloud = project.connect();
  const request = await serverRequest(cloud, { owner: "large" });
  const noise = randomBytes(50_000).toString("base64");
  let fits = 64_000;
  while (packUserData(noise.slice(0, fits + 1)).length <= maxUserDataBytes) fits++;
  const create = (length: number) => cloud.compute.createServer({ ...request, userData: noise.slice(0, length) });
  await expect(create(fits + 1)).rejects.toThrow(/Nova takes 49149/);
  expect(await refusal(create(fits))).toBe("accepted");
});

test("gives up on a silent service, and on a list that is not one", async () => {
  const { gateway, cloud } = await throughGateway({ timeoutMs: 10_000 });
  await until("a token", () => cloud.dns.list({}));
  gateway.faults.push(
    { on: /servers/, instead: "silence" },
    { on: /recordsets/, instead: { status: 200, body: "{}" } },
  );
  expect(await refusal(cloud.compute.listServers({}))).toBe("unavailable");
  expect(await refusal(cloud.dns.list({}))).toBe("unavailable");
});

test("keeps quiet for as long as a 429 asks", async () => {
  const { gateway, cloud } = await throughGateway();
  gateway.faults.push({ on: /recordsets/, instead: { status: 429, headers: { "retry-after": "3" } } });
  expect(await refusal(cloud.dns.list({}))).toBe("unavailable");
  const refused = gateway.calls.at(-1);
  const [next] = await gateway.during(() => cloud.compute.listServers({ owner: "nobody" }));
  expect(next.at - refused.at).toBeGreaterThan(2900);
});

test("uploads an image once, offers it by its version, and never replaces it", async () => {
  const folder = await mkdtemp(join(tmpdir(), "sendan-glance-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const [cloudsFile, file] = [join(folder, "clouds.yaml"), join(folder, "image.qcow2")];
  await writeFile(cloudsFile, project.secret()["clouds.yaml"]);
  await writeFile(file, randomBytes(3_000_000));
  const upload = { cloudsFile, file, name: "uploaded", version: "1.35.0" };
  const cutOff = { name: upload.name, sendan_kubernetes_version: upload.version };
  await project.user.call("POST", "image", "/v2/images", cutOff);

  const { id, uploaded } = await uploadToGlance(upload);
  expect(uploaded).toBe(true);
  expect(await uploadToGlance(upload)).toEqual({ id, uploaded: false });
  expect((await project.connect().describe()).images[0]).toEqual({ name: "uploaded", version: "1.35.0" });
  await writeFile(file, randomBytes(1000));
  await expect(uploadToGlance(upload)).rejects.toThrow(/already has another image of that name/);
  expect(await project.user.list("image", "/v2/images?name=uploaded", "images")).toMatchObject([
    { id, size: 3_000_000 },
  ]);
});
