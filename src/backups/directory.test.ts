import { mkdtemp, readdir, rm, stat, utimes, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { afterAll, expect, test } from "vitest";
import { failingAfter, storeContract, streamOf } from "../../test/support/store-contract.js";
import { openStore } from "./index.js";

const directory = await mkdtemp(join(tmpdir(), "sendan-store-"));
const store = openStore({ directory });
afterAll(() => rm(directory, { recursive: true }));

storeContract(store);

test("a directory is private, and keeps no draft of a writer that failed or was killed", async () => {
  await store.put("private/file", streamOf("x"));
  await writeFile(join(directory, "private/.file~draft~killed"), "half");
  expect((await store.list("private/")).map(({ key }) => key)).toEqual(["private/file"]);
  await expect(store.put("private/file", Readable.from(failingAfter(5)))).rejects.toThrow("etcd hung up");
  expect(await readdir(join(directory, "private"))).toEqual(["file"]);
  expect((await stat(join(directory, "private"))).mode & 0o777).toBe(0o700);
  expect((await stat(join(directory, "private/file"))).mode & 0o777).toBe(0o600);
});

test("a folder goes with its last file, and with the drafts that were abandoned in it", async () => {
  await store.put("emptied/deep/file", streamOf("x"));
  const draft = join(directory, "emptied/deep/.other~draft~killed");
  await writeFile(draft, "half");
  await store.remove("emptied/deep/file");
  expect(await store.folders("emptied/")).toEqual(["deep"]);
  await utimes(draft, 0, 0);
  await store.remove("emptied/deep/file");
  expect(await readdir(directory)).not.toContain("emptied");
});

test("a folder takes files while others empty it", async () => {
  const churn = async (key: string) => {
    for (let round = 0; round < 20; round++) await store.put(key, streamOf("x")).then(() => store.remove(key));
  };
  await Promise.all(["a", "b", "c"].map((name) => churn(`busy/deep/${name}`)));
  expect(await readdir(directory)).not.toContain("busy");
});
