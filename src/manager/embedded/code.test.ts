import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { writeAtomically } from "../../host/files.js";
import { codeDigest } from "./code.js";

test.each([
  ["dist/controllers/cluster/index.js", "other", true],
  ["dist/controllers/new.js", "", true],
  ["package-lock.json", "{}", true],
  ["dist/controllers/cluster/index.js", "same", false],
  ["dist/cli/main.js", "other", false],
])("after %s is written with %j, the services' code has changed: %s", async (file, text, isChanged) => {
  const root = await mkdtemp(join(tmpdir(), "sendan-code-"));
  onTestFinished(() => rm(root, { recursive: true }));
  await writeAtomically(join(root, "dist/controllers/cluster/index.js"), "same");
  const before = codeDigest(root);
  await writeAtomically(join(root, file), text);
  expect(codeDigest(root) !== before).toBe(isChanged);
});
