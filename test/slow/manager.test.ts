// What becomes of a running cluster when the manager stops, or loses its state.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaNode } from "execa";
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { packageRoot } from "../../src/host/paths.js";
import { ConfigMaps } from "../../src/kube/objects/kinds.js";
import { localMachinePids } from "../../src/manager/embedded/console.js";
import { homeAt, requireInstallation } from "../../src/manager/embedded/home.js";
import { servicePid } from "../../src/manager/embedded/index.js";
import { serviceNames } from "../../src/manager/embedded/services.js";
import { writeStored } from "../../src/manager/embedded/stored.js";
import { eventually, openCluster, run, useOwnManager } from "../support/e2e.js";
import { loseManagerState } from "../support/manager-state.js";
import { isOnFrontPage, publishPost } from "../support/wordpress.js";

let shop, post;

useOwnManager(() => run("demo"));
beforeAll(async () => {
  shop = await openCluster("shop");
  post = await publishPost(shop);
});

const servers = async () =>
  (await shop.machines()).map(({ metadata, status }) => [metadata.name, status?.serverId, status?.address]);

const frontPage = () => isOnFrontPage(shop, post);

it("loses nothing between sendan down and sendan up, not a post on a volume either", async () => {
  const note = { namespace: "default", name: "kept" };
  await shop.client.apply(ConfigMaps, { metadata: note });
  const before = await servers();
  await run("down");
  await run("up");

  await eventually("the post", frontPage);
  // The database had ended, and its file system was unmounted, before the machine went off.
  const logs = await shop.kubectl(["logs", "deployment/mariadb"]);
  expect(logs.stdout).toContain("ready for connections");
  expect(logs.stdout).not.toContain("crash recovery");
  await shop.settled();
  expect(await servers()).toEqual(before);
  expect(await shop.client.get(ConfigMaps, note)).toBeDefined();
});

it("comes back by what its systemd unit runs at a shutdown and at a boot, with no sendan up", async () => {
  const hook = (event: string) => execaNode(join(packageRoot, "dist/manager/embedded/boot.js"), [event, homeAt().root]);
  const before = await servers();
  await hook("stop");
  expect([...localMachinePids(), ...serviceNames.flatMap((name) => servicePid(name) ?? [])]).toEqual([]);
  await hook("start");

  await eventually("the post", frontPage);
  await eventually("the controllers", async () => (await run("doctor")).includes("ready at"));
  await shop.settled();
  expect(await servers()).toEqual(before);
});

it("restarts every service and no machine when the code has changed, and nothing when it has not", async () => {
  const pids = () => serviceNames.map((name) => servicePid(name));
  const [services, machines] = [pids(), localMachinePids()];
  await run("up");
  expect(pids()).toEqual(services);

  const { home, settings } = requireInstallation();
  await writeStored(home.settings, { ...settings, programs: { ...settings.programs, code: "of an earlier build" } });
  await run("up");
  expect(pids().filter((pid) => !pid || services.includes(pid))).toEqual([]);
  expect([machines.length, localMachinePids()]).toEqual([4, machines]);
});

it("adopts the running machines after it is restored, also one that is newer than its backup", async () => {
  const folder = await mkdtemp(join(tmpdir(), "sendan-backup-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = [join(folder, "manager.backup"), "--passphrase-file", join(folder, "passphrase")];
  await writeFile(file[2], "a long passphrase");
  await shop.change({ workers: [{ name: "main" }, { name: "spare", flavor: "small" }] });
  await shop.settled();
  await run("manager", "backup", ...file);

  await run("machine", "kill", "shop-spare-1");
  await shop.settled(["shop-spare-1"]);
  const before = await servers();
  await loseManagerState();
  expect(await frontPage()).toBe(true);

  await run("manager", "restore", ...file);
  await eventually("the newer machine to be adopted", async () => (await shop.names()).includes("shop-spare-2"));
  await shop.change({ workers: [{ name: "main" }] });
  await run("resume", "--all");
  await shop.settled(["shop-spare-1", "shop-spare-2"]);
  expect(await servers()).toEqual(before.filter(([name]) => name !== "shop-spare-2"));
  expect(await shop.events()).toContain("shop-spare-2 Cordon");
  expect(await frontPage()).toBe(true);
});
