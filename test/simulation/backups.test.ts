// When backups are taken and how long they stay, and what a restore or a pause must not cost.
import { expect, test } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { Clusters } from "../../src/api/cluster.js";
import { Providers } from "../../src/api/provider.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets, secretText } from "../../src/kube/objects/kinds.js";
import { confirmRest } from "./outcome.js";
import { callsTo, names, running, simulation, stepsFor, untilReason } from "./scenario.js";

const small = { etcd: { replicas: 1 }, controlPlane: { replicas: 1 }, ingress: { replicas: 1 } };
const taken = (sim, reason: string) =>
  sim.api.list(Backups).filter(({ spec, status }) => spec.reason === reason && status?.takenAt);
const workloads = (sim) => names(sim.scene().served.content.workloads);
const pauseProvider = (sim) => sim.api.patch(Providers, { name: "sim" }, { spec: { paused: true } });

test("a new cluster is backed up as soon as it is Ready, and not before", async () => {
  const sim = simulation();
  sim.createCluster(small);
  await sim.until("a Backup", () => sim.api.list(Backups).length > 0, "10m");
  expect(sim.machines().map(({ status }) => status.health)).toEqual(Array(4).fill("healthy"));
  await sim.until("it to be taken", () => taken(sim, "schedule").length === 1, "10s");
  await confirmRest(sim);
});

test("a Backup that is asked for before its cluster has an address is taken once etcd is up", async () => {
  const sim = simulation();
  sim.createCluster(small);
  sim.create(Backups, "early", { cluster: "shop" });
  await sim.converge();
  await sim.until("it to be taken", () => taken(sim, "manual").length === 1, "10s");
});

test("backups before upgrades push no scheduled one out", async () => {
  const sim = await running({ ...small, version: "1.32.3", backup: { keep: 1 } });
  const daily = taken(sim, "schedule");
  for (const version of ["1.33.4", "1.34.3"]) {
    sim.change({ version });
    await sim.converge();
  }
  expect(daily).toHaveLength(1);
  expect(taken(sim, "schedule")).toEqual(daily);
  expect(taken(sim, "upgrade")).toMatchObject([{ status: { version: "1.33.4" } }]);
});

test("a restore can be undone, from the backup that it takes first", async () => {
  const sim = await running(small);
  await sim.backUp("monday");
  await sim.faults.deploy(sim.id(), { name: "later", replicas: 1 });
  sim.change({ restore: { backup: "monday", id: "mistake" } });
  await sim.converge();
  expect(workloads(sim)).toEqual(["web"]);
  expect(stepsFor(sim, "shop-etcd-2").slice(-3)).toEqual(["keep-revoked", "record-join", "enter-load-balancer"]);

  sim.change({ restore: { backup: taken(sim, "restore")[0].metadata.name, id: "undo" } });
  await sim.converge();
  expect(workloads(sim)).toEqual(["web", "later"]);
});

test("where a backup may hold Secrets that owners must not read, the old API servers are off before it is served", async () => {
  const sim = await running({ ...small, controlPlane: { replicas: 2 } });
  await sim.backUp("monday");
  const members = { sealedOnly: true, hadPlainSecrets: true };
  sim.api.patch(Clusters, sim.cluster().metadata, { status: { members } }, "status");
  const states = () => sim.servers("control-plane").map(({ state }) => state);
  expect(states()).toEqual(["running", "running"]);
  sim.change({ restore: { backup: "monday", id: "first" } });
  await sim.until("the restored etcd", () => stepsFor(sim, "shop-etcd-2").includes("enter-load-balancer"), "10m");
  expect(states()).toEqual(["stopped", "stopped"]);
  await sim.converge();
  expect(states()).toEqual(["running", "running"]);
});

test("a restore whose first backup fails changes nothing, until it is told to skip that", async () => {
  const sim = await running(small);
  await sim.backUp("monday");
  sim.fate = ({ name }) => (name === "snapshot" ? "refused" : "answered");
  sim.change({ restore: { backup: "monday", id: "first" } });
  await untilReason(sim, "CannotBackUp", "6m");
  expect(sim.condition().message).toContain("sendan restore shop --backup monday --skip-backup");
  expect(callsTo(sim, "create machines")).toEqual([]);

  sim.change({ restore: { skipBackup: true } });
  await sim.converge();
  expect(sim.api.list(Backups).map(({ spec }) => spec.reason)).toEqual(["schedule", "manual"]);
});

test("a restore does not wait for a backup of an etcd that has lost its quorum", async () => {
  const sim = await running();
  await sim.backUp("monday");
  for (const { id } of sim.servers("etcd").slice(1)) await sim.cloud.compute.deleteServer(id);
  sim.change({ restore: { backup: "monday", id: "first" } });
  await sim.until("the restore", () => sim.cluster().status.restore, "1m");
  await sim.converge();
  expect(sim.api.list(Backups).map(({ spec }) => spec.reason)).toEqual(["schedule", "manual"]);
});

test("each restore starts above the revisions of the one before, whichever backup it is from", async () => {
  const sim = await running(small);
  await sim.backUp("monday");
  const inSnapshot = { monday: 5000 };
  let revision = 900_000;
  for (const [id, backup] of ["monday", "monday", "after-1", "monday", "after-2"].entries()) {
    sim.change({ restore: { backup, id: `${id}` } });
    await sim.converge();
    const restored = inSnapshot[backup] + sim.boots.get(sim.servers("etcd")[0].name).cluster.revisionBump;
    expect(restored).toBeGreaterThan(revision);
    expect(restored).toBeLessThan(2e15);
    await sim.backUp(`after-${id}`);
    inSnapshot[`after-${id}`] = restored + 1e6;
    revision = restored + 1e9;
  }
});

test("an unreadable backup in spec.restore holds up neither backups nor upgrades", async () => {
  const sim = await running({ ...small, backup: { every: "10m" } });
  await sim.backUp("monday");
  for (const [key, file] of sim.files) sim.files.set(key, file.subarray(0, -1));
  sim.change({ restore: { backup: "monday", id: "first" }, version: "1.34.3" });
  await sim.run("25m");
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "BadBackup" });
  expect(taken(sim, "schedule")).toHaveLength(3);
  expect(sim.cluster().status.version).toBe("1.34.3");
  expect(taken(sim, "restore")).toEqual([]);
});

test("a paused cluster is backed up and keeps good certificates, and the changes that were asked for wait", async () => {
  const sim = await running({ ...small, certificateLifetime: "1h", backup: { every: "10m", keep: 2 } });
  const first = names(sim.servers());
  sim.change({ paused: true, version: "1.34.3", workers: [{ name: "main", replicas: 5 }] });
  await sim.run("35m");
  expect(names(sim.servers())).toEqual(first);
  expect(taken(sim, "schedule").map(({ metadata }) => metadata.name.slice(-6))).toEqual(["002000", "003000"]);

  await sim.run("20m");
  expect(names(sim.servers()).filter((name) => first.includes(name))).toEqual([]);
  expect(sim.servers().map(({ tags }) => tags.version)).toEqual(first.map(() => "1.33.4"));
  expect(sim.machines().map(({ status }) => status.health)).toEqual(first.map(() => "healthy"));
  const admin = sim.api.list(Secrets).find(({ data }) => data.kubeconfig);
  expect(Date.parse(secretText(admin).expires)).toBeGreaterThan(sim.clock.now() + 30 * 60_000);
  expect(sim.condition().reason).toBe("Paused");

  await sim.faults.kill(sim.servers("ingress")[0].id);
  sim.writes.length = 0;
  await sim.run("5m");
  expect(callsTo(sim, "create machines")).toEqual([]);
});

test("under a paused Provider, backups are taken and none is deleted, and a renewal that cannot wait is reported", async () => {
  const sim = await running({ ...small, certificateLifetime: "1h", backup: { every: "10m", keep: 1 } });
  pauseProvider(sim);
  await untilReason(sim, "CertificatesExpiring", "45m");
  expect(sim.condition()).toMatchObject({ state: "stalled", message: expect.stringContaining("sendan resume --all") });
  expect(taken(sim, "schedule").length).toBeGreaterThan(3);
  expect(new Set(stepsFor(sim, "shop"))).toEqual(new Set(["back-up"]));
  expect(callsTo(sim, "create machines")).toEqual([]);
});

test("backups in a directory follow their Provider to S3, and restore from there", async () => {
  const sim = await running(small);
  await sim.backUp("monday");
  const inDirectory = [...sim.files.keys()].filter((key) => key.endsWith(".backup"));
  const [daily, monday] = inDirectory;
  sim.files.set(daily, sim.files.get(daily).subarray(0, -1));
  const s3 = { endpoint: "https://s3.test", bucket: "offsite", region: "us-east-1", secret: "s3" };
  sim.api.patch(Providers, { name: "sim" }, { spec: { backups: { directory: null, s3 } } });
  await sim.run("10s");
  const [damaged, copied] = sim.api.list(Backups).map(({ status }) => status);
  expect([damaged.store, copied.store]).toEqual([{ directory: "/backups" }, { s3 }]);
  expect(damaged.conditions[0].message).toContain("not copied to S3: the backup is cut short");

  sim.files.set(monday, Buffer.from("out of reach"));
  sim.change({ restore: { backup: "monday", id: "first" } });
  await sim.converge();
  sim.api.delete(Backups, { namespace: "default", name: "monday" });
  await sim.run("10s");
  expect([...sim.files.keys()].filter((key) => key.includes("monday"))).toEqual([]);
});

test("a member's leaving replaces each API server once and nothing else, even in a pause", async () => {
  const sim = await running();
  sim.change({ paused: true, ingress: { replicas: 3 } });
  const before = names(sim.servers());
  const visitors = { "sendan-owners/alice": { username: "alice", groups: [], role: "owner" } };
  sim.api.patch(Clusters, sim.cluster().metadata, { status: { members: { visitors } } }, "status");
  sim.restartManager();
  await sim.run("10m");
  expect(before.filter((name) => !names(sim.servers()).includes(name)).sort()).toEqual([
    "shop-control-plane-1",
    "shop-control-plane-2",
  ]);
  expect(callsTo(sim, "create machines")).toHaveLength(2);
  expect(sim.cluster().status.pauseLiftedFor).toBeUndefined();
  await confirmRest(sim);
});

test("a restored manager leaves a newer cluster running, until it is told to delete it", async () => {
  const sim = await running(small);
  const restoreManager = sim.api.backUp();
  sim.createCluster(small, "newer");
  await sim.converge("newer");
  const id = sim.id("newer");
  const { servers, ports, balancers, records, groups } = sim.world;
  const things = () =>
    [servers, ports, balancers, records, groups].flatMap((table) => names(table.list({ cluster: id })));
  const before = things();

  sim.stopManager();
  restoreManager();
  sim.startManager();
  await sim.run("10m");
  expect(things()).toEqual(before);
  const { message } = currentCondition(sim.api.get(Providers, { name: "sim" }));
  expect(message).toMatch(new RegExp(`newer-main-1, run: kubectl annotate .* sendan.dev/sweep=${id}$`));

  sim.api.patch(Providers, { name: "sim" }, { metadata: { annotations: { "sendan.dev/sweep": id } } });
  await sim.until("the sweep", () => things().length === 0, "5m");
  await sim.converge();
});

const markDamaged = (sim, { metadata }) =>
  sim.api.patch(Backups, metadata, { status: { damage: "the backup is damaged" } }, "status");

test("a damaged backup is passed over and made good, and pushes no good one out", async () => {
  const sim = await running({ ...small, backup: { every: "2h", keep: 1 } });
  const [first] = taken(sim, "schedule");
  sim.files.set(first.status.key, sim.files.get(first.status.key).subarray(0, -1));
  markDamaged(sim, first);
  await sim.run("10s");
  expect(currentCondition(sim.api.get(Backups, first.metadata))).toMatchObject({
    state: "stalled",
    reason: "BadBackup",
  });
  expect(sim.cluster().status.damagedBackups).toEqual([first.metadata.name]);
  expect(sim.cluster().status.lastBackup).toBeUndefined();

  await sim.until("another", () => sim.cluster().status.lastBackup, "31m");
  await sim.until("the damaged one to go", () => !sim.cluster().status.damagedBackups, "1m");
  const [good] = taken(sim, "schedule");
  await sim.run("1m");
  markDamaged(sim, sim.create(Backups, "newer", { cluster: "shop", reason: "schedule" }));
  await sim.run("10s");
  expect(names(taken(sim, "schedule").map(({ metadata }) => metadata))).toEqual([good.metadata.name, "newer"]);
  expect(sim.cluster().status.lastBackup).toBe(good.status.takenAt);
});

test("backups follow their store to another place that has them, and a cluster says when it has no store", async () => {
  const sim = await running(small);
  const setStore = async (backups) => {
    sim.api.patch(Providers, { name: "sim" }, { spec: { backups } });
    await sim.run("10s");
    return sim.api.list(Backups)[0].status.store;
  };
  // The simulation's directories all hold the same files.
  expect(await setStore({ directory: "/replica" })).toEqual({ directory: "/replica" });
  expect(sim.condition().message).not.toContain("no store");
  expect(await setStore(null)).toEqual({ directory: "/replica" });
  expect(sim.condition()).toMatchObject({ state: "ready", message: expect.stringContaining("sim has no store") });
  expect(sim.cluster().status.noBackupStore).toBe(true);
});

test("a check finds a file that is damaged or gone, and blames none for a store that is away", async () => {
  const sim = await running({ ...small, backup: { checkEvery: "2m" } });
  await sim.backUp("monday");
  const monday = () => sim.api.get(Backups, { namespace: "default", name: "monday" }).status;
  const [{ key }, whole] = [monday(), sim.files.get(monday().key)];
  sim.checks = true;
  sim.restartManager();
  await sim.until("the first check", () => monday().checkedAt, "1m");
  expect(monday().damage).toBeUndefined();

  sim.files.set(key, whole.subarray(0, -1));
  await sim.until("the damage", () => /cut short/.test(monday().damage), "3m");
  sim.files.delete(key);
  await sim.until("the loss", () => /gone/.test(monday().damage), "3m");
  expect(sim.cluster().status.damagedBackups).toEqual(["monday"]);
  sim.files.set(key, whole);
  await sim.until("it to count again", () => !sim.cluster().status.damagedBackups, "3m");

  sim.isStoreAway = true;
  await sim.until("the report", () => monday().checking, "3m");
  expect(monday().damage).toBeUndefined();
  sim.isStoreAway = false;
  await sim.until("its end", () => !monday().checking, "3m");
});
