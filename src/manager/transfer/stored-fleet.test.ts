// What is made of a store's files, without any manager.
import { cp, mkdtemp, readFile, rm, stat, truncate, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeEach, expect, test } from "vitest";
import { streamOf } from "../../../test/support/store-contract.js";
import { Backups } from "../../api/backup.js";
import { Clusters } from "../../api/cluster.js";
import { Machines } from "../../api/machine.js";
import { Providers } from "../../api/provider.js";
import { writeDescriptor } from "../../backups/descriptor.js";
import { openStore } from "../../backups/index.js";
import { inventory } from "../../backups/inventory.js";
import { managerBackupsPrefix, recordsPrefix } from "../../backups/layout.js";
import { shortDigest, writeRecord } from "../../backups/records.js";
import { findTakeover, writeTakeover } from "../../backups/takeovers.js";
import { recipientsRef } from "../../domain/recovery.js";
import { Namespaces, Secrets } from "../../kube/objects/kinds.js";
import { createdAt } from "../../kube/objects/objects.js";
import { leaveWord } from "./leave-word.js";
import { rehearse } from "./recover.js";
import { readOrMakeRecoveryKey, readRecoveryKey } from "./recovery-key.js";

const scratch = await mkdtemp(join(tmpdir(), "sendan-stored-"));
afterAll(() => rm(scratch, { recursive: true }));
const [key, otherKey] = await Promise.all(["key", "other"].map((name) => readOrMakeRecoveryKey(join(scratch, name))));

/** Where the lost manager had the store. It is read from another place. */
const settings = { directory: "/lost/backups" };
let directory, store;
beforeEach(async () => {
  directory = await mkdtemp(join(scratch, "store-"));
  store = openStore({ directory });
});

const minute = (count) => Date.parse("2026-03-01T12:00:00Z") + count * 60_000;
const typed = ({ apiVersion, kind }, metadata, rest) => ({ apiVersion, kind, metadata, ...rest });
const partOf = (cluster, name) => ({ namespace: "sales", name, labels: { "sendan.dev/cluster": cluster } });
const provider = typed(Providers, { name: "east" }, { spec: { backups: settings } });
const cluster = (name, metadata = {}) =>
  typed(
    Clusters,
    { namespace: "sales", name, ...metadata },
    { spec: { provider: "east" }, status: { id: `${name}-id` } },
  );
const machine = (of, number) => typed(Machines, partOf(of, `${of}-${number}`), { spec: { cluster: of } });

function backup(of, name, clusterId = `${of}-id`) {
  const status = { clusterId, key: `sales/${of}/${name}.uid.backup`, takenAt: "2026-03-01T11:00:00Z", bytes: 4 };
  const spec = { cluster: of, reason: "manual" };
  return typed(Backups, partOf(of, name), { spec, status: { ...status, store: settings } });
}
async function stored(one) {
  await store.put(one.status.key, streamOf("four"));
  await writeDescriptor(store, one);
  return one;
}
function save(prefix, at, objects, { installation = "old", recipients = key.recipients } = {}) {
  const record = { header: { installation, store: settings }, takenAt: minute(at), objects, recipients };
  return writeRecord(store, prefix, { ...record, state: shortDigest(JSON.stringify(objects)) });
}
const saveManager = (at, objects, options = {}) =>
  save(managerBackupsPrefix(options.installation ?? "old"), at, [provider, ...objects], options);
const saveCluster = (at, objects, options?) => save(recordsPrefix(objects[0].status.id), at, objects, options);
const read = (installation?) => rehearse({ store, ...key }, installation);
const names = ({ objects }, kind) => objects.list(kind).map(({ metadata }) => metadata.name);
const damageNewest = async (prefix) => truncate(join(directory, (await store.list(prefix)).at(-1).key), 300);

test("a cluster's record counts where it is newer than the manager's backup", async () => {
  await saveCluster(0, [cluster("bank"), machine("bank", 1)]);
  await saveCluster(0, [cluster("forgotten")]);
  await saveCluster(0, [cluster("purged", { deletionTimestamp: "2026-03-01T12:00:00Z" })]);
  await saveManager(1, [cluster("bank"), machine("bank", 2), cluster("shop"), machine("shop", 1)]);
  await saveCluster(2, [cluster("shop"), machine("shop", 2)]);
  await saveCluster(2, [cluster("newer"), machine("newer", 1)]);
  await saveCluster(2, [cluster("anothers")], { installation: "another" });
  await saveCluster(2, [cluster("strangers")], { recipients: otherKey.recipients });

  const fleet = await read();
  expect(names(fleet, Clusters).sort()).toEqual(["bank", "newer", "shop"]);
  expect(fleet.objects.list(Namespaces).map(createdAt)).toEqual([expect.toSatisfy(Number.isFinite)]);
  expect(names(fleet, Machines).sort()).toEqual(["bank-2", "newer-1", "shop-2"]);
  expect(fleet.warnings).toEqual([expect.stringMatching(/left out sales\/forgotten.*--cluster forgotten -n sales/)]);
});

test("a cluster gets the Backups that the store has of it, and none of an earlier cluster of its name", async () => {
  await saveManager(1, [cluster("shop"), await stored(backup("shop", "known")), backup("shop", "expired")]);
  await stored(backup("shop", "later"));
  await stored(backup("shop", "predecessors", "earlier-id"));
  expect(names(await read(), Backups)).toEqual(["known", "later"]);
});

test("a damaged backup of the manager is passed over, and the fleet is stale if that held a change", async () => {
  await saveManager(1, [cluster("shop")]);
  await saveManager(2, [cluster("shop")]);
  await damageNewest("_manager/");
  expect(await read()).toMatchObject({
    takenAt: minute(1),
    isStale: false,
    warnings: [expect.stringMatching(/damaged/)],
  });
  await saveManager(3, [cluster("shop"), cluster("bank")]);
  await damageNewest("_manager/");
  expect(await read()).toMatchObject({ takenAt: minute(1), isStale: true });
});

test("an earlier moment leaves out what was recorded after it", async () => {
  await saveManager(1, [cluster("shop"), machine("shop", 1)]);
  await saveCluster(2, [cluster("shop"), machine("shop", 2)]);
  await saveCluster(4, [cluster("shop"), machine("shop", 3)]);
  await saveManager(5, []);
  const fleet = await rehearse({ store, ...key, until: minute(3) });
  expect([names(fleet, Machines), fleet.isStale]).toEqual([["shop-2"], true]);
});

test("of managers that share a store, the one with clusters is meant, and of several one must be named", async () => {
  await expect(read()).rejects.toThrow("the store has none");
  await saveManager(1, [cluster("bank")], { installation: "strangers", recipients: otherKey.recipients });
  await expect(read()).rejects.toThrow("it is for another recovery key");
  await saveManager(1, [cluster("shop")]);
  await saveManager(2, [], { installation: "empty" });
  expect((await read()).installation).toBe("old");
  await saveManager(2, [cluster("bank")], { installation: "second" });
  await expect(read()).rejects.toThrow(/--installation:\n {2}second .*\n {2}old /);
  expect(names(await read("second"), Clusters)).toEqual(["bank"]);
});

test("a store is listed without a key, and shows nothing of what its records hold", async () => {
  await saveManager(1, [cluster("shop"), machine("shop", "precious")]);
  await saveCluster(2, [cluster("shop")]);
  const [, cut] = await Promise.all(["monday", "cut"].map((name) => stored(backup("shop", name))));
  await truncate(join(directory, cut.status.key), 1);
  await store.put("sales/shop/bare.uid.backup", streamOf("x"));
  await store.put("notes.txt", streamOf("somebody else's"));

  const items = await inventory(store);
  expect(items.map(({ kind, cluster, backup, problem }) => [kind, cluster, backup, problem].join(" ").trim())).toEqual([
    "manager",
    "snapshot sales/shop bare.uid.backup it has no descriptor",
    "records sales/shop",
    "snapshot sales/shop cut damaged: it had 4 bytes",
    "snapshot sales/shop monday",
  ]);
  const [{ key: file }] = await store.list("_manager/");
  expect(await readFile(join(directory, file), "latin1")).toMatch(/^age-encryption.org\/v1\n/);
});

test("a recovery from a replica leaves word in the old manager's own store too, or says that it could not", async () => {
  const own = join(scratch, "own");
  const east = typed(Providers, { name: "east" }, { spec: { backups: { directory: own } } });
  const data = { recipients: Buffer.from(key.recipients.join("\n")).toString("base64") };
  await save(managerBackupsPrefix("old"), 0, [east, typed(Secrets, recipientsRef, { data })]);
  const takeover = { at: new Date(minute(1)).toISOString(), server: "https://new.test", host: "new" };
  expect(await leaveWord(store, await read(), takeover)).toMatch(/make sure that the old manager stays off/);

  await cp(join(directory, managerBackupsPrefix("old")), join(own, managerBackupsPrefix("old")), { recursive: true });
  expect(await leaveWord(store, await read(), takeover)).toBeUndefined();
  for (const one of [store, openStore({ directory: own })])
    expect(await findTakeover(one, "old", 0, key.recipients)).toMatchObject(takeover);
});

test("a takeover counts only if it is news, and was made with the recovery key", async () => {
  const takeover = (at) => ({ at: new Date(minute(at)).toISOString(), server: "https://new.test", host: "new" });
  await writeTakeover(store, "old", takeover(1), key.recipients);
  await writeTakeover(store, "old", takeover(2), otherKey.recipients);
  expect(await findTakeover(store, "old", 0, key.recipients)).toMatchObject(takeover(1));
  expect(await findTakeover(store, "old", minute(1), key.recipients)).toBeUndefined();
});

test("a key's file is private, is never overwritten, and is read as people save it", async () => {
  const [file, copy] = ["key", "copy"].map((name) => join(scratch, name));
  expect([await readOrMakeRecoveryKey(file), (await stat(file)).mode & 0o777]).toEqual([key, 0o600]);
  const [identity] = key.identities;
  for (const text of [`\uFEFF${identity}`, `# ours\r\n\r\n  ${identity.toLowerCase()} \r\n`]) {
    await writeFile(copy, text);
    expect(await readRecoveryKey(copy)).toEqual(key);
  }
  for (const [text, cause] of [
    [identity.slice(0, -3), /: the key is cut short or mistyped.$/],
    [key.recipients[0], /no line that starts with AGE-SECRET-KEY-/],
  ]) {
    await writeFile(copy, text);
    await expect(readOrMakeRecoveryKey(copy)).rejects.toThrow(cause);
  }
});
