// A real registry that takes only tokens, and a token service that grants what Harbor would grant a robot of one project.
import { randomBytes, sign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { dockerSave, tarOf } from "../../test/support/image-archives.js";
import { createAuthority } from "../bootstrap/pki.js";
import { installPackages } from "../host/packages.js";
import { waitFor } from "../time.js";
import { pushArchive } from "./registry.js";
import { tokenService } from "./registry-tokens.js";

const signer = await createAuthority("tokens", 3_600_000);
const basic = (login: string) => `Basic ${btoa(login)}`;
const asked: string[] = [];
let [folder, url, log, lifetime] = ["", "", "", 300];
let registry: ReturnType<typeof execa>;

function signed(claims: object): string {
  const header = { alg: "ES256", typ: "JWT", x5c: [new X509Certificate(signer.cert).raw.toString("base64")] };
  const body = [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${body}.${sign("sha256", Buffer.from(body), { key: signer.key, dsaEncoding: "ieee-p1363" }).toString("base64url")}`;
}

const tokens = createServer((request, response) => {
  if (request.headers.authorization !== basic("robot:hunter2")) return response.writeHead(401).end();
  const query = new URL(request.url, url).searchParams;
  asked.push(query.getAll("scope").join(" "));
  const access = query
    .getAll("scope")
    .map((scope) => scope.split(":"))
    .flatMap(([type, name, actions]) =>
      name.startsWith("shared/") ? { type, name, actions: actions.split(",") } : [],
    );
  const now = Math.floor(Date.now() / 1000);
  const claims = { iss: "tokens", sub: "robot", aud: query.get("service"), nbf: now, exp: now + 300, access };
  response.end(JSON.stringify({ token: signed(claims), expires_in: lifetime }));
});

beforeAll(async () => {
  await Promise.all([installPackages(["docker-registry"]), once(tokens.listen(0, "127.0.0.1"), "listening")]);
  folder = await mkdtemp(join(tmpdir(), "sendan-registry-"));
  const [rootcertbundle, config] = [join(folder, "root.crt"), join(folder, "config.yml")];
  const realm = `http://127.0.0.1:${tokens.address().port}/service/token`;
  const auth = { token: { realm, service: "harbor-registry", issuer: "tokens", rootcertbundle } };
  const storage = { filesystem: { rootdirectory: folder } };
  await writeFile(rootcertbundle, signer.cert);
  await writeFile(config, JSON.stringify({ version: 0.1, storage, http: { addr: "127.0.0.1:0" }, auth }));
  registry = execa("docker-registry", ["serve", config], { reject: false, all: true });
  registry.all.on("data", (text) => {
    log += text;
  });
  url = `http://${await waitFor("the registry", () => /listening on ([\d.:]+)/.exec(log)?.[1])}`;
});

afterAll(async () => {
  tokens.close();
  registry.kill();
  await registry;
  await rm(folder, { recursive: true });
});

async function push(names: string[], { login = "robot:hunter2", prefix = "shared" } = {}) {
  await writeFile(join(folder, "image.tar"), tarOf(dockerSave(names, tarOf({ noise: randomBytes(64) }))));
  asked.length = 0;
  return pushArchive(join(folder, "image.tar"), { url, prefix, headers: login ? { authorization: basic(login) } : {} });
}

test("images are pushed with one token a repository, and a shared layer is mounted with one for both", async () => {
  await push(["a.test/one:1", "a.test/two:1"]);
  expect(asked).toEqual([
    "repository:shared/one:pull,push",
    "repository:shared/two:pull,push",
    expect.stringMatching(/^repository:shared\/(one|two):pull,push repository:shared\/(one|two):pull$/),
  ]);
  await waitFor(
    "both manifests",
    () => log.match(/"PUT \/v2\/shared\/(one|two)\/manifests\/1 [^"]*" 201/g)?.length === 2,
  );
});

test("a token that is about to expire is replaced before the next call, since a layer cannot be sent twice", async () => {
  lifetime = 0;
  await push(["a.test/three:1"]).finally(() => {
    lifetime = 300;
  });
  expect(asked.length).toBeGreaterThan(4);
});

test.each([
  [{ login: "robot:wrong" }, /its token service at http:\S+ refused the login \(401\)/],
  [{ login: "" }, /wants a login/],
  [{ prefix: "elsewhere" }, /it answered 401 to HEAD .* lets you push/],
])("with %j, the push fails and says why", async (options, message) => {
  await expect(push(["a.test/four:1"], options)).rejects.toThrow(message);
});

test("a registry with TLS cannot send the login to a token service without", () => {
  const secure = new URL("https://registry.test");
  expect(tokenService('Basic realm="x"', secure)).toBeUndefined();
  expect(String(tokenService('Bearer realm="https://auth.test/t?a=b",service="r"', secure))).toBe(
    "https://auth.test/t?a=b&service=r",
  );
  expect(() => tokenService('Bearer realm="http://auth.test/t"', secure)).toThrow("without TLS");
});
