// Faults that healing has to get past, and changes that must not cost a cluster its machines.
import { expect, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { callsTo, names, running, shop, stepsFor, untilReason } from "./scenario.js";

test.each([
  [1, 1],
  [3, 2],
  [3, 3],
])("of %i etcd machines %i lose power, and etcd comes back by itself with its data", async (replicas, killed) => {
  const sim = await running({ etcd: { replicas } });
  for (const { id } of sim.servers("etcd").slice(0, killed)) await sim.faults.kill(id);
  await sim.run("10s");
  await sim.converge("shop", "3m");
  expect(callsTo(sim, "compute.startServer")).not.toEqual([]);
  expect(names(sim.scene().served.content.workloads)).toEqual(["web"]);
});

test("an etcd machine that keeps losing power is started twice a minute at most", async () => {
  const sim = await running({ etcd: { replicas: 1 } });
  const [{ id }] = sim.servers("etcd");
  sim.afterWrite = ({ name }) => name === "compute.startServer" && sim.faults.kill(id);
  await sim.faults.kill(id);
  await sim.run("3m");
  expect(callsTo(sim, "compute.startServer").length).toBeOneOf([5, 6]);
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "NoQuorum" });
});

test.each([
  [
    "refuses to stop",
    (sim) => Object.assign(sim, { fate: ({ name }) => (/stopServer/.test(name) ? "refused" : "answered") }),
  ],
  ["never finishes stopping", (sim) => Object.assign(sim.world.timings, { shutdown: 86_400_000 })],
])("a server that the cloud %s is deleted, and only then loses its Node", async (_, hinder) => {
  const sim = await running();
  const [{ name }] = sim.servers("control-plane");
  hinder(sim);
  sim.api.delete(Machines, { namespace: "default", name });
  await sim.run("2m");
  expect(names(sim.servers())).toContain(name);
  await sim.converge("shop", "5m");
  expect(stepsFor(sim, name).slice(-4)).toEqual([
    "delete-server",
    "leave-load-balancer",
    "remove-node",
    "release-address",
  ]);
});

test("memory pressure replaces a machine only if it far outlasts the kubelet's five minutes", async () => {
  const sim = await running();
  const [brief, lasting] = sim.servers("worker");
  for (const { id } of [brief, lasting]) await sim.faults.pressMemory(id);
  await sim.run("6m");
  await sim.faults.recover(brief.id);
  await sim.run("5m");
  expect(sim.steps).toEqual([]);
  await sim.converge("shop", "3m");
  expect(callsTo(sim, "compute.deleteServer").map(({ args }) => args[0])).toEqual([lasting.id]);
});

test.each([
  ["is renamed", [{ name: "next", replicas: 3 }]],
  ["is renamed, and autoscales from zero", [{ name: "next", autoscale: { max: 5 } }]],
  [
    "hands its machines to another",
    [
      { name: "main", replicas: 0 },
      { name: "next", replicas: 3 },
    ],
  ],
])("when the only pool %s, no old machine goes before the new ones serve", async (_, workers) => {
  const sim = await running();
  const healthy = (pool) => sim.machines().filter(({ spec, status }) => spec.pool === pool && status?.served);
  sim.change({ workers });
  await sim.until("a machine to be retired", () => sim.machines().some(({ spec }) => spec.retire));
  expect(healthy("shop-next")).toHaveLength(3);
  await sim.until("the old pool to go", () => healthy("shop-main").length === 0);
});

test("a dropped pool stays for as long as the one in its place does not start", async () => {
  const sim = await running();
  await sim.faults.setNoValidHost(true);
  sim.change({ workers: [{ name: "next", replicas: 1 }] });
  await untilReason(sim, "MachinesDoNotStart");
  expect(callsTo(sim, "cordon")).toEqual([]);
});

test("machines that never join are tried ever more slowly, even with a stored joinWithin of a second", async () => {
  const sim = await running();
  await sim.faults.setBadImages(["sim-1.33.4"]);
  sim.change({ workers: [...shop.workers, { name: "more" }] });
  sim.api.patch(Clusters, sim.cluster().metadata, { spec: { healing: { joinWithin: "1s" } } });
  await sim.run("10m");
  // At 0, 30 s, 1m30s, 3m30s and 7m30s.
  expect(callsTo(sim, "create machines")).toHaveLength(5);
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "MachinesDoNotStart" });
});

test("the only API server is replaced, though the new one shows so many silent nodes that healing halts", async () => {
  const sim = await running({ controlPlane: { replicas: 1 }, healing: { unhealthyAfter: "1m" } });
  await sim.faults.freeze(sim.servers("control-plane")[0].id);
  for (const { id } of sim.servers("worker")) await sim.faults.fillDisk(id);
  await sim.until("a new API server", () => sim.machines("control-plane").at(-1).metadata.name.endsWith("-2"), "5m");
  await sim.run("5m");
  expect(sim.servers("control-plane").map(({ name }) => name)).toEqual(["shop-control-plane-2"]);
  expect(sim.condition().reason).toBe("HealingHalted");
});
