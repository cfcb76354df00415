import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { InputError } from "../errors.js";
import { writeAtomically } from "../host/files.js";
import { imagesFolder } from "./cache.js";
import { buildMachineImage, listMachineImages } from "./catalog.js";
import { newestPackagesDate } from "./debian.js";
import { layerOfFiles } from "./oci.js";

let cache: string;
beforeEach(async () => {
  cache = await mkdtemp(join(tmpdir(), "sendan-catalog-"));
  vi.stubEnv("SENDAN_CACHE", cache);
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await rm(cache, { recursive: true });
});

function enter(name, version, formatVersion = 1) {
  const image = { formatVersion, name, version, packagesDate: "", layers: [], varSeed: "", containerImages: {} };
  return writeAtomically(imagesFolder("catalog", `${name}.json`), JSON.stringify(image));
}

test("lists images by version, the default name first", async () => {
  expect(await listMachineImages()).toEqual([]);
  await enter("a-patch", "1.33.4");
  for (const version of ["1.33.10", "1.33.4"]) await enter(`kubernetes-${version}`, version);
  const names = (await listMachineImages()).map(({ name }) => name);
  expect(names).toEqual(["kubernetes-1.33.4", "a-patch", "kubernetes-1.33.10"]);
  expect(await readdir(cache)).toHaveLength(1);
});

test("names an entry that a later release wrote", async () => {
  await enter("later", "1.33.4", 2);
  await expect(listMachineImages()).rejects.toThrow(/later\.json is not in a format that this release knows/);
});

test.each([
  [{ version: "1.20.0" }, "the guardrails need 1.32 or later"],
  [{ version: "1.33" }, "Write all three numbers"],
  [{ version: "1.33.4", name: "../x" }, "cannot name an image"],
  [{ version: "1.33.4", name: "kubernetes-1.34.3" }, "another version's name"],
])("refuses %j, and makes nothing", async (request, cause) => {
  const building = buildMachineImage(request);
  await expect(building).rejects.toThrow(InputError);
  await expect(building).rejects.toThrow(cause);
  expect(await readdir(cache)).toEqual([]);
});

test("never turns a name into an image of another version", async () => {
  await enter("patched", "1.33.4");
  await expect(buildMachineImage({ version: "1.34.3", name: "patched" })).rejects.toThrow("it is an image of 1.33.4");
});

test("keeps the packages' date until a refresh, which all builds of one command share", async () => {
  const packagesDate = "2020-01-01T00:00:00.000Z";
  await writeAtomically(imagesFolder("debian.json"), JSON.stringify({ formatVersion: 1, packagesDate }));
  expect(await newestPackagesDate()).toBe(packagesDate);
  const refreshed = await newestPackagesDate(true);
  expect(refreshed > packagesDate).toBe(true);
  expect([await newestPackagesDate(true), await newestPackagesDate()]).toEqual([refreshed, refreshed]);
});

test("gives equal files one digest, whatever their order and the umask", async () => {
  const first = await layerOfFiles("first", { "/etc/a": "a", "/b": "b" });
  const umask = process.umask(0o077);
  const second = await layerOfFiles("second", { "/b": "b", "/etc/a": "a" }).finally(() => process.umask(umask));
  expect(second.digest).toBe(first.digest);
  expect((await layerOfFiles("first", { "/etc/a": "changed", "/b": "b" })).digest).not.toBe(first.digest);
});
