import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { writeAtomically } from "../host/files.js";
import { typedKubectl } from "./kubectl.js";

test("suggests only a kubectl that the person can run", async () => {
  const folder = await mkdtemp(join(tmpdir(), "sendan-kubectl-"));
  onTestFinished(() => rm(folder, { recursive: true }).finally(vi.unstubAllEnvs));
  vi.stubEnv("PATH", folder).stubEnv("SENDAN_CACHE", join(folder, "my cache"));
  expect(typedKubectl("1.33.4")).toBeUndefined();

  const fetched = join(folder, "my cache/programs/kubernetes-1.33.4/bin/kubectl");
  await writeAtomically(fetched, "", { mode: 0o755 });
  expect(typedKubectl("1.33.4")).toBe(`'${fetched}'`);

  await writeAtomically(join(folder, "kubectl"), "", { mode: 0o755 });
  expect(typedKubectl("1.33.4")).toBe("kubectl");
});
