// Security groups, the load balancers of Services, and appliances.
import { expect, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { Tenants } from "../../src/api/tenant.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { installation } from "./manager.js";
import { confirmRest, leftovers } from "./outcome.js";
import { callsTo, purge, running, simulation, stepsFor, untilReason } from "./scenario.js";

const small = { etcd: { replicas: 1 }, controlPlane: { replicas: 1 }, ingress: { replicas: 1 } };
const stored = (sim, service, cluster = "shop") =>
  sim.scene(cluster).cluster.databases[0].content.services[`default/${service}`];
const shownAddress = (sim, ...which) => stored(sim, ...which).service.status?.loadBalancer.ingress[0]?.ip;
const serviceBalancers = (sim) => sim.world.balancers.list().filter(({ name }) => name.startsWith("service-"));
const openOnWorkers = (sim) =>
  sim.world.groups
    .list({ group: "worker" })[0]
    .rules.map(({ ports }) => [ports.first, ports.last].join("-"))
    .sort();
const notCalling = (sim, pattern, fate = "refused") => {
  sim.fate = ({ name }) => (pattern.test(name) ? fate : "answered");
};

async function exposed(spec = {}) {
  const sim = await running(small);
  await sim.expose("web", spec);
  await sim.converge();
  return sim;
}

async function deleteAll(sim) {
  sim.api.delete(Clusters, sim.cluster().metadata);
  await sim.until("the cluster to go", () => !sim.cluster());
  await purge(sim);
  return leftovers(sim);
}

test("no machine gets a port until its security groups exist, and the cluster says why", async () => {
  const sim = simulation();
  notCalling(sim, /securityGroups.create/);
  sim.createCluster();
  await sim.run("2m");
  expect(sim.condition().message).toContain("security groups: securityGroups.create");
  expect(
    sim.world.ports
      .list()
      .map(({ name }) => name)
      .sort(),
  ).toEqual(["shop-api", "shop-etcd", "shop-ingress"]);
  notCalling(sim, /^$/);
  await sim.converge();
});

test("groups that are made twice are cut back to one of each, and a cluster goes only after its groups", async () => {
  const sim = simulation();
  notCalling(sim, /securityGroups.create/, "late");
  sim.createCluster();
  await sim.converge();
  expect(callsTo(sim, "securityGroups.create").length).toBeGreaterThan(5);

  notCalling(sim, /securityGroups.delete/);
  sim.api.delete(Clusters, sim.cluster().metadata);
  await sim.run("2m");
  expect(sim.condition().message).toContain("security groups: securityGroups.delete");
  notCalling(sim, /^$/);
  expect(await deleteAll(sim)).toEqual([]);
});

test("an orphaned group is swept after the orphaned port that is in it", async () => {
  const sim = simulation();
  const { id } = await sim.cloud.securityGroups.create({ name: "lost", tags: { installation, owner: "groups" } });
  await sim.cloud.compute.createPort({
    name: "lost",
    tags: { installation, owner: "gone" },
    network: "back",
    groups: [id],
  });
  expect(leftovers(sim)).toEqual(Array(2).fill(expect.stringMatching(/ lost$/)));
  await sim.run("30s");
  expect(leftovers(sim)).toEqual([]);
});

test("a Service's load balancer follows its ports at the same address, rests, and goes with the cluster", async () => {
  const sim = await exposed();
  const address = shownAddress(sim, "web");
  await sim.expose("web", { ports: [{ port: 443, nodePort: 30443 }], loadBalancerSourceRanges: ["192.0.2.0/24"] });
  await confirmRest(sim);
  expect(serviceBalancers(sim)).toMatchObject([
    { address, listeners: [{ port: 443, memberPort: 30443 }], allowedSources: ["192.0.2.0/24"] },
  ]);
  expect(openOnWorkers(sim)).toEqual(["10256-10256", "30443-30443"]);
  expect(stored(sim, "web").events.map(({ reason }) => reason)).toEqual(["Ready"]);
  expect(callsTo(sim, "loadBalancers.create")).toHaveLength(1);
  expect(await deleteAll(sim)).toEqual([]);
});

test.each([
  ["Cluster", {}],
  ["Local", { healthCheckNodePort: 31000 }],
])("with the policy %s, a worker leaves a Service's load balancer before it is drained", async (_, spec) => {
  const sim = await exposed(spec);
  const old = sim.servers("worker");
  const whenCalled = [];
  sim.afterWrite = ({ name, args }) => {
    const members = serviceBalancers(sim)[0].members;
    const member = members.find((it) => it.name === args[0] || it.name === sim.world.servers.get(args[0])?.name);
    if (/^(cordon|compute.stopServer)$/.test(name)) whenCalled.push(member.draining);
  };
  sim.change({ workers: [{ name: "main", replicas: 3, flavor: "large" }] });
  await sim.converge();
  expect(old).toHaveLength(3);
  expect(whenCalled).toEqual(Array(old.length * 2).fill(true));
});

test("an API with source ranges also takes the manager and its own nodes, as they come and go", async () => {
  const sim = await running({ ...small, api: { sourceRanges: ["192.0.2.0/24"] } });
  const allowed = () =>
    sim.world.balancers
      .list()
      .find(({ name }) => name === "shop-api")
      .allowedSources.toSorted();
  sim.createCluster(small, "bank");
  await sim.converge("bank");
  sim.change({ workers: [{ name: "main", replicas: 2, flavor: "large" }] });
  await sim.converge();
  await confirmRest(sim);
  const nodes = ["control-plane", "ingress", "worker"].flatMap((role) => sim.servers(role));
  expect(allowed()).toEqual(["192.0.2.0/24", "100.64.0.1/32", ...nodes.map(({ address }) => `${address}/32`)].sort());
  sim.change({ api: null });
  await sim.converge();
  expect(allowed()).toEqual(["0.0.0.0/0"]);
});

test("the last worker can go, though a Service's load balancer has no other", async () => {
  const sim = await exposed();
  await sim.faults.deploy(sim.id(), { name: "web", replicas: 0 });
  sim.change({ workers: [] });
  await sim.converge();
  expect(serviceBalancers(sim)).toMatchObject([{ members: [] }]);
});

test("an unreachable API deletes no load balancer, even of a manager that is restored to before it", async () => {
  const sim = await running(small);
  const restoreManager = sim.api.backUp();
  for (const name of ["kept", "dropped"]) await sim.expose(name);
  await sim.converge();
  const [address, [apiServer]] = [shownAddress(sim, "kept"), sim.servers("control-plane")];
  sim.stopManager();
  await sim.faults.setService(sim.id(), "dropped");
  await sim.faults.freeze(apiServer.id);
  restoreManager();
  sim.startManager();
  await sim.run("90s");
  expect(serviceBalancers(sim)).toHaveLength(2);
  expect(openOnWorkers(sim)).toContain("30080-30080");

  await sim.faults.recover(apiServer.id);
  await sim.converge();
  expect(serviceBalancers(sim)).toMatchObject([{ address }]);
});

test.each([1, 2, 3])(
  "two clusters never pass their tenant's quota together, whatever is lost (seed %i)",
  async (seed) => {
    const sim = simulation({ seed });
    sim.create(Tenants, "default", { providers: ["sim"], quota: { loadBalancers: 3 } });
    const clusters = ["shop", "bank"];
    for (const name of clusters) sim.createCluster({}, name);
    for (const name of clusters) await sim.converge(name);
    const wishes = clusters.flatMap((cluster) => ["a", "b", "c"].map((service) => [service, cluster]));
    const served = () => wishes.filter((wish) => shownAddress(sim, ...wish));
    let most = 0;
    sim.afterWrite = () => {
      most = Math.max(most, sim.api.list(LoadBalancers).filter(({ spec }) => spec.service).length);
    };
    sim.slowness = 0.2;
    sim.fate = ({ name }) => (name === "create loadbalancers" ? sim.random.pick(["lost", "late"]) : "answered");
    for (const [service, cluster] of wishes) await sim.expose(service, {}, cluster);
    await sim.run("3m");
    expect([most, served().length]).toEqual([3, 3]);
    const waiting = wishes.find((wish) => !shownAddress(sim, ...wish));
    expect(stored(sim, ...waiting).events.at(-1).message).toContain("may have 3 load balancers, and has 3");

    sim.api.patch(Tenants, { name: "default" }, { spec: { quota: { loadBalancers: 5 } } });
    await sim.run("3m");
    expect([most, served().length]).toEqual([5, 5]);
  },
);

/** The world's load balancers of the kind `edge` are then to be found on the appliance, and there only. */
async function withAppliance() {
  const sim = simulation();
  const { compute, loadBalancers } = sim.cloud;
  const side = (kind) => {
    const only = (list) => async (tags) => (await list(tags)).filter((it) => it.tags.balancerKind === kind);
    return {
      compute: { ...compute, listPorts: only(compute.listPorts) },
      loadBalancers: { ...loadBalancers, list: only(loadBalancers.list) },
    };
  };
  sim.cloudSeen = { ...sim.cloud, ...side(undefined) };
  sim.appliance = side("edge");
  sim.appliance.compute.createPort = ({ balancerKind, ...request }) => compute.createPort(request);
  sim.api.create(Secrets, { metadata: { name: "edge", namespace: systemNamespace }, data: {} });
  const appliances = [{ name: "edge", secret: "edge", ranges: ["192.0.2.64/26"] }];
  sim.api.patch(Providers, { name: "sim" }, { spec: { appliances } });
  sim.createCluster({ loadBalancerKind: "edge" });
  await sim.converge();
  return sim;
}

test("a cluster that picks an appliance has all its load balancers there, and its groups let that in", async () => {
  const sim = await withAppliance();
  await sim.expose("web");
  await sim.converge();
  await confirmRest(sim);
  expect(sim.world.groups.list({ group: "worker" })[0].rules.map(({ from }) => from.range)).toEqual(
    Array(2).fill("192.0.2.64/26"),
  );
  await sim.appliance.compute.createPort({
    name: "lost",
    network: "front",
    tags: { installation, owner: "gone", balancerKind: "edge" },
  });
  await sim.run("30s");
  expect((await deleteAll(sim)).sort()).toEqual(["Secret edge"]);
  expect(callsTo(sim, "appliance.loadBalancers.delete")).toHaveLength(4);
  expect(sim.writes.filter(({ name }) => name.startsWith("loadBalancers."))).toEqual([]);
});

test("a silent appliance shows on its Provider, and other clusters go on healing", async () => {
  const sim = await withAppliance();
  sim.createCluster({}, "bank");
  await sim.converge("bank");
  notCalling(sim, /^appliance/);
  await sim.faults.kill(sim.servers("worker", "bank")[0].id);
  await sim.run("30s");
  await sim.converge("bank", "1m");
  expect(currentCondition(sim.api.get(Providers, { name: "sim" })).message).toContain(
    "The appliance edge cannot be used",
  );
  await untilReason(sim, "Retrying", "1m");
  notCalling(sim, /^$/);
  await sim.converge();
  expect(callsTo(sim, "appliance.loadBalancers.create")).toHaveLength(3);
});

test("a kind that the Provider does not have is refused, with those that it has", async () => {
  const sim = simulation();
  sim.createCluster({ loadBalancerKind: "edge" });
  await sim.until(
    "the refusal",
    () => /no kind of load balancer "edge". Choose from: cloud/.test(sim.condition().message),
    "1m",
  );
  expect(await deleteAll(sim)).toEqual([]);
});

test("a worker waits for a Service's load balancer that has taken it in, and has not reported that", async () => {
  const sim = await running();
  sim.fate = ({ name, args }) => (name === "patch loadbalancers" && args[1].status?.members ? "refused" : "answered");
  await sim.expose("web");
  await sim.run("20s");
  // Its controller cannot drain the worker yet either.
  await sim.faults.lockBalancer(sim.scene().balancers.at(-1).id, 20_000);
  sim.change({ workers: [{ name: "main", replicas: 2 }] });
  await sim.run("10s");
  expect(stepsFor(sim, "shop-main-3")).toEqual([]);
  sim.fate = () => "answered";
  await sim.converge();
});
