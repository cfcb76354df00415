import { randomBytes } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { digest, dockerSave, ociLayout, tarOf } from "../../test/support/image-archives.js";
import { buildTestImage, testImage } from "../../test/support/images.js";
import { installPackages } from "../host/packages.js";
import { waitFor } from "../time.js";
import { buildMachineImage } from "./catalog.js";
import { mediaTypes } from "./oci.js";
import { pushArchive, pushContainerImages } from "./registry.js";
import { managerVersion } from "./versions.js";

const headers = { authorization: "Bearer anything" };
let [folder, url, log] = ["", "", ""];
let registry: ReturnType<typeof execa>;

beforeAll(async () => {
  await installPackages(["docker-registry"]);
  folder = await mkdtemp(join(tmpdir(), "sendan-registry-"));
  const settings = {
    version: 0.1,
    storage: { filesystem: { rootdirectory: folder } },
    http: { addr: "127.0.0.1:0" },
    // This access controller lets in any request that has credentials.
    auth: { silly: { realm: "test", service: "test" } },
  };
  await writeFile(join(folder, "config.yml"), JSON.stringify(settings));
  registry = execa("docker-registry", ["serve", join(folder, "config.yml")], { reject: false, all: true });
  registry.all.on("data", (text) => {
    log += text;
  });
  url = `http://${await waitFor("the registry", () => /listening on ([\d.:]+)/.exec(log)?.[1])}`;
});

afterAll(async () => {
  registry.kill();
  await registry;
  await rm(folder, { recursive: true });
});

async function load(bytes, prefix, target = {}) {
  await writeFile(join(folder, "image.tar"), bytes);
  return pushArchive(join(folder, "image.tar"), { url, prefix, headers, ...target });
}

const get = (path) =>
  fetch(`${url}/v2/${path}`, { headers: { ...headers, accept: `${mediaTypes.manifest}, ${mediaTypes.index}` } });
const digestAt = async (path) => digest(Buffer.from(await (await get(path)).arrayBuffer()));

test("serves every tag of a gzipped docker save where containerd asks a mirror for it", async () => {
  const layer = randomBytes(5_000_000);
  const tags = ["wordpress:6", "wordpress:latest", "registry.test:5000/team/blog:1"];
  expect(await load(gzipSync(tarOf(dockerSave(tags, layer))), "clusters/a")).toEqual(tags);
  for (const path of ["library/wordpress:6", "library/wordpress:latest", "team/blog:1"]) {
    const [repository, tag] = `clusters/a/${path}`.split(":");
    const manifest = await (await get(`${repository}/manifests/${tag}`)).json();
    expect(await digestAt(`${repository}/blobs/${manifest.layers[0].digest}`)).toBe(digest(layer));
  }
  expect((await get("clusters/b/library/wordpress/manifests/6")).status).toBe(404);
});

test("sends a layer once, whatever the number of loads and repositories", async () => {
  const layer = randomBytes(1000);
  await load(tarOf(dockerSave(["one:1", "two:1"], layer)), "once");
  await load(tarOf(dockerSave(["one:2", "three:2"], layer)), "once");
  await load(tarOf(dockerSave(["four:1"], layer)), "once");
  expect(await digestAt(`once/library/four/blobs/${digest(layer)}`)).toBe(digest(layer));
  await waitFor("the access log", () => log.includes('"PUT /v2/once/library/four/manifests/1'));
  expect(log.match(new RegExp(`"PUT /v2/once/\\S+${digest(layer).slice(7)}`, "g"))).toHaveLength(1);
});

test("keeps an OCI image's digest", async () => {
  const files = ociLayout({ "io.containerd.image.name": "app:1" });
  await load(tarOf(files), "oci");
  expect(await digestAt("oci/library/app/manifests/1")).toBe(JSON.parse(files["index.json"]).manifests[0].digest);
});

test("serves the platforms that were saved of an image for several", async () => {
  await load(tarOf(ociLayout({ "io.containerd.image.name": "app:1" }, { platforms: ["arm64", "amd64"] })), "multi");
  const { manifests } = await (await get("multi/library/app/manifests/1")).json();
  expect(manifests.map(({ platform }) => platform.architecture)).toEqual(["amd64"]);
  expect(await digestAt(`multi/library/app/manifests/${manifests[0].digest}`)).toBe(manifests[0].digest);
});

test("pushes nothing of an archive with one bad name", async () => {
  await expect(load(tarOf(dockerSave(["good:1", "../shared/bad:1"])), "bad")).rejects.toThrow(/image\.tar: .*name/);
  expect((await get("bad/library/good/manifests/1")).status).toBe(404);
});

test("names a file that is not there", async () => {
  await expect(pushArchive(join(folder, "gone.tar"), { url, prefix: "x" })).rejects.toThrow(
    /gone\.tar: .*no such file/,
  );
});

test("says that the registry refused", async () => {
  await expect(load(tarOf(dockerSave(["app:1"])), "x", { headers: {} })).rejects.toThrow(/registry at .* answered 401/);
});

test("loads an archive that Sendan built", async () => {
  expect(await pushArchive(await buildTestImage(), { url, prefix: "shared", headers })).toEqual([testImage]);
  expect((await get("shared/test/node/manifests/latest")).status).toBe(200);
});

test("serves the add-ons' images under the digests that machines know", async () => {
  const image = await buildMachineImage({ version: managerVersion });
  await pushContainerImages(image, { url, prefix: "shared", headers });
  expect(image.containerImages).toHaveProperty("pause");
  for (const [name, reference] of Object.entries(image.containerImages)) {
    const pinned = reference.split("@")[1];
    expect(await digestAt(`shared/sendan/${name}/manifests/${pinned}`)).toBe(pinned);
  }
});
