// PostgreSQL on real machines, taking writes all the while. Each test builds on the last.
import { afterAll, beforeAll, expect, it } from "vitest";
import { annotations, Claims, PersistentVolumes, snapshotGroup, VolumeSnapshots } from "../../src/agents/csi/driver.js";
import { StorageTenants } from "../../src/api/storage-tenant.js";
import { createCluster, eventually, manager, openCluster, run, useOwnManager } from "../support/e2e.js";
import { postgresIn, withPostgresImage } from "../support/postgres.js";

let shop, database, writer;

const ref = (name: string) => ({ namespace: "default", name });
const volumeName = async (claim: string) => (await shop.client.get(Claims, ref(claim))).spec.volumeName;
const untilKept = (name: string) =>
  eventually(`${name} to be kept`, async () => {
    const { metadata } = await shop.client.get(PersistentVolumes, { name });
    return metadata.annotations[annotations.keptUntil];
  });

/** Starts another database on a claim with this spec. It must have every one of the rows. */
async function expectRowsIn(name: string, claimSpec: object, rows: string[]) {
  const copy = postgresIn(shop, name);
  await copy.start(claimSpec);
  expect(rows.length).toBeGreaterThanOrEqual(20);
  expect(await copy.missing(rows)).toEqual([]);
  return copy;
}

useOwnManager();
beforeAll(async () => {
  shop = await withPostgresImage(await createCluster("shop", { ingress: { replicas: 0 } }));
  database = postgresIn(shop);
  await database.start();
  writer = database.startWriter();
  await writer.untilMore(60);
});
afterAll(() => writer?.stop());

it("a snapshot has every row that was acknowledged before it, and none that came after", async () => {
  const { apiVersion, kind } = VolumeSnapshots;
  const spec = { source: { persistentVolumeClaimName: "postgres" } };
  await shop.apply({ apiVersion, kind, metadata: ref("daily"), spec });
  await shop.kubectl(["wait", "volumesnapshot/daily", "--for=jsonpath={.status.readyToUse}=true", "--timeout=5m"]);
  const { creationTime } = (await shop.client.get(VolumeSnapshots, ref("daily"))).status;
  await writer.untilMore();

  const dataSource = { apiGroup: snapshotGroup, kind, name: "daily" };
  const copy = await expectRowsIn("restored", { dataSource }, writer.acknowledged(Date.parse(creationTime)));
  expect(await copy.missing(writer.acknowledged().slice(-1))).toHaveLength(1);
  await copy.stop();
  expect((await manager.get(StorageTenants, ref("shop"))).status.used).toMatchObject({ snapshots: 1 });
});

it("so has a clone, and no write has failed meanwhile", async () => {
  const dataSource = { kind: "PersistentVolumeClaim", name: "postgres" };
  await (await expectRowsIn("clone", { dataSource }, writer.acknowledged())).stop();
  await writer.untilMore();
  expect(writer.sessions()).toBe(1);
});

it("a claim that was deleted by mistake is had back", async () => {
  const name = await volumeName("postgres");
  await database.stop();
  await shop.kubectl(["delete", "pvc", "postgres"]);
  await untilKept(name);
  expect((await shop.kubectl(["get", "pv", name])).stdout).toMatch(/Released +default\/postgres/);
  await expectRowsIn("postgres", { volumeName: name }, writer.acknowledged());
  await writer.untilMore();
});

it("a restore of etcd brings a deleted claim back with its data, and leaves a later one's volume to be had", async () => {
  await run("backup", "shop", "--wait");
  const late = postgresIn(shop, "late");
  await late.start();
  const [row, lateVolume] = [await late.sql("INSERT INTO rows DEFAULT VALUES RETURNING id"), await volumeName("late")];
  const name = await volumeName("postgres");
  await database.stop();
  await writer.stop();
  await shop.kubectl(["delete", "pvc", "postgres"]);
  await untilKept(name);

  const before = await shop.names();
  await run("restore", "shop", "--yes", "--wait");
  await shop.settled(before.filter((machine) => /etcd|control-plane/.test(machine)));
  shop = await openCluster("shop");
  expect(await postgresIn(shop).missing(writer.acknowledged())).toEqual([]);
  await untilKept(lateVolume);
  const back = postgresIn(shop, "late");
  await back.start({ volumeName: lateVolume });
  expect(await back.missing([row])).toEqual([]);
});
