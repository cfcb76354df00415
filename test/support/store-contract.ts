// What every store of backups must do.
import { createHash, randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { NoSuchFile } from "../../src/backups/store.js";

export const streamOf = (content) => Readable.from([Buffer.from(content)]);
export const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");
export const mebibyte = 2 ** 20;

export async function* failingAfter(bytes) {
  yield randomBytes(bytes);
  throw new Error("etcd hung up");
}

export function storeContract(store) {
  test.each([0, 5, 16 * mebibyte, 17 * mebibyte])("gives back a file of %i bytes", async (size) => {
    const data = randomBytes(size);
    expect(await store.put(`sizes/${size}`, streamOf(data))).toBe(size);
    expect(digest(await buffer(await store.get(`sizes/${size}`)))).toBe(digest(data));
  });

  test.each([
    [{ start: 2, end: 4 }, "234"],
    [{ start: 7 }, "789"],
    [{ start: 8, end: 20 }, "89"],
    [{ start: 15, end: 20 }, ""],
  ])("gives back the range %j", async (range, wanted) => {
    await store.put("ranges/digits", streamOf("0123456789"));
    expect(await text(await store.get("ranges/digits", range))).toBe(wanted);
  });

  test("takes a key as text", async () => {
    const key = "odd/a b+c?d#e%20f&g=h:船";
    await store.put(key, streamOf("odd"));
    expect(await text(await store.get(key))).toBe("odd");
    await expect(store.get("odd/a b+c")).rejects.toThrow("cannot read");
  });

  test.each([5, 9 * mebibyte])("keeps the old file when the new one fails after %i bytes", async (bytes) => {
    await store.put("kept/file", streamOf("old"));
    await expect(store.put("kept/file", Readable.from(failingAfter(bytes)))).rejects.toThrow("etcd hung up");
    expect(await text(await store.get("kept/file"))).toBe("old");
  });

  test("removes a file, and one that is already gone", async () => {
    await store.put("gone/file", streamOf("x"));
    await store.remove("gone/file");
    await store.remove("gone/file");
    await store.remove("never/there");
    await expect(store.get("gone/file")).rejects.toThrow(/cannot read .*gone\/file/);
  });

  test("tells a file that is not there from a failure", async () => {
    await expect(store.get("never/there")).rejects.toBeInstanceOf(NoSuchFile);
  });

  test("lists the files below a folder, in order, with their sizes and times", async () => {
    const keys = ["listed/007", "listed/a b+c&<d>%20船", "listed/deep/er/file", "listed/z "];
    for (const key of [...keys.toReversed(), "listed-beside/file"]) await store.put(key, streamOf("four"));
    const files = await store.list("listed/");
    expect(files.map(({ key, bytes }) => [key, bytes])).toEqual(keys.map((key) => [key, 4]));
    for (const { modifiedAt } of files) expect(modifiedAt).toBeGreaterThan(Date.now() - 3_600_000);
    expect((await store.list("listed/deep/")).map(({ key }) => key)).toEqual(["listed/deep/er/file"]);
    expect((await store.list("")).map(({ key }) => key)).toEqual(expect.arrayContaining(keys));
    expect(await store.folders("listed/")).toEqual(["deep"]);
    expect(await store.folders("")).toEqual(expect.arrayContaining(["listed", "listed-beside"]));
    expect([await store.list("never/"), await store.folders("never/")]).toEqual([[], []]);
    await expect(store.list("../")).rejects.toThrow("cannot name a backup");
  });

  test.each(["../outside", "/etc/passwd", "a/../../b", ""])("refuses the key %j", async (key) => {
    const data = streamOf("x");
    await expect(store.put(key, data)).rejects.toThrow("cannot name a backup");
    expect(data.destroyed).toBe(true);
  });
}
