// A cluster with PostgreSQL loses every etcd machine, and then goes back to a chosen minute. Each test builds on the last.
import { beforeAll, expect, test } from "vitest";
import { ServiceAccounts } from "../../src/kube/objects/kinds.js";
import { servicePid } from "../../src/manager/embedded/index.js";
import { cloud, createCluster, eventually, openCluster, run, useOwnManager } from "../support/e2e.js";
import { hasNote, writeNote } from "../support/hosting.js";
import { postgresIn, withPostgresImage } from "../support/postgres.js";
import { revocableToken, startNoteWriter, untilRecovered } from "../support/restores.js";

let shop, tryToken, beforeTheLoss;
const [rows, written] = [[], []];

const archive = async () => (await shop.get()).status.archive;
const write = (name: string) => writeNote(shop, name).then(() => written.push(name));
const notes = (...names: string[]) => Promise.all(names.map((name) => hasNote(shop, name)));

/** A time after all that has been written, and before all that will be. */
async function mark(): Promise<string> {
  const time = Date.now() + 1000;
  await eventually("that time to pass", () => Date.now() > time + 1000);
  return new Date(time).toISOString();
}

async function restoreTo(time: string) {
  const machines = await shop.names();
  await run("restore", "shop", "--at", time, "--yes", "--wait");
  await shop.settled(machines);
  shop = await openCluster("shop");
}

useOwnManager();
beforeAll(async () => {
  shop = await withPostgresImage(await createCluster("shop", { etcd: { replicas: 3 }, ingress: { replicas: 0 } }));
  await eventually("the first snapshot", async () => (await archive())?.oldest);
  await postgresIn(shop).start();
  tryToken = await revocableToken(shop);
});

test("describe says when the archiver has stopped, and what was written meanwhile is saved afterwards", async () => {
  expect(await run("describe", "shop")).toContain("to under a minute ago");
  const archiver = servicePid("archiver");
  process.kill(archiver, "SIGSTOP");
  await write("unheard");
  await eventually("the warning", async () => (await archive()).problem);
  expect(await run("describe", "shop")).toMatch(
    /newest restorable point is .* old: the manager's archiver is not running/,
  );
  process.kill(archiver, "SIGKILL");
  await eventually("the warning to end", async () => !(await archive()).problem);
});

test("with every etcd machine destroyed it comes back by itself, with its objects and its rows", async () => {
  await write("first");
  beforeTheLoss = await mark();
  await write("second");
  const [database, writer] = [postgresIn(shop).startWriter(), startNoteWriter(shop)];
  await Promise.all([database.untilMore(), writer.untilMore(50)]);
  const [machines, { metadata }] = [await shop.names(), await shop.get()];
  await Promise.all((await shop.machines("etcd")).map(({ status }) => cloud.compute.deleteServer(status.serverId)));
  await Promise.all([writer.ended, database.stop()]);
  rows.push(...database.acknowledged());

  await untilRecovered(shop, machines);
  shop = await openCluster("shop");
  await writer.expectRecovered(shop);
  expect(await notes(...written)).toEqual(written.map(() => true));
  expect(await postgresIn(shop).missing(rows)).toEqual([]);
  expect((await shop.get()).metadata.generation).toBe(metadata.generation);
});

test("it goes back to a minute before that restore, and revives no revoked token", async () => {
  expect(await tryToken()).toBe("accepted");
  await shop.client.delete(ServiceAccounts, { namespace: "default", name: "leaked" });
  await eventually("the token to be refused", async () => (await tryToken()) === 401);
  await shop.change({ etcd: { replicas: 1 } });
  await restoreTo(beforeTheLoss);
  expect([...(await notes("first", "second")), await tryToken()]).toEqual([true, false, 401]);
  expect(await postgresIn(shop).missing(rows)).toEqual([]);
});
