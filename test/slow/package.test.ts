import { mkdir, mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { packageRoot } from "../../src/host/paths.js";

const scratch = await mkdtemp(join(tmpdir(), "sendan-package-"));
const clone = join(scratch, "clone");
afterAll(() => rm(scratch, { recursive: true, force: true }));

async function install(name: string, source: string) {
  const cwd = join(scratch, name);
  await mkdir(cwd);
  await execa("npm", ["install", "--prefix", cwd, "--no-audit", "--no-fund", source], { cwd });
  const sendan = (...args: string[]) =>
    execa(join(cwd, "node_modules/.bin/sendan"), args, { cwd, env: { SENDAN_HOME: join(cwd, "home") } });
  return { sendan, installed: join(cwd, "node_modules/sendan") };
}

it("installs and builds a fresh clone on npm start", async () => {
  await execa("git", ["clone", packageRoot, clone]);
  const { stdout } = await execa("npm", ["start", "--", "--help"], { cwd: clone });
  expect(stdout).toContain("Usage: sendan demo");
});

it("runs a manager outside the checkout, and is the same from npm pack as from a git URL", async () => {
  const { stdout: tarball } = await execa("npm", ["pack", "--silent"], { cwd: clone });
  const [packed, cloned] = await Promise.all([
    install("packed", join(clone, tarball)),
    install("cloned", `git+file://${clone}`),
  ]);
  await rm(clone, { recursive: true });
  await execa("diff", ["--recursive", packed.installed, cloned.installed]);
  expect(await readdir(join(packed.installed, "dist/bundles"))).toEqual([
    "csi.cjs",
    "ingress.cjs",
    "manager.mjs",
    "metrics.cjs",
    "overlay.cjs",
    "sim.mjs",
    "tunnel.cjs",
  ]);

  const { sendan, installed } = cloned;
  onTestFinished(() => sendan("down", "--purge"));
  await sendan("up");
  const plan = await sendan("apply", "-f", join(installed, "examples/cluster.yaml"), "--dry-run");
  expect(plan.stdout).toContain("shop-control-plane");
  expect((await sendan("get", "addons")).stdout).toContain("overlay");
});
