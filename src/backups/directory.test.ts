import { mkdtemp, readdir, rm, stat, writeFile } from "node:fs/promises";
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
