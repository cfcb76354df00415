import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { installPackages } from "../../host/packages.js";
import { homeAt, installationAt } from "./home.js";
import { unitName, unitText } from "./unit.js";

const installation = installationAt(homeAt('/srv/a "home", 100% $mine'), {
  programs: { node: process.execPath, sendan: "/opt/sendan", cache: "/var/cache/sendan" },
  proxy: { HTTPS_PROXY: "http://me:secret@proxy.test" },
});

test("systemd reads the unit as it is meant, whatever the home's path holds", async () => {
  await installPackages(["systemd"]);
  const folder = await mkdtemp(join(tmpdir(), "sendan-unit-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, unitName(installation.home));
  await writeFile(file, unitText(installation));

  const verify = (env) => execa("systemd-analyze", ["verify", "--man=no", file], { env, all: true });
  expect((await verify({})).all).not.toContain(unitName(installation.home));
  // At this level it prints the unit as it has parsed it.
  const { stdout } = await verify({ SYSTEMD_LOG_LEVEL: "debug" });
  expect(stdout).toContain(`Environment: SENDAN_HOME=${installation.home.root}\n`);
  expect(stdout).toContain(`RequiresMountsFor: ${installation.home.root} `);
  expect(stdout).toMatch(/ExecStop:\s+Command Line: .*boot\.js stop .*100% /);
});

test("the unit, which anyone can read, does not hold the proxy's password", () => {
  expect(unitText(installation)).not.toContain("secret@");
});
