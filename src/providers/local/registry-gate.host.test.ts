import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Agent, interceptors } from "undici";
import { afterAll, beforeAll, expect, test } from "vitest";
import { digest } from "../../../test/support/image-archives.js";
import { acceptManifests, startRegistry } from "../../../test/support/registry.js";
import { startServerProcess } from "../../../test/support/server-process.js";
import { installPackages } from "../../host/packages.js";
import { firstOfFreePorts } from "../../host/ports.js";
import { clusterRegistry, pushArchive } from "../../images/registry.js";
import { waitFor } from "../../time.js";
import { gateConfig } from "./registry-gate.js";

const [ofA, ofB, stranger] = ["127.0.0.2", "127.0.0.3", "127.0.0.4"];
let registry, gate, listen;

beforeAll(async () => {
  await installPackages(["haproxy"]);
  registry = await startRegistry();
  const { url, folder, archive } = registry;
  listen = `127.0.0.1:${await firstOfFreePorts(1, { from: 20_000, below: 30_000 })}`;
  const [map, config] = [join(folder, "map"), join(folder, "gate.conf")];
  await writeFile(map, `${ofA} a\n${ofB} b\n`);
  await writeFile(config, gateConfig({ listen, registry: registry.address, socket: join(folder, "socket"), map }));
  gate = startServerProcess(["haproxy", "-db", "-f", config], folder);
  await waitFor("the gate", () => fetch(`http://${listen}/`), { signal: gate.ended });

  for (const name of ["team/app:1", "ghcr.io/team/app:1", "inner.test:5000/team/app:1"])
    await pushArchive(await archive([name]), clusterRegistry({ url }, "a"));
  await pushArchive(await archive(["team/app:1", "team/app:0"], "earlier"), { url, prefix: "clusters/a" });
  await pushArchive(await archive(["pause:1"]), { url, prefix: "shared" });
});
afterAll(async () => {
  await gate?.stop();
  await registry?.stop();
});

async function ask(localAddress: string, path: string, method = "GET") {
  const dispatcher = new Agent({ localAddress }).compose(interceptors.redirect({ maxRedirections: 2 }));
  const options = { origin: `http://${listen}`, path: `/v2/${path}`, method, headers: acceptManifests };
  const { statusCode, body } = await dispatcher.request(options);
  return { statusCode, text: await body.text() };
}

/** The one layer of an image, fetched as containerd would. */
async function pull(from: string, repository: string, tag: string, ns: string) {
  const query = `?${new URLSearchParams({ ns })}`;
  const manifest = await ask(from, `${repository}/manifests/${tag}${query}`);
  if (manifest.statusCode !== 200) return manifest.statusCode;
  return (await ask(from, `${repository}/blobs/${JSON.parse(manifest.text).layers[0].digest}${query}`)).text;
}

test.each([
  ["docker.io", "team/app:1"],
  ["ghcr.io", "ghcr.io/team/app:1"],
  ["inner.test:5000", "inner.test:5000/team/app:1"],
])("serves the image that was loaded for %s, of several with one path", async (ns, layer) => {
  expect(await pull(ofA, "clusters/a/team/app", "1", ns)).toBe(layer);
});

test("serves what an earlier release loaded, unless a later load has its whole name", async () => {
  expect(await pull(ofA, "clusters/a/team/app", "0", "docker.io")).toBe("earlier");
  expect(await pull(ofA, "clusters/a/team/app", "1", "quay.io")).toBe("earlier");
  expect(await pull(ofA, "clusters/a/team/app", "2", "docker.io")).toBe(404);
});

test.each([ofA, ofB, stranger])("serves the shared images to %s", async (from) => {
  expect(await pull(from, "shared/library/pause", "1", "docker.io")).toBe("pause:1");
});

const layer = digest("team/app:1");
test.each([
  "clusters/a/team/app/manifests/1?ns=docker.io",
  "clusters/a/team/app/manifests/0",
  `clusters/a/team/app/blobs/${layer}?ns=docker.io`,
  `clusters/b/team/app/blobs/${layer}?ns=docker.io`,
  `shared/library/pause/blobs/${layer}`,
  "loaded/a/docker.io/team/app/manifests/1",
  "shared/../clusters/a/team/app/manifests/0",
  "shared/%2e%2e/clusters/a/team/app/manifests/0",
  "clusters/b/team/app/manifests/1?ns=../a/docker.io",
  "clusters/a/team/app/tags/list",
  "_catalog",
])("has no %s for another cluster's machine, or for a stranger", async (path) => {
  for (const from of [ofB, stranger]) expect((await ask(from, path)).statusCode).toBe(404);
});

test.each([
  ["POST", "clusters/a/team/app/blobs/uploads/"],
  ["PUT", "clusters/a/team/app/manifests/1"],
  ["DELETE", `shared/library/pause/blobs/${digest("pause:1")}`],
])("takes no %s, even from the cluster's own machine", async (method, path) => {
  expect((await ask(ofA, path, method)).statusCode).toBe(405);
});
