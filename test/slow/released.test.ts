// What the released commit made, under this one. It needs the repository's history.
import { mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa, execaNode } from "execa";
import { expect, test } from "vitest";
import { needsSealing } from "../../src/bootstrap/sealed-secrets.js";
import { packageRoot } from "../../src/host/paths.js";
import { ConfigMaps, Secrets } from "../../src/kube/objects/kinds.js";
import { type Application, deployApplication, visit } from "../support/application.js";
import { manifestOf } from "../support/cli.js";
import {
  eventually,
  onMachine,
  openCluster,
  run,
  type TestCluster,
  useOwnManager,
  withTestImage,
} from "../support/e2e.js";
import { expectNoFailureDuring } from "../support/traffic.js";

const releasedCommit = "50ab1ca";
const backup = { apiVersion: "sendan.dev/v1", kind: "Backup", metadata: { name: "monday" }, spec: { cluster: "shop" } };
let shop: TestCluster;
let application: Application;

useOwnManager(async () => {
  const folder = await mkdtemp(join(tmpdir(), "released-"));
  const released = (args: string[], input?: string) => execaNode(join(folder, "bin/sendan.js"), args, { input });
  try {
    await execa("git", ["archive", releasedCommit], { cwd: packageRoot }).pipe("tar", ["-x", "-C", folder]);
    await symlink(join(packageRoot, "node_modules"), join(folder, "node_modules"));
    await execaNode(join(folder, "scripts/build.js"));
    await released(["up"]);
    await released(["apply", "-f", "-", "--wait"], manifestOf("shop", { ingress: { replicas: 2 } }));
    await released(["apply", "-f", "-", "--wait"], JSON.stringify(backup));
    await released(["down"]);
    await run("up");
  } finally {
    await rm(folder, { recursive: true });
  }
});

async function untilSealed() {
  await eventually("the add-ons' Secrets to be sealed", async () => {
    const secrets = await shop.client.list(Secrets, { labels: "sendan.dev/addon" });
    return secrets.length > 0 && !secrets.some(needsSealing);
  });
}

test("a released cluster keeps its machines, and says that it is behind", async () => {
  shop = await withTestImage(await openCluster("shop"));
  await shop.settled();
  application = await deployApplication(shop, 1);
  const made = ["control-plane-1", "etcd-1", "ingress-1", "ingress-2", "main-1"];
  expect(await shop.names()).toEqual(made.map((name) => `shop-${name}`));
  expect(await run("describe", "shop")).toContain("Behind");
});

test("the add-ons that need no new machines roll to the new editions with no failed request", async () => {
  expect(await run("get", "addons")).toContain("--addon overlay");
  await expectNoFailureDuring({ application }, async () => {
    for (const addon of ["overlay", "coredns"])
      await run("fleet", "upgrade", "--addon", addon, "--soak", "1s", "--wait");
  });
  expect(await run("describe", "shop")).toMatch(/ingress +its present edition waits for revision 2/);
});

test("an upgrade brings its machines to the newest revision, and the other add-ons with them", async () => {
  const kubeletSettings = (machine: string) => onMachine(machine, "cat", "/etc/kubernetes/kubelet.json");
  expect(await kubeletSettings("shop-main-1")).not.toContain("podPidsLimit");
  await run("upgrade", "shop", "--wait");
  expect(await kubeletSettings("shop-main-2")).toContain("podPidsLimit");
  expect(await run("describe", "shop")).not.toContain("Behind");
  await eventually("the application to be served", () => visit(application));
  expect(await run("describe", "shop")).not.toContain("waits for revision");
  expect(await run("get", "addons")).not.toMatch(/--addon (ingress|metrics|csi)/);
  await untilSealed();
});

test("the backup that it took restores", async () => {
  const later = { namespace: "default", name: "later" };
  await shop.client.create(ConfigMaps, { metadata: later });
  await run("restore", "shop", "--backup", "monday", "--yes", "--wait");
  expect(await shop.client.get(ConfigMaps, later)).toBeUndefined();
  await untilSealed();
});
