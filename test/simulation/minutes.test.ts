// Restores to a time, and the restore that begins by itself.
import { expect, test } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { Providers } from "../../src/api/provider.js";
import { restoreNotices } from "../../src/client/views/restores.js";
import { CloudError } from "../../src/providers/drivers.js";
import { confirmRest } from "./outcome.js";
import { names, simulation, untilReason } from "./scenario.js";
import type { Simulation } from "./simulation.js";
import { hosted } from "./themes/hosted.js";

const small = { ingress: { replicas: 0 }, workers: [] };

async function archived(spec = {}, { isHosted = false } = {}) {
  const sim = simulation({ pollEvery: "30s" });
  sim.archives = true;
  sim.restartManager();
  sim.createCluster({ ...small, ...(isHosted && (await hosted(sim).prepare())), ...spec });
  await sim.converge();
  await sim.until("the first snapshot", () => sim.cluster().status.archive?.oldest);
  return sim;
}

/** Writes a note, and returns a time at which it was the last one. */
async function write(sim: Simulation, name: string): Promise<string> {
  await sim.faults.deploy(sim.id(), { name, replicas: 0 });
  await sim.run("45s");
  const time = new Date(sim.clock.now()).toISOString();
  await sim.run("15s");
  return time;
}

async function destroyEtcd(sim: Simulation) {
  for (const { id } of sim.servers("etcd")) await sim.cloud.compute.deleteServer(id);
  for (const { address } of sim.scene().plane?.volumes ?? []) await sim.faults.loseVolume(sim.id(), address);
}

/** Resolves to the notes that the cluster has after its next restore. */
async function afterRestore(sim: Simulation, request?: object) {
  const before = sim.cluster().status.restore?.id;
  if (request) sim.restore(request);
  await sim.until("a restore", () => sim.cluster().status.restore?.id !== before);
  await sim.converge();
  return names(sim.scene().served.content.workloads);
}

const files = (sim: Simulation, kind: string) =>
  [...sim.files.keys()].filter((key) => key.includes(`${sim.id()}/changes/`) && key.endsWith(kind)).sort();
const damage = (sim: Simulation, key: string) => sim.files.set(key, sim.files.get(key).subarray(0, -1));
const notices = (sim: Simulation) => [...restoreNotices(sim.cluster(), sim.clock.now())].join("\n");

test.each([
  ["machines", false],
  ["volumes", true],
])("a cluster that loses all of etcd's %s comes back by itself, twice, and its spec stays", async (_, isHosted) => {
  const sim = await archived({ etcd: { replicas: 3 } }, { isHosted });
  const { generation } = sim.cluster().metadata;
  for (const expected of [["one"], ["one", "two"]]) {
    await write(sim, expected.at(-1));
    await destroyEtcd(sim);
    expect(await afterRestore(sim)).toEqual(expected);
  }
  expect(sim.cluster().metadata.generation).toBe(generation);
  expect(sim.events).toContainEqual(expect.objectContaining({ type: "Warning", reason: "EtcdLost" }));
  expect(notices(sim)).toMatch(/Restored,.*since its etcd's disks were lost$/);
  await confirmRest(sim);
});

test.each([
  ["a machine is cut off", (sim) => sim.faults.isolate(sim.servers("etcd")[0].id), 1],
  ["healing is off", (sim) => sim.change({ healing: { enabled: false } }), 0],
  ["it is paused", (sim) => sim.change({ paused: true }), 0],
])("no restore begins by itself while %s", async (_, prepare, spared) => {
  const sim = await archived({ etcd: { replicas: 3 } });
  await prepare(sim);
  for (const { id } of sim.servers("etcd").slice(spared)) await sim.cloud.compute.deleteServer(id);
  await sim.run("5m");
  expect(sim.cluster().status.restore).toBeUndefined();

  sim.change({ paused: false, healing: { enabled: true } });
  await destroyEtcd(sim);
  await afterRestore(sim);
});

test("no restore begins by itself while the cloud cannot say that a server is gone", async () => {
  const sim = await archived();
  sim.isStoreAway = true;
  await destroyEtcd(sim);
  await sim.until("the decision", () => sim.cluster().status.recovery);
  const { compute } = sim.cloud;
  const listServers = (tags) =>
    tags.owner ? Promise.reject(new CloudError("unavailable", "its cell is down")) : compute.listServers(tags);
  sim.cloudSeen = { ...sim.cloud, compute: { ...compute, listServers } };
  sim.isStoreAway = false;
  await sim.run("10m");
  expect(sim.cluster().status).toMatchObject({ restorePlan: expect.anything() });
  expect(sim.cluster().status.restore).toBeUndefined();
  sim.cloudSeen = sim.cloud;
  await afterRestore(sim);
});

test("any minute is reached, before and after an earlier restore", async () => {
  const sim = await archived();
  const [first, second] = [await write(sim, "one"), await write(sim, "two"), await write(sim, "three")];
  expect(await afterRestore(sim, { at: first })).toEqual(["one"]);
  const fourth = await write(sim, "four");
  expect(await afterRestore(sim, { at: second })).toEqual(["one", "two"]);
  expect(await afterRestore(sim, { at: fourth })).toEqual(["one", "four"]);
});

test("a restore to before its machines were made does not halt healing, and leaves no Node of earlier ones", async () => {
  const sim = await archived({ workers: [{ name: "main", replicas: 2 }] });
  const first = await write(sim, "one");
  await afterRestore(sim, { at: "latest" });
  expect(await afterRestore(sim, { at: first })).toEqual(["one"]);
  expect(sim.events.filter(({ reason }) => reason === "HealingHalted")).toEqual([]);
  const nodes = sim.machines().flatMap(({ metadata, spec }) => (spec.role === "etcd" ? [] : metadata.name));
  expect(Object.keys(sim.scene().served.content.nodes).sort()).toEqual(nodes.sort());
});

test("an etcd that is lost just after a restore comes back with what was restored", async () => {
  const sim = await archived();
  const [first] = [await write(sim, "one"), await write(sim, "unwanted")];
  sim.restore({ at: first });
  const isNew = ({ spec }) => spec.template.restore;
  await sim.until("the new etcd", () => sim.machines("etcd").find(isNew)?.status?.joined);
  const kept = new Set(sim.files.keys());
  await destroyEtcd(sim);
  await sim.run("1s");
  for (const key of files(sim, "")) if (!kept.has(key)) sim.files.delete(key);
  expect(await afterRestore(sim)).toEqual(["one"]);
});

test("a damaged snapshot is passed over for an older one and more changes", async () => {
  const sim = await archived();
  await write(sim, "one");
  await sim.backUp("newest");
  await write(sim, "two");
  damage(sim, sim.api.get(Backups, { namespace: "default", name: "newest" }).status.key);
  await destroyEtcd(sim);
  expect(await afterRestore(sim)).toEqual(["one", "two"]);
  expect(notices(sim)).toContain("Passed over: newest (the backup is cut short");
});

test.each([
  ["missing", (sim, key) => sim.files.delete(key)],
  ["damaged", damage],
  ["another's copy", (sim, key) => sim.files.set(key, sim.files.get(files(sim, ".segment")[0]))],
])("a time behind a segment that is %s is refused, and a lost etcd says how far it got", async (_, spoil) => {
  const sim = await archived();
  await write(sim, "one");
  await write(sim, "two");
  const segment = files(sim, ".segment").at(-1);
  await sim.run("2m");
  const third = await write(sim, "three");
  spoil(sim, segment);
  sim.fate = ({ name }) => (name === "snapshot" ? "refused" : "answered");
  sim.restore({ at: third });
  await untilReason(sim, "NoRestorePoint", "1m");
  expect(sim.condition().message).toMatch(/nothing that was saved leads to .*The nearest that can be reached/);
  await sim.until("the status to tell", () => sim.cluster().status.archive.problem, "1m");
  expect(notices(sim)).toMatch(/its newest restorable point is [4-6]m/);

  // The request that cannot be met does not stand in the way.
  await destroyEtcd(sim);
  await sim.until("the restore", () => sim.cluster().status.restore);
  await sim.until("the API", () => sim.scene().served);
  expect(names(sim.scene().served.content.workloads)).toEqual(["one"]);
  expect(notices(sim)).toMatch(/It ends [4-6]m\S* before the last changes that were saved/);
});

test("while the store is away the cluster says so, and afterwards no minute is missing", async () => {
  const sim = await archived();
  sim.isStoreAway = true;
  const [first] = [await write(sim, "one"), await write(sim, "two"), await write(sim, "three")];
  expect(notices(sim)).toMatch(/its newest restorable point is 3m.*: the store refuses/);
  expect(sim.events.filter(({ reason }) => reason === "ChangesNotSaved")).toHaveLength(1);
  sim.isStoreAway = false;
  await sim.until("the warning to end", () => !sim.cluster().status.archive.problem, "1m");
  expect(await afterRestore(sim, { at: first })).toEqual(["one"]);
});

test("a minute in which no archiver ran is refused only if something changed meanwhile", async () => {
  const sim = await archived();
  const outage = async (during: () => Promise<string>) => {
    sim.stopManager();
    await sim.run("2m");
    const time = await during();
    await sim.run("2m");
    sim.startManager();
    await sim.run("1m");
    return time;
  };
  await write(sim, "one");
  const quiet = await outage(async () => new Date(sim.clock.now()).toISOString());
  await write(sim, "two");
  const busy = await outage(() => write(sim, "three"));
  expect(sim.cluster().status.archive.gaps).toHaveLength(1);
  sim.restore({ at: busy });
  await untilReason(sim, "NoRestorePoint", "1m");
  expect(await afterRestore(sim, { at: quiet })).toEqual(["one"]);
});

test("a hosted cluster's sleep costs nothing, and is no gap", async () => {
  const sim = await archived({}, { isHosted: true });
  await write(sim, "one");
  sim.change({ hibernation: { requested: true } });
  await sim.converge();
  await sim.run("1m");
  const before = files(sim, "");
  await confirmRest(sim, "10m");
  const night = new Date(sim.clock.now()).toISOString();
  expect(files(sim, "")).toEqual(before);
  sim.restartManager();
  await sim.run("5m");
  expect(sim.cluster().status.archive.problem).toBeUndefined();
  sim.change({ hibernation: { requested: false } });
  await sim.converge();
  await write(sim, "two");
  expect(await afterRestore(sim, { at: night })).toEqual(["one"]);
});

test("the changes follow the Provider from a directory to a bucket", async () => {
  const sim = await archived();
  const [first] = [await write(sim, "one"), await write(sim, "two")];
  const s3 = { endpoint: "https://s3.test", bucket: "offsite", secret: "s3" };
  sim.api.patch(Providers, { name: "sim" }, { spec: { backups: { directory: null, s3 } } });
  await sim.run("1m");
  expect(files(sim, "").filter((key) => !key.startsWith("offsite:"))).toEqual([]);
  expect(await afterRestore(sim, { at: first })).toEqual(["one"]);
});

test("a manager that comes back with no record of a replay under way ends it, and keeps the old etcd until then", async () => {
  const sim = await archived();
  const [, second] = [await write(sim, "one"), await write(sim, "two"), await write(sim, "unwanted")];
  const restoreManager = sim.api.backUp();
  sim.restore({ at: second });
  await sim.until("the restore", () => sim.cluster().status.restore);
  sim.isStoreAway = true;
  await sim.until("the new etcd", () => sim.scene().cluster.databases.length === 2);
  const servers = names(sim.servers("etcd"));

  sim.stopManager();
  restoreManager();
  sim.startManager();
  await sim.run("3m");
  expect(names(sim.servers("etcd"))).toEqual(servers);
  sim.isStoreAway = false;
  await sim.converge("shop", "1h");
  expect(names(sim.scene().served.content.workloads)).toEqual(["one", "two"]);
});
