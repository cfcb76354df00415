import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { writeAtomically } from "../../host/files.js";
import { recordsOfClouds } from "./cache-users.js";

test("a home's machines and its manager protect their parts, also by the spare of a damaged state", async () => {
  const root = await mkdtemp(join(tmpdir(), "sendan-users-"));
  onTestFinished(() => rm(root, { recursive: true }));
  const files = { "cloud/state.json": "", "cloud/state.json.spare": "a layer", "sendan-home.json": "its etcd" };
  for (const [path, text] of Object.entries(files)) await writeAtomically(join(root, path), text);
  expect(recordsOfClouds([join(root, "deleted/cloud"), join(root, "cloud")])).toEqual(Object.values(files));
});
