// What is kept of a deleted cluster, whichever way it goes, and how it comes back.
import { expect, test } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { Clusters } from "../../src/api/cluster.js";
import { DeletedClusters } from "../../src/api/deleted-cluster.js";
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { Machines } from "../../src/api/machine.js";
import { MachinePools } from "../../src/api/machine-pool.js";
import { Providers } from "../../src/api/provider.js";
import { Tenants } from "../../src/api/tenant.js";
import { returningCluster } from "../../src/client/deleted.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Namespaces, Secrets } from "../../src/kube/objects/kinds.js";
import { confirmRest, leftovers } from "./outcome.js";
import { callsTo, names, purge, running, simulation, untilReason } from "./scenario.js";
import { hosted } from "./themes/hosted.js";

const small = {
  etcd: { replicas: 1 },
  controlPlane: { replicas: 1 },
  ingress: { replicas: 1 },
  workers: [{ name: "main" }],
};
const kept = (sim) => sim.api.list(DeletedClusters).at(-1);
const workloads = (sim) => names(sim.scene().served.content.workloads);
const inCloud = ({ world }, cluster: string) =>
  [world.ports, world.servers, world.balancers, world.records, world.groups].flatMap((table) =>
    table.list({ cluster }),
  );
const setProvider = (sim, spec: object) => sim.api.patch(Providers, { name: "sim" }, { spec });
const untilGone = (sim, limit?: string) => sim.until("the cluster to go", () => !sim.cluster(), limit);

async function deleteShop(sim, limit?: string) {
  sim.api.delete(Clusters, sim.cluster().metadata);
  await untilGone(sim, limit);
}

/** As Kubernetes does it: the namespace takes nothing new, and its objects are deleted in no particular order. */
async function deleteNamespace(sim) {
  const ref = { name: "default" };
  sim.api.create(Namespaces, { metadata: { ...ref, finalizers: ["kubernetes"] } });
  sim.api.delete(Namespaces, ref);
  const { fate } = sim;
  sim.fate = (call) =>
    call.name.startsWith("create ") && call.args[0].metadata?.namespace === ref.name ? "refused" : fate(call);
  await sim.run("5s");
  for (const kind of [Backups, LoadBalancers, Machines, MachinePools, Clusters]) {
    for (const { metadata } of sim.api.list(kind)) if (metadata.namespace === ref.name) sim.api.delete(kind, metadata);
    await sim.run("3s");
  }
  await untilGone(sim);
  sim.api.patch(Namespaces, ref, { metadata: { finalizers: [] } });
  sim.fate = fate;
}

const askBack = (sim, deleted = kept(sim), version?: string) =>
  sim.api.create(Clusters, returningCluster(deleted, version));

async function undelete(sim, ...request) {
  askBack(sim, ...request);
  await sim.converge();
}

async function runningHosted(options?) {
  const sim = simulation(options);
  sim.createCluster({ ...small, ...(await hosted(sim).prepare()) });
  await sim.converge();
  await sim.faults.deploy(sim.id(), { name: "web", replicas: 1 });
  return sim;
}

test.each(
  [
    ["dedicated", "awake", deleteShop],
    ["dedicated", "asleep", deleteNamespace],
    ["dedicated", "awake", deleteNamespace],
    ["hosted", "awake", deleteNamespace],
    ["hosted", "asleep", deleteShop],
  ].map(([mode, state, remove]) => [mode, state, remove.name, remove]),
)(
  "a %s cluster that is %s frees its machines at %s, and comes back with its last objects",
  async (mode, state, _, remove) => {
    const sim = await (mode === "hosted" ? runningHosted() : running(small));
    await sim.backUp("by-hand");
    await sim.faults.deploy(sim.id(), { name: "newest", replicas: 1 });
    if (state === "asleep") sim.change({ hibernation: { requested: true } });
    await sim.converge();
    const hostnames = () => ["api", "ingress"].map((name) => sim.cluster().status.endpoints[name].hostname);
    const [id, before, machines] = [sim.id(), hostnames(), names(sim.servers())];

    await remove(sim);
    expect(inCloud(sim, id)).toEqual([]);
    const [last, ...earlier] = kept(sim).spec.backups.map(({ spec }) => spec.reason);
    expect([last, earlier.sort()]).toEqual(["delete", ["manual", "schedule"]]);
    await confirmRest(sim);

    await undelete(sim);
    expect([sim.id(), hostnames(), sim.condition().reason]).toEqual([
      id,
      before,
      state === "asleep" ? "Asleep" : "Ready",
    ]);
    sim.change({ hibernation: { requested: false } });
    await sim.converge();
    expect(workloads(sim)).toEqual(["web", "newest"]);
    expect(names(sim.servers()).filter((name) => machines.includes(name))).toEqual([]);
    expect(kept(sim)).toBeUndefined();

    sim.change({ restore: { backup: "by-hand", id: "earlier" } });
    await sim.converge();
    expect(workloads(sim)).toEqual(["web"]);
  },
);

test.each([1, 2])(
  "deleting and undeleting lose nothing while calls fail and the manager restarts (%i)",
  async (seed) => {
    const sim = await (seed % 2 ? running(small, { seed }) : runningHosted({ seed }));
    const { random } = sim;
    const files = new Set(sim.api.list(Backups).map(({ status }) => status.key));
    sim.fate = () => (random.chance(0.05) ? random.pick(["refused", "lost"]) : "answered");
    sim.afterWrite = () => random.chance(0.05) && sim.restartManager(random.between(1, 2000));
    // Each deletion strikes the cluster at another point of its return.
    for (const afterMs of [0, 200, 600, 1500, 20_000, 200_000]) {
      await deleteShop(sim);
      await sim.until("the record to be free", () => !kept(sim).status?.undeletedAt);
      askBack(sim);
      await sim.run(random.between(afterMs / 2, afterMs));
    }
    Object.assign(sim, { fate: () => "answered", afterWrite: () => {} });
    await sim.converge();
    expect(workloads(sim)).toEqual(["web"]);
    expect([...files].filter((key) => !sim.files.has(key))).toEqual([]);
  },
);

test("a deleted cluster expires after its Provider's time, though not while that is paused", async () => {
  const sim = await running(small);
  setProvider(sim, { keepDeletedFor: "10m" });
  await sim.run("1s");
  const id = sim.id();
  sim.files.set(`_clusters/${id}/changes/segment`, Buffer.from("changes"));
  await deleteShop(sim);
  await sim.run("8m");
  const all = leftovers(sim);
  expect(all).toEqual(expect.arrayContaining([`Secret default.shop.${id}`, `_clusters/${id}/changes/segment`]));
  setProvider(sim, { paused: true });
  await sim.run("5m");
  expect(leftovers(sim)).toEqual(all);
  setProvider(sim, { paused: false });
  await sim.until("the expiry", () => leftovers(sim).length === 0, "1m");
});

test("a purge during the deletion takes no last backup, and leaves nothing", async () => {
  const sim = await running(small);
  sim.fate = ({ name }) => (name === "snapshot" ? "refused" : "answered");
  sim.api.delete(Clusters, sim.cluster().metadata);
  await untilReason(sim, "BackingUp");
  await sim.until("the record", () => kept(sim));
  const since = sim.clock.now();
  await purge(sim);
  expect(sim.clock.now() - since).toBeLessThan(120_000);
  expect(leftovers(sim)).toEqual([]);
});

test.each([
  ["etcd has lost its quorum", (sim) => sim.faults.isolate(sim.servers("etcd")[0].id), /no leader/],
  [
    "every snapshot fails",
    (sim) => (sim.fate = ({ name }) => (name === "snapshot" ? "refused" : "answered")),
    /snapshot/,
  ],
])("a deletion ends although %s, and the cluster comes back from an earlier backup", async (_, hinder, cause) => {
  const sim = await running(small);
  await sim.backUp("earlier");
  await hinder(sim);
  await deleteShop(sim, "8m");
  expect(kept(sim).spec.noLastBackup).toMatch(cause);
  expect(sim.events).toContainEqual(expect.objectContaining({ type: "Warning", reason: "NoLastBackup" }));
  sim.fate = () => "answered";
  await undelete(sim);
  expect(workloads(sim)).toEqual(["web"]);
});

test("a damaged last backup is passed over, and no machine is made before the restore begins", async () => {
  const sim = await running(small);
  await sim.backUp("earlier");
  await deleteShop(sim);
  sim.files.set(kept(sim).spec.backups[0].status.key, Buffer.from("damaged"));
  sim.writes.length = 0;
  await undelete(sim);
  expect([workloads(sim), sim.cluster().status.restore.warning]).toEqual([
    ["web"],
    expect.stringContaining("Passed over"),
  ]);
  expect(callsTo(sim, "create machines")).toHaveLength(4);
});

test("with no store, a cluster comes back with its ID and keys, and is said to have no objects", async () => {
  const sim = simulation();
  setProvider(sim, { backups: null });
  sim.createCluster(small);
  await sim.converge();
  const id = sim.id();
  const keys = () => sim.api.get(Secrets, { namespace: "sendan-system", name: `default.shop.${id}` }).data;
  const before = keys();
  await deleteShop(sim, "2m");
  expect(kept(sim).spec).toMatchObject({ backups: [], noLastBackup: "the Provider sim has no store" });
  await undelete(sim);
  expect([sim.id(), keys()]).toEqual([id, before]);
  expect(sim.events.map(({ message }) => message)).toContainEqual(expect.stringContaining("without its objects"));
});

test("a file that is applied again makes an empty cluster, and each cluster of the name is kept by itself", async () => {
  const sim = await running(small);
  await sim.backUp("monday");
  await deleteShop(sim);
  const first = kept(sim);
  sim.createCluster(small);
  await sim.converge();
  expect(workloads(sim)).toEqual([]);
  await deleteShop(sim);
  sim.createCluster(small, "other");
  sim.create(Backups, "monday", { cluster: "other" });
  await undelete(sim, first);
  await purge(sim);
  expect(workloads(sim)).toEqual(["web"]);
  const own = sim.api.list(Backups).filter(({ spec }) => spec.cluster === "shop");
  expect(own.map(({ metadata }) => metadata.name)).toContain(`monday-${sim.id().slice(0, 8)}`);
  expect(own.filter(({ status }) => status.clusterId !== first.spec.id || !sim.files.has(status.key))).toEqual([]);
});

test("the controllers give a later Tenant nothing, even if admission were to let its Cluster in", async () => {
  const sim = simulation();
  const makeTenant = () => sim.create(Tenants, "default", { providers: ["sim"] });
  makeTenant();
  sim.createCluster(small);
  await sim.until("the API", () => sim.scene().served);
  await deleteShop(sim);
  await sim.until("it to be listed", () => sim.api.list(Tenants)[0].status.deletedClusters);
  sim.api.delete(Tenants, { name: "default" });
  await sim.until("the Tenant to go", () => sim.api.list(Tenants).length === 0);
  makeTenant();
  await sim.until("the new Tenant", () => sim.api.list(Tenants)[0].status);
  const before = leftovers(sim).filter((name) => /^(Secret|Deleted|default\/)/.test(name));
  askBack(sim);
  await untilReason(sim, "NothingToUndelete");
  expect(sim.api.list(Tenants)[0].status.deletedClusters).toBeUndefined();
  await deleteShop(sim);
  expect(leftovers(sim)).toEqual(expect.arrayContaining(before));
});

test("a version that is no longer on offer is named, and the cluster comes back at the next", async () => {
  const sim = await running(small);
  await deleteShop(sim);
  setProvider(sim, { images: [{ name: "sim-1.34.3", version: "1.34.3" }] });
  await sim.run("10s");
  askBack(sim);
  await untilReason(sim, "InvalidSpec");
  expect(sim.condition().message).toMatch(/does not offer 1.33.4 now.*--to 1.34.3/);
  await deleteShop(sim);
  await undelete(sim, kept(sim), "1.34.3");
  expect(workloads(sim)).toEqual(["web"]);
});

test("a manager restored from before an undelete purges nothing of the running cluster, and takes it over", async () => {
  const sim = await running(small);
  setProvider(sim, { keepDeletedFor: "10m" });
  await sim.run("1s");
  await deleteShop(sim);
  const restoreManager = sim.api.backUp();
  await undelete(sim);
  await sim.faults.deploy(sim.id(), { name: "since", replicas: 1 });
  sim.stopManager();
  restoreManager();
  setProvider(sim, { paused: true });
  sim.startManager();
  await sim.run("1m");
  setProvider(sim, { paused: false });
  await sim.run("12m");
  expect(currentCondition(kept(sim)).reason).toBe("StillRunning");

  const restores = callsTo(sim, "restore").length;
  await undelete(sim);
  expect([workloads(sim), callsTo(sim, "restore").length]).toEqual([["web", "since"], restores]);
});

test("a DeletedCluster that is recovered beside its living Cluster goes, and destroys nothing", async () => {
  const sim = await running(small);
  await deleteShop(sim);
  const { metadata, spec } = kept(sim);
  await undelete(sim);
  const before = [...sim.files.keys()].filter((key) => key.endsWith(".backup"));
  sim.api.create(DeletedClusters, { metadata, spec });
  await purge(sim);
  expect([...sim.files.keys()]).toEqual(expect.arrayContaining(before));
  await sim.converge();
});
