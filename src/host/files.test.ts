import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { makeOnce, withLock, writeAtomically } from "./files.js";
import { packageRoot } from "./paths.js";

let folder: string;
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "sendan-files-"));
});
afterEach(() => rm(folder, { recursive: true }));

test("replaces a file, with the mode asked for, in a folder that it makes", async () => {
  const path = join(folder, "new/key");
  await writeAtomically(path, "old");
  await writeAtomically(path, "new", { mode: 0o600 });
  expect(await readFile(path, "utf8")).toBe("new");
  expect((await stat(path)).mode & 0o777).toBe(0o600);
});

test("leaves no draft when a write fails", async () => {
  await mkdir(join(folder, "taken"));
  await expect(writeAtomically(join(folder, "taken"), "text")).rejects.toThrow("EISDIR");
  expect(await readdir(folder)).toEqual(["taken"]);
});

test("lets one holder of a lock work at a time", async () => {
  const counter = join(folder, "counter");
  await writeFile(counter, "0");
  const increment = async () => writeFile(counter, String(Number(await readFile(counter, "utf8")) + 1));
  await Promise.all(Array.from({ length: 12 }, () => withLock(join(folder, "lock"), increment)));
  expect(await readFile(counter, "utf8")).toBe("12");
});

test("frees a lock whose work threw", async () => {
  const lock = join(folder, "lock");
  await expect(withLock(lock, () => Promise.reject(new Error("broke")))).rejects.toThrow("broke");
  expect(await withLock(lock, () => "again")).toBe("again");
});

test("takes over from a process that was killed half-way through making a folder", async () => {
  const made = join(folder, "made");
  const program = `
    const { makeOnce } = await import(process.argv[1]);
    await makeOnce(process.argv[2], (draft) => new Promise(() => {
      fs.writeFileSync(draft + "/half", "");
      process.stdin.resume();
      console.log("working");
    }));`;
  const other = spawn("node", ["--input-type=module", "-e", program, join(packageRoot, "dist/host/files.js"), made]);
  await once(other.stdout, "data");
  const ours = makeOnce(made, (draft) => writeFile(join(draft, "whole"), ""));
  other.kill("SIGKILL");
  expect(await readdir(await ours)).toEqual(["whole"]);
});

test("makes a folder once, however many ask", async () => {
  let fills = 0;
  await Promise.all([1, 2, 3].map(() => makeOnce(join(folder, "made"), async () => fills++)));
  expect(fills).toBe(1);
});

test("keeps nothing of a folder that could not be filled", async () => {
  const made = join(folder, "made");
  const fill = async () => {
    expect(existsSync(`${made}.draft`)).toBe(true);
    throw new Error("broke");
  };
  await expect(makeOnce(made, fill)).rejects.toThrow("broke");
  expect([existsSync(made), existsSync(`${made}.draft`)]).toEqual([false, false]);
});
