// Clusters that are deleted by mistake while PostgreSQL takes writes, and brought back.
import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DeletedClusters } from "../../src/api/deleted-cluster.js";
import { listDeleted } from "../../src/client/deleted.js";
import { homeFolder } from "../../src/host/paths.js";
import {
  createCluster,
  eventually,
  kubectlFor,
  manager,
  openCluster,
  run,
  type TestCluster,
  useOwnManager,
} from "../support/e2e.js";
import { createHost, createHosted, hasNote, podsOn, writeNote } from "../support/hosting.js";
import { postgresIn, withPostgresImage } from "../support/postgres.js";
import { makeTenant } from "../support/tenants.js";

let shop: TestCluster;

useOwnManager();

/** Every file and folder in the store. */
async function stored() {
  const folder = join(homeFolder(), "backups");
  return (await readdir(folder, { recursive: true })).map((name) => join(folder, name));
}

/** Starts PostgreSQL, and returns the rows that it had acknowledged by the end of `meanwhile`. */
async function writingDuring(cluster, meanwhile: () => Promise<unknown>) {
  const postgres = postgresIn(await withPostgresImage(cluster));
  await postgres.start();
  const writer = postgres.startWriter();
  await writer.untilMore();
  await writeNote(cluster, "after-the-first-backup");
  await meanwhile().finally(writer.stop);
  return writer.acknowledged();
}

async function expectBack({ name, namespace, endpoints }, rows: string[]) {
  const cluster = await withPostgresImage(await openCluster(name, namespace));
  expect(await hasNote(cluster, "after-the-first-backup")).toBe(true);
  expect(await postgresIn(cluster).missing(rows)).toEqual([]);
  expect(cluster.endpoints.api.hostname).toBe(endpoints.api.hostname);
  const { ingress } = cluster.endpoints;
  expect(await cluster.inCloud()).toContainEqual(
    expect.objectContaining({ name: endpoints.ingress.hostname, address: ingress.address }),
  );
}

test("a cluster whose Tenant is deleted comes back with every acknowledged row", async () => {
  await makeTenant(manager, "web", {});
  shop = await createCluster("shop", {}, "web");
  const { kubectl } = await kubectlFor("--manager");
  const rows = await writingDuring(shop, () => kubectl(["delete", "tenant", "web", "--timeout=5m"]));
  expect(await shop.inCloud()).toEqual([]);
  expect(await run("get", "deleted", "-A")).toMatch(/web +shop .* 1 volume \(256Mi\)/);

  await run("undelete", "shop", "-n", "web", "--wait");
  await expectBack(shop, rows);
});

test("it is kept when its namespace is deleted, and a check finds damage to its volumes in the store", async () => {
  const { kubectl } = await kubectlFor("--manager");
  await kubectl(["delete", "namespace", "web", "--timeout=5m"]);
  const { metadata, spec } = await eventually("its volumes to be saved, and its first check", async () => {
    const [deleted] = await listDeleted(manager);
    return deleted.spec.backups[0].status.volumes?.finishedAt && deleted.status.checkedAt && deleted;
  });
  async function checkNow(round: string) {
    const checkedAt = "2020-01-01T00:00:00Z";
    await manager.patch(DeletedClusters, metadata, { status: { checkedAt } }, { subresource: "status" });
    await manager.patch(DeletedClusters, metadata, { metadata: { annotations: { round } } });
    await eventually(
      "the check",
      async () => (await manager.get(DeletedClusters, metadata)).status.checkedAt > checkedAt,
    );
    return run("get", "deleted", "-A");
  }
  expect(await checkNow("sound")).not.toContain("damaged");
  for (const file of await stored())
    if (/\/volumes\/.*\/data\/.*[0-9a-f]{64}$/.test(file)) await writeFile(file, "rot");
  expect(await checkNow("rotten")).toContain(`damaged in the store: the volumes in ${spec.backups[0].metadata.name}`);
});

test("a purge leaves nothing of it, in the store or on the storage host", async () => {
  const [{ spec }] = await listDeleted(manager);
  const own = async () => (await stored()).filter((file) => file.includes(spec.id) || file.includes("/web"));
  const kinds = ["/changes/", "/volumes/", "/records/", ".backup"].map((kind) => expect.stringContaining(kind));
  expect(await own()).toEqual(expect.arrayContaining(kinds));
  await run("delete", "shop", "-n", "web", "--purge", "--yes", "--wait");
  expect([await run("get", "deleted", "-A"), await run("storage", "kept"), await own()]).toEqual(["", "", []]);
});

test("a hosted cluster that is deleted in its sleep comes back asleep, and wakes with every row", async () => {
  const host = await createHost("hotel", 1, ["1.33.4"]);
  const green = await createHosted("green");
  const rows = await writingDuring(green, () => run("hibernate", "green", "--wait"));
  expect(await podsOn(host, green)).toEqual([]);
  const { kubectl } = await kubectlFor("--manager");
  await kubectl(["delete", "cluster", "green", "--cascade=foreground", "--timeout=8m"]);
  expect(await run("get", "deleted")).not.toContain("not backed up");

  expect(await run("undelete", "green", "--wait")).toContain("green is asleep");
  await run("wake", "green", "--wait");
  await expectBack(green, rows);
});
