import { randomBytes } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { digest, dockerSave, ociLayout, tarOf } from "../../test/support/image-archives.js";
import { InputError } from "../errors.js";
import { readContents } from "./archive.js";
import { imagesIn, mirrorName } from "./archived-images.js";

const folder = await mkdtemp(join(tmpdir(), "sendan-archives-"));
afterAll(() => rm(folder, { recursive: true }));

async function read(bytes) {
  await writeFile(join(folder, "image"), bytes);
  return imagesIn(await readContents(join(folder, "image")));
}

const named = (name) => ({ "org.opencontainers.image.ref.name": name });
const saved = dockerSave(["app:1"]);
const layer = tarOf({ hello: "world" });
const layerPath = `blobs/sha256/${digest(layer).slice(7)}`;
const dotted = Object.fromEntries(Object.entries(saved).map(([path, file]) => [`./${path}`, file]));

test.each([
  ["docker save", tarOf(saved)],
  ["a gzipped archive", gzipSync(tarOf(saved))],
  ["an archive packed again by hand", tarOf(dotted)],
  ["an OCI layout", tarOf(ociLayout(named("app:1")))],
  ["containerd's names", tarOf(ociLayout({ ...named("1"), "io.containerd.image.name": "app:1" }))],
  ["both formats, with names in only one", tarOf({ ...ociLayout(named("1")), ...saved })],
])("finds the image in %s", async (_, bytes) => {
  const [image, ...others] = await read(bytes);
  expect([image.reference, image.blobs[1].digest, others]).toEqual(["app:1", digest(layer), []]);
});

test("marks a compressed layer as such", async () => {
  const [{ top }] = await read(tarOf(dockerSave(["app:1"], gzipSync(layer))));
  expect(JSON.parse(top.bytes).layers[0].mediaType).toBe("application/vnd.oci.image.layer.v1.tar+gzip");
});

test.each([
  ["text", "FROM debian\n".repeat(100), "not a whole tar file"],
  ["an empty file", "", "not a whole tar file"],
  ["a container's exported files", tarOf({ "etc/passwd": "root" }), "lists no image"],
  ["another kind of manifest.json", tarOf({ "manifest.json": '{"name":"app"}' }), "does not describe an image"],
  ["an image saved by its ID", tarOf(dockerSave(null)), "has no tag"],
  ["a tag without a name", tarOf(ociLayout(named("latest"))), "has no tag"],
  ["a path above the archive", tarOf({ "a/../../x": "x", ...saved }), "leads outside"],
  ["an absolute path", tarOf({ "/x": "x", ...saved }), "leads outside"],
  ["a link out of the archive", tarOf({ ...saved, "2/layer.tar": { linkpath: "../../x" } }), "leads outside"],
  ["a missing layer", tarOf({ ...saved, "2/layer.tar": { linkpath: "gone" } }), 'lacks "2/layer.tar"'],
  ["an altered layer", tarOf({ ...ociLayout(named("app:1")), [layerPath]: "other" }), "is damaged"],
  ["too many files", tarOf(Object.fromEntries(Array.from({ length: 20_001 }, (_, n) => [n, ""]))), "more than 20000"],
])("refuses %s", async (_, bytes, cause) => {
  const reading = read(bytes);
  await expect(reading).rejects.toThrow(InputError);
  await expect(reading).rejects.toThrow(cause);
});

test.each([
  ["plain", (bytes) => bytes],
  ["gzipped", gzipSync],
])("refuses a %s archive wherever it was cut short", async (_, compress) => {
  const whole = compress(tarOf(dockerSave(["app:1"], randomBytes(700_000))));
  const refused = (length) =>
    expect(read(whole.subarray(0, length)))
      .rejects.toThrow(InputError)
      .then(() => true);
  await fc.assert(fc.asyncProperty(fc.nat(700_000), refused), { seed: 1, numRuns: 40 });
});

test.each([
  ["wordpress:6", "docker.io", "library/wordpress", "6"],
  ["wordpress", "docker.io", "library/wordpress", "latest"],
  ["index.docker.io/wordpress", "docker.io", "library/wordpress", "latest"],
  ["team/shop-web:v1.2_b", "docker.io", "team/shop-web", "v1.2_b"],
  ["Registry.test/library/wordpress:6", "registry.test", "library/wordpress", "6"],
  ["registry.test:5000/app", "registry.test:5000", "app", "latest"],
  ["localhost/app:1", "localhost", "app", "1"],
  [`registry.test/a/b@${digest("")}`, "registry.test", "a/b", undefined],
  [`app:1@${digest("")}`, "docker.io", "library/app", "1"],
])("asks a mirror for %s at %s as %s", (reference, registry, repository, tag) => {
  expect(mirrorName(reference)).toEqual({ registry, repository, tag });
});

test.each([
  "",
  "App:1",
  "../other/app:1",
  "a/../../shared/app",
  "app:1?x=y",
  "app:",
  "a.test__5000/app",
  "a".repeat(600),
])("refuses the name %j", (reference) => expect(() => mirrorName(reference)).toThrow("is not an image's name"));
