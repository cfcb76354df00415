import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { useReleaseSite } from "../../../../test/support/release-site.js";
import { checkFlags } from "./flags.js";

const site = useReleaseSite();

/** A release whose programs know every flag but one. The slow suite `minors` asks real ones. */
async function release(version: string, dropped = "none") {
  const bin = join(site.folder, "bin");
  const program = `#!${process.execPath}
    if (!process.argv.some((word) => word.startsWith("--${dropped}="))) console.log("Kubernetes v${version}");
    else console.error("Usage: ...\\nError: unknown flag: --${dropped}"), process.exit(1);`;
  await mkdir(bin);
  for (const name of ["kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubelet", "kube-proxy"]) {
    await writeFile(join(bin, name), program, { mode: 0o755 });
  }
  return bin;
}

test.each([
  ["kube-apiserver", "oidc-ca-file"],
  ["kubelet", "node-labels"],
  ["kube-proxy", "oom-score-adj"],
])("refuses a release whose %s has dropped --%s", async (program, flag) => {
  await expect(checkFlags("1.41.0", await release("1.41.0", flag))).rejects.toThrow(
    `its ${program} does not start as this Sendan would start it:\nError: unknown flag: --${flag}\n`,
  );
});

test("takes a release that knows no feature gate, but not under another's number", async () => {
  const bin = await release("1.41.0", "feature-gates");
  await expect(checkFlags("1.41.0", bin)).resolves.toBeUndefined();
  await expect(checkFlags("1.41.1", bin)).rejects.toThrow('says that it is "Kubernetes v1.41.0"');
});
