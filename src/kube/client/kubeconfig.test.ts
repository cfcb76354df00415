import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { InputError } from "../../errors.js";
import { loadKubeconfig } from "./kubeconfig.js";

const folder = mkdtempSync(join(tmpdir(), "sendan-kubeconfig-"));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.useRealTimers().unstubAllEnvs());

function save(name, content, mode = 0o600) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : stringify(content), { mode });
  return path;
}

const config = (user, cluster = {}) => ({
  "current-context": "one",
  contexts: [{ name: "one", context: { cluster: "c", user: "u" } }],
  clusters: [{ name: "c", cluster: { server: "https://one.test", ...cluster } }],
  users: [{ name: "u", user }],
});

test("reads ~/.kube/config, with data in it and files beside it", async () => {
  save("home/.kube/keys/client.key", "KEY");
  save("home/.kube/token", "TOKEN\n");
  const user = { "client-certificate-data": btoa("CERT"), "client-key": "keys/client.key", tokenFile: "token" };
  const cluster = {
    "certificate-authority-data": btoa("CA"),
    "tls-server-name": "api",
    "insecure-skip-tls-verify": true,
  };
  save("home/.kube/config", `\ufeff${stringify(config(user, cluster)).replaceAll("\n", "\r\n")}`);
  vi.stubEnv("HOME", join(folder, "home")).stubEnv("KUBECONFIG", "");
  const { connection, namespace } = loadKubeconfig();
  expect([connection, namespace]).toMatchObject([
    { server: "https://one.test", serverName: "api", insecure: true },
    "default",
  ]);
  expect(await connection.credentials()).toEqual({ ca: "CA", cert: "CERT", key: "KEY", token: "TOKEN" });
});

const withContext = (context) => `current-context: one
clusters: [{name: c, cluster: {server: "https://one.test", insecure-skip-tls-verify: no}}]
users: [{name: u, user: {token: TOKEN}}]
contexts:
  - {name: a, context: &a {cluster: c, user: u, namespace: from-a}}
  - {name: b, context: &b {<<: *a, namespace: from-b}}
  - {name: n, context: &n {namespace: from-n}}
  - {name: one, context: ${context}}
`;

test.each([
  ["{<<: *a, cluster: c}", "from-a"],
  ["{<<: *a, namespace: own}", "own"],
  ["{namespace: own, <<: *a}", "from-a"],
  ["{<<: *b}", "from-b"],
  ["{<<: [*n, *a]}", "from-n"],
  ["{<<: *a, <<: *n}", "from-n"],
])("reads the context %s as kubectl does, in the namespace %s", async (context, expected) => {
  const { connection, namespace } = loadKubeconfig({ path: save("merged", withContext(context)) });
  expect([namespace, connection.insecure, (await connection.credentials()).token]).toEqual([expected, false, "TOKEN"]);
});

const utf16 = () => Buffer.from(`\ufeff${withContext("*b").replaceAll("\n", "\r\n")}`, "utf16le");

test.each([
  ["UTF-16, as PowerShell's > writes it", utf16()],
  ["big-endian UTF-16", utf16().swap16()],
])("reads a kubeconfig in %s", (_, bytes) => {
  expect(loadKubeconfig({ path: save("wide", bytes) }).namespace).toBe("from-b");
});

test("merges a KUBECONFIG list: the first to name a thing wins, and a missing file is passed over", async () => {
  const first = save("first", { "current-context": "two", users: [{ name: "u", user: { token: "first" } }] });
  const second = config({ token: "second" });
  second.contexts.push({ name: "two", context: { cluster: "c", user: "u", namespace: "team" } });
  vi.stubEnv("KUBECONFIG", [join(folder, "missing"), first, save("empty", ""), save("second", second)].join(":"));
  expect((await loadKubeconfig().connection.credentials()).token).toBe("first");
  expect([loadKubeconfig().namespace, loadKubeconfig({ context: "one" }).namespace]).toEqual(["team", "default"]);
});

test("runs a plug-in once for many calls, and again when its token is about to expire", async () => {
  const script = `#!${process.execPath}
    require("fs").appendFileSync(process.argv[2], "x");
    const { server } = JSON.parse(process.env.KUBERNETES_EXEC_INFO).spec.cluster;
    const expirationTimestamp = new Date(Date.now() + 3_600_000);
    console.log(JSON.stringify({ status: { token: process.env.WHO + " at " + server, expirationTimestamp } }));`;
  save("bin/login.cjs", script, 0o700);
  const runs = join(folder, "runs");
  const env = [{ name: "WHO", value: "ops" }];
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: "./bin/login.cjs",
    args: [runs],
    env,
    provideClusterInfo: true,
  };
  const { credentials } = loadKubeconfig({ path: save("exec", config({ exec })) }).connection;
  await Promise.all([credentials(), credentials()]);
  expect([(await credentials()).token, readFileSync(runs, "utf8")]).toEqual(["ops at https://one.test", "x"]);
  vi.setSystemTime(Date.now() + 3_595_000);
  await credentials();
  expect(readFileSync(runs, "utf8")).toBe("xx");
});

test("passes on the install hint of a plug-in that is missing", async () => {
  const exec = { apiVersion: "v1", command: "./absent", installHint: "Ask for the login tool." };
  const { connection } = loadKubeconfig({ path: save("absent-plugin", config({ exec })) });
  await expect(connection.credentials()).rejects.toThrow(/ENOENT.*Ask for the login tool/s);
});

const nodePlugin = (script, more = {}) => ({
  apiVersion: "v1",
  command: process.execPath,
  args: ["-e", script],
  ...more,
});

test("tells a plug-in of its cluster in kubectl's words, with the cluster's settings for it", async () => {
  const script = "console.log(JSON.stringify({ status: { token: process.env.KUBERNETES_EXEC_INFO } }))";
  save("ca.pem", "CA");
  const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "one" } }];
  const cluster = { "certificate-authority": "ca.pem", "proxy-url": "socks5://proxy.test", extensions };
  const path = save("info", config({ exec: nodePlugin(script, { provideClusterInfo: true }) }, cluster));
  expect(JSON.parse((await loadKubeconfig({ path }).connection.credentials()).token).spec.cluster).toEqual({
    server: "https://one.test",
    "certificate-authority-data": btoa("CA"),
    "proxy-url": "socks5://proxy.test",
    config: { audience: "one" },
  });
});

test.each([
  ["fails, without its arguments", nodePlugin("process.exit(3) // hunter2"), /^(?!.*hunter2).*exit code 3/s],
  ["prints no token", nodePlugin(`console.log('{"status": {}}')`), /printed no token/],
  ["needs a terminal", nodePlugin("", { interactiveMode: "Always" }), /needs a terminal/],
])("reports a plug-in that %s", async (_, exec, message) => {
  const { connection } = loadKubeconfig({ path: save("failing", config({ exec })) });
  await expect(connection.credentials()).rejects.toThrow(message);
});

test("takes an empty field for one that is left out", () => {
  const blank = config({ username: "", "auth-provider": null }, { "proxy-url": "", "insecure-skip-tls-verify": null });
  expect(loadKubeconfig({ path: save("blank", blank) }).connection.server).toBe("https://one.test");
});

test.each([
  ["broken YAML, without quoting it", "users: [{token: hunter2", /^cannot read the kubeconfig (?!.*hunter2)/s],
  ["an unquoted token that reads as an alias", "token: *hunter2", /^(?!.*hunter2).*alias has no anchor/s],
  ["a merge of itself", "a: &a {<<: *a}", /line 1: cannot expand its aliases/],
  ["another kind of file", "[1]", /is not a kubeconfig/],
  ["no current context", { ...config({}), "current-context": "" }, /has no current-context/],
  ["an unknown context", { ...config({}), "current-context": "x" }, /no context "x". Choose from: one/],
  ["a server that is no URL", config({}, { server: "one.test" }), /cluster "c": server:/],
  ["a missing key", config({ "client-key": "lost.key" }), /lost.key, which does not exist/],
  ["groups to act in, with no name", config({ "as-groups": ["viewers"] }), /user "u": as-groups.*need a name/],
  ["a certificate with no key", config({ "client-certificate-data": btoa("CERT") }), /has no key/],
  ["an unknown kind of proxy", config({}, { "proxy-url": "ftp://a:hunter2@b" }), /proxy-url must be (?!.*hunter2)/],
  ["a password, which no server takes", config({ username: "reader" }), /username: is not supported/],
])("refuses %s", (_, content, message) => {
  const load = () => loadKubeconfig({ path: save("bad", content) });
  expect(load).toThrow(InputError);
  expect(load).toThrow(message);
});
