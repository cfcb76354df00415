import { expect, test } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { MachinePools } from "../../src/api/machine-pool.js";
import { Providers } from "../../src/api/provider.js";
import { installation } from "./manager.js";
import { confirmRest } from "./outcome.js";
import { callsTo, names, running, simulation, stepsFor, untilReason } from "./scenario.js";

const mebibytes = 2 ** 20;

test("etcd is defragmented a member at a time, never its leader, and only while all are well", async () => {
  const sim = await running();
  const { id } = sim.servers("etcd")[2];
  await sim.faults.fillDatabase(sim.id(), { freeBytes: 500 * mebibytes });
  await sim.faults.freeze(id);
  await sim.run("90s");
  expect(callsTo(sim, "defragment")).toEqual([]);

  const defragmented = [];
  sim.afterWrite = ({ name, args }) => {
    const { members, leader } = sim.scene().database;
    const member = members.find(({ address }) => address === args[0]);
    if (name === "defragment") defragmented.push({ at: sim.clock.now(), leads: member.id === leader });
  };
  await sim.faults.recover(id);
  await sim.run("3m");
  expect(sim.scene().database.members.map(({ freeBytes }) => freeBytes)).toEqual([0, 0, 0]);
  expect(defragmented.map(({ leads }) => leads)).toEqual([false, false, false]);
  expect(defragmented[1].at - defragmented[0].at).toBeGreaterThan(1000);
});

test("an etcd that is full of history takes writes again", async () => {
  const sim = await running();
  await sim.faults.fillDatabase(sim.id(), { historyBytes: 2048 * mebibytes, full: true });
  await sim.until("the alarm to end", () => !sim.scene().database.full, "2m");
  expect(stepsFor(sim, "shop")).toEqual(["compact", "defragment", "disarm"]);
});

test("an etcd that is full of live data stalls, and a larger quota recovers it", async () => {
  const sim = await running();
  await sim.faults.fillDatabase(sim.id(), { liveBytes: 2048 * mebibytes, full: true });
  await untilReason(sim, "DatabaseFull", "2m");
  sim.change({ etcd: { quotaMiB: 4096 } });
  await sim.until("the alarm to end", () => !sim.scene().database?.full && sim.scene().served);
  await sim.converge();
});

test("backups are taken on schedule, and only the newest automatic ones are kept", async () => {
  const sim = await running({ backup: { every: "10m", keep: 2 } });
  await sim.backUp("mine");
  await sim.run("45m");
  expect(callsTo(sim, "create backups")).toHaveLength(4);
  const kept = sim.api.list(Backups).map(({ metadata }) => metadata.name.replace(/\d{8}-/, ""));
  expect(kept).toEqual(["mine", "shop-003000", "shop-004000"]);
  const files = [...sim.files].filter(([key]) => key.startsWith("default/"));
  expect(files.map(([, file]) => file.toString().slice(0, 8))).toEqual(kept.flatMap(() => ["SENDANBK", '{\n  "for']));
});

test("an upgrade waits for its backup", async () => {
  const sim = await running();
  sim.fate = ({ name }) => (name === "snapshot" ? "refused" : "answered");
  sim.change({ version: "1.34.3" });
  await sim.run("5m");
  expect(sim.condition().reason).toBe("BackingUp");
  expect(callsTo(sim, "create machines")).toEqual([]);

  sim.fate = () => "answered";
  await sim.converge();
  expect(sim.api.list(Backups).at(-1)).toMatchObject({ spec: { reason: "upgrade" }, status: { version: "1.33.4" } });
  expect(callsTo(sim, "create machines")).toHaveLength(10);
});

test.each([
  ["has lost its quorum", 2],
  ["is well", 0],
])("a cluster that %s goes back to a backup, at the same addresses", async (_, lost) => {
  const sim = await running();
  await sim.backUp("monday");
  await sim.faults.deploy(sim.id(), { name: "later", replicas: 1 });
  sim.change({ workers: [{ name: "main", replicas: 3, flavor: "large" }] });
  await sim.converge();
  const { endpoints } = sim.cluster().status;
  for (const { id } of sim.servers("etcd").slice(0, lost)) await sim.cloud.compute.deleteServer(id);
  await sim.run("10m");
  expect(sim.servers("etcd")).toHaveLength(3 - lost);

  sim.change({ restore: { backup: "monday", id: "first" } });
  await sim.converge();
  expect(names(sim.scene().served.content.workloads)).toEqual(["web"]);
  expect(sim.cluster().status.endpoints).toEqual(endpoints);
  await confirmRest(sim);
});

test("a restore from a Backup that is not there changes nothing", async () => {
  const sim = await running();
  sim.change({ restore: { backup: "sunday", id: "first" } });
  await sim.run("5m");
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "NoBackup" });
  expect(sim.steps).toEqual([]);
});

test("a cluster whose etcd dies before it has ever run is not told to restore", async () => {
  const sim = simulation();
  sim.createCluster({ etcd: { replicas: 3 } });
  await sim.until("etcd", () => sim.machines("etcd")[0]?.status?.joined);
  await sim.cloud.compute.deleteServer(sim.servers("etcd")[0].id);
  await untilReason(sim, "NoQuorum", "1m");
  expect(sim.condition().message).toContain("delete the cluster, which has never run");
});

test("orphans are swept by their tags, whatever they are called", async () => {
  const sim = await running();
  const plant = async (tags) => {
    const { compute } = sim.cloud;
    const port = await compute.createPort({ name: "shop-main-9", tags, network: "back" });
    await compute.createServer({ name: "shop-main-9", tags, portId: port.id, flavor: "tiny", image: "sim-1.33.4" });
  };
  const strangers = [{}, { installation }, { installation: "another", owner: "x", cluster: "y" }];
  for (const tags of [...strangers, { installation, owner: "gone", cluster: "gone" }]) await plant(tags);
  await sim.run("1m");
  for (const table of [sim.world.servers, sim.world.ports]) {
    expect(table.list().flatMap(({ name, tags }) => (name === "shop-main-9" ? tags : []))).toEqual(strangers);
  }
});

test("an orphan that will not go keeps its address, and holds up no other", async () => {
  const sim = simulation();
  const { compute } = sim.cloud;
  for (const name of ["locked", "loose"]) {
    const tags = { installation, owner: name };
    const port = await compute.createPort({ name, tags, network: "back" });
    await compute.createServer({ name, tags, portId: port.id, flavor: "tiny", image: "sim-1.33.4" });
  }
  const [locked] = sim.world.servers.list();
  sim.fate = ({ name, args }) => (name === "compute.deleteServer" && args[0] === locked.id ? "refused" : "answered");
  await sim.run("1m");
  expect(sim.world.servers.list().map(({ name }) => name)).toEqual(["locked"]);
  expect(callsTo(sim, "compute.deletePort")).toHaveLength(1);
  expect(sim.api.list(Providers)[0].status.conditions[0].message).toContain("an orphan is left: delete-server");
});

test("a manager restored from an old backup adopts the running servers, and changes nothing until resumed", async () => {
  const sim = await running();
  const restoreManager = sim.api.backUp();
  sim.change({
    etcd: { flavor: "large" },
    controlPlane: { flavor: "large" },
    workers: [{ name: "main", replicas: 4 }],
  });
  await sim.converge();
  const servers = names(sim.servers());
  expect(sim.writes.filter(({ to }) => to === "cloud")).not.toEqual([]);
  expect(callsTo(sim, "compute.createServer")).not.toEqual([]);

  sim.stopManager();
  restoreManager();
  sim.api.patch(Providers, { name: "sim" }, { spec: { paused: true } });
  sim.writes.length = 0;
  sim.startManager();
  await sim.run("10m");
  expect(sim.writes.filter(({ to }) => to !== "manager")).toEqual([]);
  expect(sim.machines().map(({ metadata }) => metadata.name)).toEqual(expect.arrayContaining(servers));

  sim.api.patch(Providers, { name: "sim" }, { spec: { paused: false } });
  let away = false;
  await sim.within("5m", () => (away = !sim.scene().served));
  expect(away).toBe(false);
  await sim.converge();
  expect(names(sim.scene().served.content.workloads)).toEqual(["web"]);
});

test.each([LoadBalancers, MachinePools])("deleted $plural come back, and the cloud is not touched", async (kind) => {
  const sim = await running();
  const before = sim.api.list(kind).map(({ metadata }) => metadata);
  expect(before).not.toEqual([]);
  for (const metadata of before) sim.api.delete(kind, metadata);
  await sim.run("5m");
  await sim.converge("shop", "1s");
  expect(names(sim.api.list(kind).map(({ metadata }) => metadata)).sort()).toEqual(names(before).sort());
  expect(sim.writes.filter(({ to }) => to === "cloud")).toEqual([]);
});

test("load balancers, their ports and DNS records that the cloud loses come back at the same addresses", async () => {
  const sim = await running();
  const { endpoints } = sim.cluster().status;
  for (const { id } of sim.world.records.list()) await sim.cloud.dns.delete(id);
  for (const { id, portId } of sim.world.balancers.list()) {
    await sim.cloud.loadBalancers.delete(id);
    await sim.cloud.compute.deletePort(portId);
  }
  await sim.converge("shop", "1m");
  expect(sim.cluster().status.endpoints).toEqual(endpoints);
  expect(callsTo(sim, "compute.createServer")).toEqual([]);
});

test("a manager that is restored to before a cluster's restore keeps the cluster's data", async () => {
  const sim = await running();
  await sim.backUp("monday");
  const restoreManager = sim.api.backUp();
  sim.change({ restore: { backup: "monday", id: "forgotten" } });
  await sim.converge();
  await sim.faults.deploy(sim.id(), { name: "later", replicas: 1 });

  sim.stopManager();
  restoreManager();
  sim.api.patch(Providers, { name: "sim" }, { spec: { paused: true } });
  sim.startManager();
  await sim.run("2m");
  expect(sim.cluster().status).toMatchObject({ restore: { id: "forgotten" }, restoreIds: ["forgotten"] });

  sim.api.patch(Providers, { name: "sim" }, { spec: { paused: false } });
  // The same restore is asked for again, as by a file in Git, and must not run again.
  sim.change({ restore: { backup: "monday", id: "forgotten" } });
  await sim.converge("shop", "1h");
  expect(names(sim.scene().served.content.workloads)).toEqual(["web", "later"]);
});
