// Clusters that are deleted by mistake while PostgreSQL takes writes, and brought back.
import { expect, test } from "vitest";
import { Namespaces } from "../../src/kube/objects/kinds.js";
import { createCluster, kubectlFor, manager, openCluster, run, useOwnManager } from "../support/e2e.js";
import { createHost, createHosted, hasNote, podsOn, writeNote } from "../support/hosting.js";
import { postgresIn, withPostgresImage } from "../support/postgres.js";

useOwnManager();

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

test("a cluster whose namespace is deleted comes back with every acknowledged row", async () => {
  await manager.create(Namespaces, { metadata: { name: "web" } });
  const shop = await createCluster("shop", {}, "web");
  const { kubectl } = await kubectlFor("--manager");
  const rows = await writingDuring(shop, () => kubectl(["delete", "namespace", "web", "--timeout=5m"]));
  expect(await shop.inCloud()).toEqual([]);
  expect(await run("get", "deleted", "-A")).toMatch(/web +shop .* 1 volume \(256Mi\)/);

  await run("undelete", "shop", "-n", "web", "--wait");
  await expectBack(shop, rows);

  await run("delete", "shop", "-n", "web", "--purge", "--yes", "--wait");
  expect([await run("get", "deleted", "-A"), await run("storage", "kept")]).toEqual(["", ""]);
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
