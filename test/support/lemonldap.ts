// Debian's LemonLDAP::NG as an OpenID Connect provider on loopback, with the people of its demonstration.
import { createHash, generateKeyPairSync, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { request } from "undici";
import { aptIndexTargets, installPackages } from "../../src/host/packages.js";
import { step } from "../../src/images/cache.js";
import { parseJson } from "../../src/json.js";
import { choosePorts } from "../../src/manager/embedded/ports.js";
import { outboundDispatcher } from "../../src/outbound/dispatcher.js";
import { waitFor } from "../../src/time.js";
import { companyCertificates } from "./company.js";
import { startServerProcess } from "./server-process.js";

const redirectUri = "http://127.0.0.1/callback";

/** The portal and the modules that this host lacks are only unpacked: installing them would start a host-wide service. */
async function unpack(): Promise<string> {
  await installPackages(["perl"]);
  await aptIndexTargets();
  const wanted = ["liblemonldap-ng-portal-perl", "libstring-random-perl", "libio-string-perl"];
  const { stdout } = await execa("apt-get", ["install", "--simulate", "--no-install-recommends", ...wanted]);
  // A line for an upgrade has the present version in brackets instead.
  const missing = [...stdout.matchAll(/^Inst (\S+) \((\S+)/gm)].map(([, name, version]) => `${name}=${version}`);
  return step("lemonldap", missing, async (root) => {
    if (missing.length > 0) await execa("apt-get", ["download", ...missing], { cwd: root });
    for (const file of await readdir(root)) {
      await execa("dpkg-deb", ["--extract", file, "."], { cwd: root });
      await rm(join(root, file));
    }
  });
}

function configuration(url: string, folder: string, clients: string[]) {
  const pem = {
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs1", format: "pem" },
  };
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048, ...pem });
  const each = (value) => Object.fromEntries(clients.map((id) => [id, value(id)]));
  const sessions = { Directory: folder, LockDirectory: folder };
  return {
    cfgNum: 1,
    cfgDate: 1,
    portal: `${url}/`,
    domain: "127.0.0.1",
    key: randomUUID(),
    locationRules: { "127.0.0.1": { default: "accept" } },
    authentication: "Demo",
    userDB: "Same",
    passwordDB: "Null",
    registerDB: "Null",
    requireToken: 0,
    // No captcha is shown, but its usual module is always loaded, and needs ImageMagick.
    captcha: "::Auth::Null",
    globalStorage: "Apache::Session::File",
    globalStorageOptions: sessions,
    persistentStorage: "Apache::Session::File",
    persistentStorageOptions: sessions,
    localSessionStorage: "",
    issuerDBOpenIDConnectActivation: 1,
    oidcServiceMetaDataIssuer: url,
    oidcServicePrivateKeySig: privateKey,
    oidcServicePublicKeySig: publicKey,
    oidcServiceKeyIdSig: "first",
    oidcServiceIgnoreScopeForClaims: 1,
    oidcRPMetaDataExportedVars: each(() => ({ email: "mail", groups: "groups" })),
    oidcRPMetaDataOptions: each((id) => ({
      oidcRPMetaDataOptionsClientID: id,
      oidcRPMetaDataOptionsPublic: 1,
      oidcRPMetaDataOptionsRequirePKCE: 1,
      oidcRPMetaDataOptionsRedirectUris: redirectUri,
      oidcRPMetaDataOptionsBypassConsent: 1,
      oidcRPMetaDataOptionsIDTokenSignAlg: "RS256",
      oidcRPMetaDataOptionsIDTokenForceClaims: 1,
    })),
  };
}

export async function startLemonLdap(clients: string[]) {
  const [root, company, { api: port }] = await Promise.all([unpack(), companyCertificates(), choosePorts()]);
  const folder = await mkdtemp(join(tmpdir(), "sendan-lemonldap-"));
  const url = `https://127.0.0.1:${port}`;
  const unpacked = (path: string) => [join(root, path), path].find((one) => existsSync(one));
  const files = {
    ...company.chained(company.server),
    ca: company.root,
    "lmConf-1.json": JSON.stringify(configuration(url, join(folder, "sessions"), clients)),
    ini: [
      ...["[all]", "logLevel = notice", "[configuration]", "type = File", `dirName = ${folder}`, "[portal]"],
      ...[`templateDir = ${unpacked("/usr/share/lemonldap-ng/portal/templates")}`, "staticPrefix = /static"],
      "languages = en",
    ].join("\n"),
  };
  await mkdir(join(folder, "sessions"));
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);

  const { stdout: modules } = await execa("perl", ["-e", "print join ':', map { $ARGV[0] . $_ } @INC", root]);
  const server = startServerProcess(
    [
      ...["perl", unpacked("/usr/bin/plackup"), "--env=deployment", `--listen=127.0.0.1:${port}`],
      ...["--ssl=1", "--ssl-key-file=key", "--ssl-cert-file=cert"],
      unpacked("/usr/share/lemonldap-ng/portal/htdocs/index.psgi"),
    ],
    folder,
    { PERL5LIB: modules, LLNG_DEFAULTCONFFILE: join(folder, "ini") },
  );
  const dispatcher = outboundDispatcher({ ca: company.root });
  const stop = async () => {
    await Promise.all([server.stop(), dispatcher.destroy()]);
    await rm(folder, { recursive: true });
  };
  const call = async (address: string, form?: object) => {
    const post = { method: "POST", headers: { "content-type": "application/x-www-form-urlencoded" } };
    const { headers, body } = await request(address, {
      dispatcher,
      ...(form && { ...post, body: new URLSearchParams(form).toString() }),
    });
    return { location: headers.location, text: await body.text() };
  };
  const discover = () => call(`${url}/.well-known/openid-configuration`);
  const answer = await waitFor("LemonLDAP::NG", discover, { signal: server.ended }).catch(() => undefined);
  const endpoints = parseJson(answer?.text ?? "");
  if (!endpoints) {
    const log = await readFile(join(folder, "log"), "utf8");
    await stop();
    throw new Error(`LemonLDAP::NG did not start:\n${log}`);
  }

  /** Logs in as a browser and a credential plug-in would together: the authorization code flow, with PKCE. */
  async function idToken(client: string, user: string) {
    const verifier = randomUUID() + randomUUID();
    const common = { client_id: client, redirect_uri: redirectUri };
    const query = new URLSearchParams({
      ...common,
      response_type: "code",
      scope: "openid email",
      code_challenge: createHash("sha256").update(verifier).digest("base64url"),
      code_challenge_method: "S256",
    });
    const { location, text } = await call(`${endpoints.authorization_endpoint}?${query}`, { user, password: user });
    if (!location) throw new Error(`${user} was not let in: ${text.slice(0, 500)}`);
    const code = new URL(location).searchParams.get("code");
    const grant = { ...common, grant_type: "authorization_code", code, code_verifier: verifier };
    return JSON.parse((await call(endpoints.token_endpoint, grant)).text).id_token;
  }
  return { url, ca: company.root, caFile: join(folder, "ca"), idToken, stop };
}
