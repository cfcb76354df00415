// Clouds that are short of load balancers, have OVN's, lack DNS, or lose a zone.
import { expect, test } from "vitest";
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { Providers } from "../../src/api/provider.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { confirmRest } from "./outcome.js";
import { names, running, shop, simulation } from "./scenario.js";

const choose = (sim, etcdAccess: string) => sim.api.patch(Providers, { name: "sim" }, { spec: { etcdAccess } });
const balancer = (sim, name: string) => sim.api.get(LoadBalancers, { namespace: "default", name });
const untilReady = (sim) => sim.until("Ready", () => sim.condition().state === "ready");

function describeAs(sim, facts: object) {
  sim.cloudSeen = { ...sim.cloud, describe: async () => ({ ...(await sim.cloud.describe()), ...facts }) };
}

async function direct(spec = {}) {
  const sim = simulation();
  choose(sim, "direct");
  sim.createCluster({ ...shop, ...spec });
  await sim.converge();
  return sim;
}

test("with direct etcd a cluster has two load balancers, and its API servers outlive every member that they began with", async () => {
  const sim = await direct({ etcd: { replicas: 1 } });
  expect(names(sim.world.balancers.list()).sort()).toEqual(["shop-api", "shop-ingress"]);
  expect(sim.boots.get("shop-control-plane-1").cluster.directEtcd).toBe(true);
  const [apiServers, members] = [names(sim.servers("control-plane")), names(sim.servers("etcd"))];

  sim.change({ etcd: { quotaMiB: 4096 } });
  const isReplaced = () => !names(sim.servers("etcd")).some((name) => members.includes(name));
  await sim.until("a new member", () => (sim.scene().served ? isReplaced() : sim.violate("the API is away")));
  await sim.converge();
  expect(names(sim.servers("control-plane"))).toEqual(apiServers);
  await confirmRest(sim);
});

test("a member of a direct etcd is not removed while an API server that has clients knows no other", async () => {
  const sim = await direct({ etcd: { replicas: 1 } });
  sim.fate = ({ name }) => (/routesAt|setRoutes/.test(name) ? "refused" : "answered");
  sim.change({ etcd: { quotaMiB: 4096 } });
  await sim.run("5m");
  expect(currentCondition(balancer(sim, "shop-etcd")).reason).toBe("NoEtcdRoutes");
  expect(sim.scene().served.members).toHaveLength(2);
  sim.fate = () => "answered";
  await sim.converge();
});

test("a direct etcd serves on when a member dies while the manager is away", async () => {
  const sim = await direct();
  sim.stopManager();
  await sim.cloud.compute.stopServer(sim.servers("etcd")[0].id, { force: true });
  await sim.run("1m");
  expect(sim.scene().served).toBeDefined();
});

test("a running cluster keeps etcd's load balancer, and all its machines, when its Provider turns direct", async () => {
  const sim = await running();
  const before = names([...sim.servers(), ...sim.world.balancers.list()]);
  choose(sim, "direct");
  await confirmRest(sim);
  sim.api.delete(LoadBalancers, balancer(sim, "shop-etcd").metadata);
  await sim.run("1m");
  await sim.converge();
  expect(names([...sim.servers(), ...sim.world.balancers.list()])).toEqual(before);
});

test("where load balancers pass clients through, security groups let in exactly whom each of them admits", async () => {
  const sim = simulation();
  describeAs(sim, { balancersPassThrough: true });
  choose(sim, "direct");
  await sim.run("10s");
  sim.createCluster({ api: { sourceRanges: ["10.1.0.0/16"] } });
  await untilReady(sim);
  await sim.expose("public");
  await sim.expose("private", { ports: [{ port: 80, nodePort: 30_082 }], loadBalancerSourceRanges: ["10.2.0.0/16"] });
  await sim.run("2m");
  const admitted = (group: string) =>
    sim.world.groups
      .list({ group })[0]
      .rules.flatMap(({ from, ports }) =>
        from.range || from === "balancers" ? `${from.range} ${ports.first}-${ports.last}` : [],
      )
      .sort();
  const own = (name: RegExp) =>
    sim.api.list(LoadBalancers).find(({ metadata, spec }) => name.test(spec.service?.name ?? metadata.name));
  const expectRules = () => {
    const api = ["10.1.0.0/16", "100.64.0.1/32", `${own(/api/).status.address}/32`];
    expect(admitted("control-plane")).toEqual([...new Set(api)].map((range) => `${range} 6443-6443`).sort());
    expect(admitted("ingress")).toEqual(["0.0.0.0/0 443-443", "0.0.0.0/0 80-80"]);
    expect(admitted("worker")).toEqual([
      "0.0.0.0/0 30080-30080",
      "10.2.0.0/16 30082-30082",
      `${own(/private/).status.address}/32 30082-30082`,
    ]);
    expect(admitted("etcd")).toEqual([]);
  };
  expectRules();
  for (const { allowedSources, listeners } of sim.world.balancers.list())
    expect([allowedSources, listeners.some(({ proxyProtocol }) => proxyProtocol)]).toEqual([["0.0.0.0/0"], false]);

  // Clients are not shut out while a load balancer's resource is made again.
  sim.writes.length = 0;
  sim.api.delete(LoadBalancers, own(/api/).metadata);
  await sim.run("1m");
  expect(sim.writes.filter(({ name }) => name.includes("setRules"))).toEqual([]);
  expectRules();

  await sim.expose("public", { loadBalancerSourceRanges: ["10.3.0.0/16"] });
  await sim.run("10s");
  expect(admitted("worker").filter((rule) => /^(0\.|10\.3)/.test(rule))).toEqual(["10.3.0.0/16 30080-30080"]);
  await confirmRest(sim);
});

test("without DNS a cluster is Ready with no record, and its load balancers say which to make", async () => {
  const sim = simulation();
  describeAs(sim, { manualDns: true });
  await sim.run("10s");
  sim.createCluster();
  await untilReady(sim);
  await confirmRest(sim);
  expect(sim.world.records.list()).toEqual([]);
  const { status } = balancer(sim, "shop-ingress");
  expect(currentCondition(balancer(sim, "shop-ingress")).message).toContain(
    `point shop.default.sim.test and *.shop.default.sim.test at ${status.address}`,
  );
});

test("a cluster with a zone that is down still takes changes, and grows in its other zones", async () => {
  const workers = (replicas: number) => ({ workers: [{ name: "main", replicas, zones: ["a", "b"] }] });
  const sim = await running(workers(2));
  describeAs(sim, { zones: ["b", "c"], downZones: ["a"] });
  await sim.run("10s");
  expect(sim.change(workers(4))).toBeUndefined();
  await sim.converge();
  expect(
    sim
      .servers("worker")
      .map(({ zone }) => zone)
      .sort(),
  ).toEqual(["a", "b", "b", "b"]);
});
