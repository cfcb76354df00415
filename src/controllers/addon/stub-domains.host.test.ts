import { Resolver } from "node:dns/promises";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { clusterWith } from "../../../test/support/decisions.js";
import { startServerProcess } from "../../../test/support/server-process.js";
import { editionContents, editionName } from "../../api/editions.js";
import { firstOfFreePorts } from "../../host/ports.js";
import { corednsPrograms } from "../../host/programs.js";
import { defaultCorednsVersion } from "../../images/addons.js";
import { builtInAddons } from "../../manager/manifests/built-in-addons.js";
import { waitFor } from "../../time.js";
import { editionFor } from "./editions.js";
import { render } from "./render.js";

const version = "1.33.4";
const addons = await builtInAddons([{ version, containerImages: { coredns: "coredns@sha256:0" } }]);
const addon = addons.find(({ metadata }) => metadata.name === "coredns");
const corp = { zone: "corp.example", servers: ["192.0.2.53:5353"] };

function corefile(stubDomains, cloudRanges = []): string {
  const cluster = clusterWith({ dns: { stubDomains } });
  cluster.status = { endpoints: { api: { address: "192.0.2.1" } } };
  const target = { cluster, version, cloudRanges, catalogue: [], readSecret: () => undefined };
  return render({ addon, edition: "one" }, target).objects.find(({ kind }) => kind === "ConfigMap").data.Corefile;
}

test("CoreDNS asks a zone's own server for the names under it", async () => {
  const folder = await mkdtemp(join(tmpdir(), "sendan-coredns-"));
  const port = await firstOfFreePorts(3, { from: 20_000, below: 30_000 });
  const company = `corp.example:${port + 1} {\nbind 127.0.0.1\nhosts {\n192.0.2.7 wiki.corp.example\n}\n}\n`;
  // The first block needs an API server, so it is left out. The rest moves to loopback.
  const stubs = corefile([corp, { ...corp, zone: "other.example" }])
    .replace(/^.*?\n}\n/s, "")
    .replaceAll(":53 {", `:${port} {\nbind 127.0.0.1`)
    .replaceAll(":9153", `127.0.0.1:${port + 2}`)
    .replaceAll(corp.servers[0], `127.0.0.1:${port + 1}`);
  await writeFile(join(folder, "Corefile"), company + stubs);
  const program = join(await corednsPrograms(defaultCorednsVersion()), "coredns");
  const server = startServerProcess([program, "-conf", join(folder, "Corefile")], folder);
  onTestFinished(() => server.stop().then(() => rm(folder, { recursive: true })));
  const resolver = new Resolver({ timeout: 500 });
  resolver.setServers([`127.0.0.1:${port}`]);
  const answer = waitFor("CoreDNS", () => resolver.resolve4("wiki.corp.example"), { signal: server.ended });
  expect(await answer).toEqual(["192.0.2.7"]);
});

test("leaves out a zone whose server has come to be in the cloud's own networks", () => {
  expect(corefile([corp])).toContain("corp.example");
  expect(corefile([corp], ["192.0.2.0/24"])).toBe(corefile(undefined));
});

test("a cluster on an edition that knows no zones gets the present one with its first zone, and not before", () => {
  const manifests = addon.spec.manifests.replaceAll("{{ cluster.stubDomains }}", "");
  const editions = { earlier: { ...editionContents(addon), manifests }, [editionName(addon)]: editionContents(addon) };
  const status = { addons: { installed: [{ name: "coredns", version, edition: "earlier" }] } };
  const editionWith = (spec) => editionFor(addon, { ...clusterWith(spec), status }, version, (name) => editions[name]);
  expect(editionWith({}).edition).toBe("earlier");
  expect(editionWith({ dns: { stubDomains: [corp] } }).edition).toBe(editionName(addon));
});
