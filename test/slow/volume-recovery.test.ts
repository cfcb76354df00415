// PostgreSQL on real machines, taking writes all the while, and its volumes back from the store. Each test builds on the last.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { annotations, Claims, PersistentVolumes } from "../../src/agents/csi/driver.js";
import { Backups } from "../../src/api/backup.js";
import { sourceClaimAnnotation } from "../../src/api/volume-backups.js";
import { removeTree } from "../../src/host/files.js";
import { homeFolder } from "../../src/host/paths.js";
import { stopDaemon } from "../../src/host/processes.js";
import { stopStorage } from "../../src/providers/tgt/index.js";
import { sendan } from "../support/cli.js";
import { createCluster, eventually, manager, openCluster, run, useOwnManager } from "../support/e2e.js";
import { postgresIn, withPostgresImage } from "../support/postgres.js";

let shop, writer, backup, acknowledged, secondRow;

const ref = (name: string) => ({ namespace: "default", name });

/** Resolves to its name, and to the rows that had been acknowledged before it was asked for. */
async function backUp() {
  const rows = writer.acknowledged();
  const [, name] = /backup\/(\S+)/.exec(await run("backup", "shop", "--wait"));
  return [name, rows];
}

/** Resolves to all that the command printed. */
async function restore(...args: string[]) {
  const before = await shop.names();
  const { exitCode, stdout, stderr } = await sendan(["restore", "shop", ...args, "--yes", "--wait"]);
  expect(exitCode, stderr).toBe(0);
  expect(stdout).toContain(`from ${backup}`);
  await shop.settled(before.filter((machine) => /etcd|control-plane/.test(machine)));
  shop = await openCluster("shop");
  return stdout + stderr;
}

useOwnManager();
beforeAll(async () => {
  shop = await withPostgresImage(await createCluster("shop", { ingress: { replicas: 0 } }));
  const [database, second] = [postgresIn(shop), postgresIn(shop, "second")];
  await Promise.all([database.start(), second.start()]);
  await database.sql("INSERT INTO rows SELECT FROM generate_series(1, 10000)");
  secondRow = await second.sql("INSERT INTO rows DEFAULT VALUES RETURNING id");
  writer = database.startWriter();
  await writer.untilMore(60);
});
afterAll(() => writer?.stop());

it("a Backup holds both volumes, and no write fails meanwhile", async () => {
  [backup, acknowledged] = await backUp();
  expect((await manager.get(Backups, ref(backup))).status.volumes).toMatchObject({ total: 2, saved: 2 });
  await writer.untilMore();
  expect(writer.sessions()).toBe(1);
});

it("one claim is restored beside the original, with every row that was acknowledged before the backup", async () => {
  const dataSourceRef = { apiGroup: "sendan.dev", kind: "Backup", name: backup };
  const metadata = { ...ref("beside"), annotations: { [sourceClaimAnnotation]: "postgres" } };
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "256Mi" } }, dataSourceRef };
  await shop.client.create(Claims, { metadata, spec });
  const beside = postgresIn(shop, "beside");
  await beside.start({ dataSourceRef });
  expect(await beside.missing(acknowledged)).toEqual([]);
  expect(await beside.missing(writer.acknowledged().slice(-1))).toHaveLength(1);
  await beside.stop();
  await shop.kubectl(["delete", "pvc", "beside"]);
});

it("a restore brings back a destroyed claim, leaves the deleted rows deleted, and says so", async () => {
  await writer.stop();
  // Its psql outlives kubectl.
  const others = "FROM pg_stat_activity WHERE application_name = 'psql' AND pid <> pg_backend_pid()";
  await postgresIn(shop).sql(`SELECT pg_terminate_backend(pid, 60000) ${others}`);
  await postgresIn(shop).sql("DELETE FROM rows WHERE id NOT IN (SELECT id FROM rows LIMIT 10)");
  const name = (await shop.client.get(Claims, ref("second"))).spec.volumeName;
  await postgresIn(shop, "second").stop();
  await shop.kubectl(["delete", "pvc", "second"]);
  await eventually("its volume to be kept", async () => {
    return (await shop.client.get(PersistentVolumes, { name })).metadata.annotations[annotations.keptUntil];
  });
  await shop.kubectl(["delete", "pv", name]);

  expect(await restore()).toMatch(/is ready.*not restored.*default\/postgres.*--volumes/s);
  await postgresIn(shop).untilReady();
  expect((await postgresIn(shop).rows()).size).toBe(10);
  expect(await postgresIn(shop, "second").missing([secondRow])).toEqual([]);
});

it("a restore with --volumes brings the rows back too, and a claim that was only just deleted", async () => {
  await postgresIn(shop, "second").stop();
  await shop.kubectl(["delete", "pvc", "second"]);

  await restore("--volumes");
  expect(await postgresIn(shop).missing(acknowledged)).toEqual([]);
  expect((await postgresIn(shop).rows()).size).toBeGreaterThanOrEqual(10_000 + acknowledged.length);
  expect(await postgresIn(shop, "second").missing([secondRow])).toEqual([]);
});

it("after the storage host's disk is lost, both databases come back by themselves", async () => {
  writer = postgresIn(shop).startWriter();
  await writer.untilMore();
  [backup, acknowledged] = await backUp();
  await writer.stop();

  const folder = join(homeFolder(), "storage");
  await stopDaemon(join(homeFolder(), "run", "supervisor.pid"));
  await stopStorage(folder);
  await removeTree(folder);
  await run("up");
  await eventually("the loss to be noticed", () => run("storage", "recover", "--yes"));
  // The cluster is not Ready before its volumes are back.
  await shop.settled();
  expect((await readdir(folder, { recursive: true })).filter((file) => file.endsWith(".img"))).toHaveLength(2);
  expect(await postgresIn(shop).missing(acknowledged)).toEqual([]);
  expect(await postgresIn(shop, "second").missing([secondRow])).toEqual([]);
  writer = postgresIn(shop).startWriter();
  await writer.untilMore();
});
