// The kinds of fault that operators of such systems have met. `Rules` holds every step of each to the safety rules too.
import { expect, test } from "vitest";
import { Machines, templateHash } from "../../src/api/machine.js";
import { MachinePools } from "../../src/api/machine-pool.js";
import { Providers } from "../../src/api/provider.js";
import { ports } from "../../src/bootstrap/ports.js";
import { simulatedCloud } from "../../src/providers/sim/cloud.js";
import { World } from "../../src/providers/sim/world.js";
import { confirmRest } from "./outcome.js";
import { callsTo, names, running, shop, simulation, stepsFor, untilReason } from "./scenario.js";

const small = { etcd: { replicas: 1 }, controlPlane: { replicas: 1 }, ingress: { replicas: 1 } };

test.each([
  ["an etcd replacement", { etcd: { flavor: "large" } }, 3],
  ["an upgrade", { version: "1.34.3" }, 10],
])("%s finishes though the manager is killed after every step", async (_, change, replaced) => {
  const sim = await running();
  // Reports of conditions are no steps.
  sim.afterWrite = ({ args }) => JSON.stringify(args).includes('"conditions"') || sim.restartManager();
  sim.change(change);
  await sim.converge();
  expect(callsTo(sim, "compute.createServer")).toHaveLength(replaced);
  expect(callsTo(sim, "removeMember")).toHaveLength(3);
  expect(callsTo(sim, "create machines")).toHaveLength(replaced);
  expect(new Set(sim.writes.map(({ to }) => to))).toEqual(new Set(["manager", "cloud", "cluster"]));
});

test("a machine leaves its load balancer first, and stays up for as long as that fails", async () => {
  const sim = await running();
  const [old] = sim.servers("control-plane");
  const isDraining = ({ name, args }) => name === "loadBalancers.setMembers" && args[1].some((one) => one.draining);
  sim.fate = (call) => (isDraining(call) ? "refused" : "answered");
  sim.api.delete(Machines, { namespace: "default", name: old.name });
  await sim.run("10m");
  expect(stepsFor(sim, old.name)).toEqual(["drain-load-balancer"]);
  expect(sim.condition().message).toContain("shop-api: loadBalancers.setMembers");

  sim.fate = () => "answered";
  await sim.converge();
  expect(stepsFor(sim, old.name)).toEqual([
    ...["drain-load-balancer", "cordon", "power-off", "leave-load-balancer"],
    ...["remove-node", "delete-server", "release-address"],
  ]);
});

test("an old member stays until its replacement passes the load balancer's own check", async () => {
  const sim = await running();
  const old = names(sim.servers("ingress")).sort();
  sim.world.timings.healthCheck = 120_000;
  sim.change({ ingress: { flavor: "large" } });
  await sim.run("100s");
  const balancer = sim.scene().balancers.find(({ name }) => name === "shop-ingress");
  expect(balancer).toMatchObject({ state: "active", members: [{}, {}, { healthy: false }] });
  expect(names(sim.scene().behind(80))).toEqual(old);
  await sim.converge();
});

test("a locked load balancer is waited for, and gets one change at a time", async () => {
  const sim = await running();
  const { id } = sim.scene().balancers.find(({ name }) => name === "shop-ingress");
  await sim.faults.lockBalancer(id, 120_000);
  sim.change({ ingress: { replicas: 5 } });
  await sim.run("110s");
  expect(callsTo(sim, "loadBalancers.setMembers")).toEqual([]);
  expect(sim.condition()).toMatchObject({ state: "waiting", reason: "Busy" });

  // Someone else's change now comes between our look and our call.
  let raced = false;
  sim.fate = ({ name }) => {
    if (name === "loadBalancers.setMembers" && !raced) raced = Boolean(sim.faults.lockBalancer(id, 5000));
    return "answered";
  };
  await sim.converge();
  expect(callsTo(sim, "loadBalancers.setMembers")).toHaveLength(2);
});

test("a load balancer that stays locked stalls its cluster, which names it", async () => {
  const sim = await running(small);
  const { id } = sim.scene().balancers.find(({ name }) => name === "shop-ingress");
  await sim.faults.lockBalancer(id, 17 * 60_000);
  await sim.until("a stall", () => sim.condition().state === "stalled", "16m");
  expect(sim.condition().message).toMatch(new RegExp(`^shop-ingress: for over 15m: .*delete the load balancer ${id}$`));
  await sim.converge();
});

test("a load balancer whose address another has taken says so, and comes back once that is free", async () => {
  const sim = await running(small);
  const { compute, loadBalancers } = sim.cloud;
  const { id, portId } = sim.scene().balancers.find(({ name }) => name === "shop-ingress");
  const { address } = sim.cluster().status.endpoints.ingress;
  await loadBalancers.delete(id);
  await compute.deletePort(portId);
  const other = await compute.createPort({ name: "other", tags: {}, network: "front", address });
  await sim.until("a stall", () => sim.condition().state === "stalled", "2m");
  expect(sim.condition().message).toContain(`holds its address, ${address}. Free that address`);
  await compute.deletePort(other.id);
  await sim.converge();
  expect(sim.cluster().status.endpoints.ingress.address).toBe(address);
});

test("with no valid host, one port is reused, tries back off, and the port goes with the Machine", async () => {
  const sim = await running();
  await sim.faults.setNoValidHost(true);
  sim.change({ workers: [{ name: "main", replicas: 4 }] });
  await sim.run("8m");
  expect(sim.condition().message).toContain("No valid host");
  expect(callsTo(sim, "compute.createPort")).toHaveLength(1);
  expect(callsTo(sim, "compute.createServer").length).toBeGreaterThan(3);
  expect(callsTo(sim, "compute.createServer").length).toBeLessThan(12);

  sim.change({ workers: shop.workers });
  await sim.converge();
  expect(callsTo(sim, "compute.deletePort")).toHaveLength(1);
});

test.each(["lost", "late"])("creates whose replies are %s leave one of everything", async (fate) => {
  const sim = await running();
  sim.fate = ({ name }) => (/^(compute|loadBalancers|dns)\.create/.test(name) ? fate : "answered");
  sim.createCluster(shop, "blog");
  await sim.converge("blog");
  expect(sim.world.servers.list()).toHaveLength(20);
  expect(sim.world.ports.list()).toHaveLength(26);
});

test("credentials for another project stall the Provider, and nothing is replaced", async () => {
  const sim = await running();
  const other = new World({ clock: sim.clock, project: "other" });
  sim.cloudSeen = simulatedCloud(other);
  await sim.run("5m");
  sim.restartManager();
  await sim.run("5m");
  expect(sim.api.get(Providers, { name: "sim" }).status.conditions[0].reason).toBe("WrongProject");
  expect(sim.steps).toEqual([]);

  sim.cloudSeen = sim.cloud;
  await sim.converge();
  expect(sim.steps).toEqual([]);
});

test("a cloud that has lost sight of its servers is not believed while they answer", async () => {
  const sim = await running();
  sim.cloudSeen = { ...sim.cloud, compute: { ...sim.cloud.compute, listServers: async () => [] } };
  await sim.run("5m");
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "CloudDisagrees" });
  sim.cloudSeen = sim.cloud;
  await sim.converge();
  expect(sim.steps).toEqual([]);
});

test("healing halts while many nodes are silent, says so, and starts its timers again after", async () => {
  const sim = await running();
  const [last, ...others] = sim.servers("worker");
  for (const { id } of [last, ...others]) await sim.faults.stopKubelet(id);
  await sim.run("20m");
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "HealingHalted" });
  expect(sim.condition().message).toContain("3 of 3 machines");

  for (const { id } of others) await sim.faults.recover(id);
  await sim.run("110s");
  expect(sim.steps).toEqual([]);
  await sim.converge();
  expect(names(sim.servers("worker"))).toEqual([...names(others), "shop-main-4"]);
});

test("nothing is replaced while the API is away, however long", async () => {
  const sim = await running();
  const apiServers = sim.servers("control-plane");
  for (const { id } of apiServers) await sim.faults.isolate(id);
  await sim.run("20m");
  for (const { id } of apiServers) await sim.faults.recover(id);
  await sim.converge();
  expect(callsTo(sim, "compute.createServer")).toEqual([]);
});

test("a budget holds the drain of a live node and is named, but not of one that is off", async () => {
  const sim = await running();
  await sim.faults.deploy(sim.id(), { name: "web", replicas: 3, minAvailable: 3 });
  const [old] = sim.servers("worker");
  const pod = sim.scene().served.content.pods.find(({ node }) => node === old.name);
  sim.api.delete(Machines, { namespace: "default", name: old.name });
  await sim.run("10m");
  expect(sim.condition().message).toContain(`the pod default/${pod.name} is held by the PodDisruptionBudget web`);
  await sim.run("6m");
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "DisruptionBudget" });
  expect(old.state).toBe("running");

  await sim.faults.kill(old.id);
  await sim.converge("shop", "1m");
});

test("a new default in a template, or a new default image, replaces no machine", async () => {
  const sim = await running();
  const [{ spec }] = sim.machines();
  expect(templateHash({ ...spec.template, diskGiB: 20 })).toBe(templateHash(spec.template));

  sim.stopManager();
  for (const { metadata } of sim.api.list(MachinePools)) {
    sim.api.patch(MachinePools, metadata, { spec: { template: { diskGiB: 20 } } });
  }
  sim.api.patch(Providers, { name: "sim" }, { spec: { images: [{ name: "sim-1.33.4-patched", version: "1.33.4" }] } });
  sim.startManager();
  await confirmRest(sim);
  await sim.converge("shop", "1s");
  expect(callsTo(sim, "create machines")).toEqual([]);
});

test("calls that hang on one cluster slow no other", async () => {
  const sim = await running();
  const timeToReady = async (name) => {
    const began = sim.clock.now();
    sim.createCluster(shop, name);
    await sim.converge(name);
    return sim.clock.now() - began;
  };
  const alone = await timeToReady("blog");
  let hung = 0;
  sim.fate = ({ cluster }) => (cluster === sim.id("shop") && ++hung ? "hung" : "answered");
  sim.change({ workers: [{ name: "main", replicas: 30 }], etcd: { replicas: 5 } });
  expect(await timeToReady("wiki")).toBeLessThan(alone * 1.5);
  expect(hung).toBeGreaterThan(20);
});

test("every API server is new before any other machine is, and a minor is never skipped", async () => {
  const sim = await running({ version: "1.32.3" });
  expect(sim.change({ version: "1.34.3" })).toContain("one minor version at a time");
  sim.change({ version: "1.33.4" });
  const isNew = ({ tags }) => tags.version === "1.33.4";
  await sim.until("a new API server", () => sim.scene().behind(ports.api).some(isNew));

  // A pool that is added now starts on the old version.
  sim.change({ workers: [...shop.workers, { name: "extra" }] });
  await sim.until("the new pool", () => sim.boots.has("shop-extra-1"));
  expect(sim.boots.get("shop-extra-1").machine.spec.template.version).toBe("1.32.3");
  expect(sim.change({ version: "1.34.3" })).toContain("one minor version at a time");

  await sim.until("another new machine", () => sim.servers().some((s) => isNew(s) && s.tags.role !== "control-plane"));
  expect(sim.servers("control-plane").map(isNew)).toEqual([true, true]);
  await sim.converge();
  expect(sim.change({ version: "1.32.3" })).toContain("cannot downgrade");
});

test("going back a minor is refused once an API server answers, even before any node has joined", async () => {
  const sim = simulation();
  sim.fate = ({ name }) => (name === "allowJoin" ? "refused" : "answered");
  sim.createCluster();
  await sim.run("1m");
  expect(sim.change({ version: "1.32.3" })).toContain("cannot downgrade");
});

test("a step back that is admitted just as the first API server answers does not begin", async () => {
  const sim = simulation();
  sim.createCluster();
  await sim.until("the API", () => sim.scene().served);
  sim.stopManager();
  expect(sim.change({ version: "1.32.3" })).toBeUndefined();
  // Neither a machine nor a load balancer gets to report that it serves.
  sim.fate = ({ name }) => (/^patch (machines|loadbalancers)/.test(name) ? "refused" : "answered");
  sim.startManager();
  await untilReason(sim, "InvalidSpec", "1m");
  expect(sim.cluster().status.release.version).toBe("1.33.4");
});

test("a cluster that goes back before any API server has answered lets no newer kubelet join", async () => {
  const sim = simulation();
  sim.fate = ({ name }) => (name === "permitStart" ? "refused" : "answered");
  sim.createCluster();
  await sim.run("20s");
  expect(sim.change({ version: "1.32.3" })).toBeUndefined();
  await sim.run("20s");
  sim.fate = () => "answered";
  await sim.converge();
});

test("a cluster that has lost its quorum keeps its machines, and names the way out", async () => {
  const sim = await running();
  for (const { id } of sim.servers("etcd").slice(1)) await sim.cloud.compute.deleteServer(id);
  await untilReason(sim, "NoQuorum");
  await sim.run("20m");
  expect(sim.condition()).toMatchObject({ state: "stalled", message: expect.stringContaining("sendan restore shop") });
  expect(sim.writes.filter(({ to }) => to !== "manager")).toEqual([]);
});

test("members that fail their load balancer's check for a moment are healthy again long before the next survey", async () => {
  const sim = await running({ etcd: { replicas: 5 }, healing: { enabled: false } });
  const [{ leader, members }] = sim.scene().cluster.databases;
  await sim.faults.kill(members.find(({ id }) => id === leader).serverId);
  await sim.run("700ms");
  sim.api.patch(Providers, { name: "sim" }, { spec: { pollEvery: "40s" } });
  await untilReason(sim, "Electing", "1s");
  await sim.until("the new leader to be noticed", () => sim.condition().reason !== "Electing", "10s");
  expect(sim.condition().state).not.toBe("stalled");
});
