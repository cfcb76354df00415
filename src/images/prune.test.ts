import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { writeAtomically } from "../host/files.js";
import { imagesFolder, step } from "./cache.js";
import { pruneImages } from "./prune.js";

let cache: string;
beforeEach(() => {
  cache = mkdtempSync(join(tmpdir(), "sendan-prune-"));
  vi.stubEnv("SENDAN_CACHE", cache);
});
afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(cache, { recursive: true });
});

const use = (name: string, inputs: string) =>
  step(name, inputs, (draft) => writeAtomically(join(draft, "file"), inputs));

async function usedDaysAgo(days: number, name: string, inputs: string) {
  const folder = await use(name, inputs);
  const then = new Date(Date.now() - days * 86_400_000);
  utimesSync(`${folder}.lock`, then, then);
  return folder;
}

test("removes a replaced edition and what has long been unused, with their locks", async () => {
  const gone = [await usedDaysAgo(2, "debian/machine", "old"), await usedDaysAgo(31, "lab", "")];
  const kept = [
    await usedDaysAgo(0.5, "debian/machine", "of another checkout"),
    await usedDaysAgo(0, "debian/machine", "new"),
    await usedDaysAgo(20, "debian/wordpress", "the only one"),
  ];
  expect((await pruneImages(() => [])).sort()).toEqual(gone);
  const left = readdirSync(imagesFolder("debian")).map((name) => imagesFolder("debian", name));
  expect(left.sort()).toEqual(kept.flatMap((folder) => [folder, `${folder}.lock`]).sort());
});

test("keeps what the catalog or a machine names, however old, and though the record is cut short", async () => {
  const [offered, booted, unused] = await Promise.all(["a", "b", "c"].map((key) => usedDaysAgo(400, "layers/x", key)));
  await use("layers/x", "new");
  await writeAtomically(imagesFolder("catalog", "march.json"), JSON.stringify({ layers: [offered] }));
  expect(await pruneImages(() => [`{"layers": ["/by/a/link/${basename(booted)}", `])).toEqual([unused]);
  expect([offered, booted, unused].map(existsSync)).toEqual([true, true, false]);
});

test("a build that finds a part in the cache counts as its use", async () => {
  await usedDaysAgo(40, "layers/x", "one");
  await use("layers/x", "other");
  await use("layers/x", "one");
  expect(await pruneImages(() => [])).toEqual([]);
});

test("a cache that has lain idle loses nothing", async () => {
  for (const key of ["1.33", "1.34"]) await usedDaysAgo(400, "containers/kube-proxy", key);
  expect(await pruneImages(() => [])).toEqual([]);
});

test("removes nothing while a build is under way, and afterwards also the draft of one that was killed", async () => {
  const old = await usedDaysAgo(40, "layers/x", "old");
  await step("layers/x", "new", async (draft) => {
    expect(await pruneImages(() => [])).toEqual([]);
    expect(existsSync(draft)).toBe(true);
  });
  const killed = imagesFolder("layers/y-0123456789abcdef.draft");
  mkdirSync(killed);
  writeFileSync(join(killed, "half"), "");
  expect(await pruneImages(() => [])).toEqual([old]);
  expect(existsSync(killed)).toBe(false);
});
