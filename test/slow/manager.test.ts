// What becomes of a running cluster when the manager stops, or loses its state.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { ConfigMaps } from "../../src/kube/objects/kinds.js";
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
