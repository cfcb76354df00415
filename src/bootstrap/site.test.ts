import { expect, test } from "vitest";
import { authorityCertificate, dockerConfig, everySetting, siteWith } from "../../test/support/site.js";
import { generateKey } from "./pki.js";
import { checkSiteFits } from "./user-data.js";

const [one, two] = [await authorityCertificate("One"), await authorityCertificate("Two")].map(
  (pem) => `${pem.trim()}\n`,
);
const base64 = (text) => Buffer.from(text).toString("base64");

test.each([
  ["as it is", one + two],
  ["with CRLF and a byte order mark", `\ufeff${one}${two}`.replaceAll("\n", "\r\n")],
  ["with titles and empty lines", `# One\n\n${one}\nsubject=CN = Two\n${two}\n`],
  ["indented", `${one}${two}`.replace(/^/gm, "    ")],
  ["folded into one line", `${one}${two}`.replaceAll("\n", " ")],
  ["joined without a line break", one.trim() + two],
  ["with a repeat", one + two + one],
])("reads a bundle of authorities %s", (_, trustedCAs) => {
  expect(siteWith({ trustedCAs }).authorities).toEqual([one, two]);
});

test.each([
  ["a private key", one + generateKey(), "holds a private key"],
  ["a path", "/etc/company/ca.pem", "as PEM"],
  ["a certificate that is cut short", one + two.slice(0, 200), "certificate 2 is damaged"],
])("refuses %s as authorities", (_, trustedCAs, cause) => {
  expect(() => siteWith({ trustedCAs })).toThrow(cause);
});

test.each([
  ["registry.company.test:5000", { username: "a", password: "b:c" }, "registry.company.test:5000"],
  ["https://Registry.Company.test/v2/", { auth: base64("a:b:c") }, "registry.company.test"],
  ["https://index.docker.io/v1/", { auth: base64("a:b:c") }, "registry-1.docker.io"],
  ["docker.io", { auth: base64("a:b:c") }, "registry-1.docker.io"],
])("files the login for %s under the host that containerd calls", (server, login, host) => {
  const { logins } = siteWith(everySetting, { registries: dockerConfig({ [server]: login }) });
  expect(logins).toEqual({ [host]: base64("a:b:c") });
});

test.each(["\n", "\r\n"])("takes a Secret's values without a final %j", (end) => {
  const registries = { ".dockerconfigjson": `\ufeff${dockerConfig({})[".dockerconfigjson"]}${end}` };
  const { proxy } = siteWith(everySetting, { registries, proxy: { username: `a${end}`, password: `b${end}` } });
  expect(proxy.url).toBe("http://a:b@proxy.company.test:3128");
});

test.each([
  [{ proxy: undefined }, "there is no Secret sendan-system/proxy"],
  [{ proxy: { user: "a", password: "hunter2" } }, "sendan-system/proxy has no username"],
  [{ registries: { password: "hunter2" } }, "has no .dockerconfigjson"],
  [{ registries: { ".dockerconfigjson": '{"auths": hunter2' } }, "does not hold a Docker config"],
  [{ registries: dockerConfig({ "a.test": {} }) }, "no user name and password for a.test"],
  [{ registries: dockerConfig({ "a.test": { auth: base64("hunter2") } }) }, "no user name and password for a.test"],
  [{ registries: dockerConfig({ 'me:hunter2@a.test"]': { auth: base64("a:b") } }) }, "no valid host in entry 1"],
])("names what is wrong with the Secrets %j, and quotes no password", async (secrets, cause) => {
  const { message } = await (async () => siteWith(everySetting, secrets))().catch((error) => error);
  expect(message).toContain(cause);
  for (const password of ["hunter2", base64("hunter2")]) expect(message).not.toContain(password);
});

test("refuses a proxy's port that cannot be", () => {
  expect(() => siteWith({ proxy: { url: "http://proxy.test:99999" } })).toThrow("no valid host and port");
});

test("says that it is the authorities that do not fit", async () => {
  const many = await Promise.all(Array.from({ length: 25 }, () => authorityCertificate()));
  const site = siteWith({ ...everySetting, trustedCAs: many.join("\n") });
  expect(() => checkSiteFits(site)).toThrow(/may take 16000.*25 certificates of trustedCAs/);
});
