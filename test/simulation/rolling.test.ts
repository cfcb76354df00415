import { expect, onTestFinished, test, vi } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { adminKubeconfigSecret, annotations } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { expiryOf } from "../../src/bootstrap/pki.js";
import { planFor } from "../../src/domain/plan.js";
import { Secrets, secretText } from "../../src/kube/objects/kinds.js";
import { callsTo, names, running, shop, simulation, stepsFor, untilReason } from "./scenario.js";

test.each(["etcd", "control-plane", "ingress", "worker"])("a killed %s machine is replaced at once", async (role) => {
  const sim = await running();
  const [victim] = sim.servers(role);
  await sim.faults.kill(victim.id);
  await sim.converge("shop", "30s");
  expect(callsTo(sim, "compute.createServer")).toHaveLength(1);
});

test.each([
  ["freeze", "etcd"],
  ["isolate", "control-plane"],
  ["freeze", "ingress"],
  ["stopKubelet", "worker"],
  ["fillDisk", "worker"],
])("after %s, a %s machine is replaced, but only once its time is up", async (fault, role) => {
  const sim = await running();
  await sim.faults[fault](sim.servers(role)[0].id);
  await sim.run("115s");
  expect(sim.steps).toEqual([]);
  await sim.converge("shop", "2m");
  expect(callsTo(sim, "compute.createServer")).toHaveLength(1);
});

test("a lone control-plane machine that freezes is replaced", async () => {
  const sim = await running({ controlPlane: { replicas: 1 } });
  await sim.faults.freeze(sim.servers("control-plane")[0].id);
  await sim.converge("shop", "5m");
  expect(callsTo(sim, "compute.createServer")).toHaveLength(1);
});

test("etcd goes from 1 to 3 to 5 members and back, with its data", async () => {
  const sim = await running({ etcd: { replicas: 1 } });
  for (const replicas of [3, 5, 3, 1]) {
    sim.change({ etcd: { replicas } });
    await sim.converge();
    expect(sim.scene().served.members).toHaveLength(replicas);
  }
  expect(names(sim.scene().served.content.workloads)).toEqual(["web"]);
});

test("a healthy etcd leader is replaced by adding, promoting, handing over and removing", async () => {
  const sim = await running();
  sim.api.delete(Machines, { namespace: "default", name: "shop-etcd-1" });
  await sim.converge();
  const order = sim.steps.map((step) => step.do).filter((step) => /learner|leader|remove-member/.test(step));
  expect([...new Set(order)]).toEqual(["add-learner", "promote-learner", "move-leader", "remove-member"]);
});

test("scaling in takes the unhealthy and the outdated before the newest", async () => {
  const sim = await running({ workers: [{ name: "main", replicas: 5 }] });
  const [first, second, ...rest] = sim.servers("worker").sort((a, b) => a.name.localeCompare(b.name));
  await sim.faults.fillDisk(first.id);
  await sim.run("10s");
  sim.stopManager();
  sim.api.delete(Machines, { namespace: "default", name: second.name });
  sim.change({ workers: [{ name: "main", replicas: 3 }], paused: true });
  sim.startManager();
  sim.change({ paused: false });
  await sim.converge();
  expect(names(sim.servers("worker")).sort()).toEqual(names(rest));
});

test("a pool spreads over its zones, and its machines get its labels and taints", async () => {
  const sim = await running();
  const taints = [{ key: "gpu", effect: "NoSchedule" }];
  const gpu = { name: "gpu", zones: ["a", "b", "c"], labels: { kind: "gpu" }, taints };
  const spread = async (replicas) => {
    sim.change({ workers: [...shop.workers, { ...gpu, replicas }] });
    await sim.converge();
    return sim.servers("worker").flatMap(({ zone }) => zone ?? []);
  };
  expect((await spread(6)).sort().join("")).toBe("aabbcc");
  expect((await spread(3)).sort().join("")).toBe("abc");
  const { name, zone } = sim.servers("worker").find((server) => server.zone);
  const labels = { kind: "gpu", "topology.kubernetes.io/zone": zone, "sendan.dev/role": "worker" };
  expect(sim.scene().served.content.nodes[name].labels).toMatchObject(labels);
  expect(sim.boots.get(name).machine.spec.template.taints).toEqual(taints);

  sim.change({ workers: shop.workers });
  await sim.converge();
});

test.each([
  ["image", "sim-1.33.4-patched", "sim-1.33.4-patched", null],
  ["version", "1.34.3", "sim-1.34.3", "1.33.4"],
])("a new %s that never starts stalls the roll, and putting it back recovers", async (field, to, image, back) => {
  const sim = await running();
  const old = names(sim.servers());
  await sim.faults.setBadImages([image]);
  sim.change({ [field]: to });
  await untilReason(sim, "MachinesDoNotStart");
  await sim.run("15m");
  expect(sim.condition().state).toBe("stalled");
  expect(sim.cluster().status.machines).toBe("10/10");

  expect(sim.change({ [field]: back })).toBeUndefined();
  await sim.converge("shop", "2m");
  expect(names(sim.servers())).toEqual(old);
});

test("a new image alone replaces every machine once", async () => {
  const sim = await running();
  sim.change({ image: "sim-1.33.4-patched" });
  await sim.converge();
  expect(callsTo(sim, "compute.createServer")).toHaveLength(10);
});

test("a paused cluster is reported on but left alone, and carries on when resumed", async () => {
  const sim = await running();
  sim.change({ version: "1.34.3" });
  await sim.until("the roll", () => sim.servers().length > 10);
  sim.change({ paused: true });
  await sim.run("5s");
  const before = sim.steps.length;
  await sim.faults.kill(sim.servers("worker")[0].id);
  await sim.run("30m");
  expect(sim.steps.slice(before)).toEqual([]);
  expect(sim.machines("worker").map(({ status }) => status.health)).toContain("dead");
  expect(sim.condition().message).toContain("sendan resume shop");
  sim.change({ paused: false });
  await sim.converge();
});

test("an upgrade names the removed APIs in use, and waits to be told to go on", async () => {
  const sim = await running();
  await sim.faults.useDeprecatedApi(sim.id(), "example.test/v1beta1 widgets", 34);
  await sim.faults.useDeprecatedApi(sim.id(), "example.test/v1beta2 gadgets", 35);
  sim.change({ version: "1.34.3" });
  await sim.run("5m");
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "RemovedApisInUse" });
  expect(sim.condition().message).toContain("still use example.test/v1beta1 widgets, which 1.34.3");
  expect(sim.steps.map((step) => step.do)).toEqual(["record-deprecated-apis"]);

  const metadata = { annotations: { [annotations.allowRemovedApis]: "1.34.3" } };
  sim.api.patch(Clusters, sim.cluster().metadata, { metadata });
  await sim.converge();
});

test("an upgrade is held up by a removed API whose use the API servers have forgotten", async () => {
  const sim = await running({}, { pollEvery: "30s" });
  await sim.faults.useDeprecatedApi(sim.id(), "example.test/v1beta1 widgets", 34);
  await sim.until("its use to be recorded", () => sim.cluster().status.deprecatedApis, "16m");
  sim.scene().cluster.deprecatedApis = {};
  sim.restartManager();
  sim.change({ version: "1.34.3" });
  await sim.run("1m");
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "RemovedApisInUse" });
});

test("add-ons move to a new version only after every API server has", async () => {
  const sim = await running();
  const image = () => sim.scene().database.content.addons["DaemonSet/kube-system/agent"].object.spec.image;
  sim.change({ version: "1.34.3" });
  await sim.until("the new add-on", () => image() === "agent:1.34.3");
  expect(sim.servers("control-plane").map(({ tags }) => tags.version)).toEqual(["1.34.3", "1.34.3"]);
});

test("machines, tokens and authorities are all renewed before they expire", async () => {
  const sim = simulation({ pollEvery: "20s" });
  const wallClock = vi.spyOn(Date, "now").mockImplementation(sim.clock.now);
  onTestFinished(() => wallClock.mockRestore());
  sim.createCluster({ certificateLifetime: "12m" });
  await sim.converge();
  const [{ keys: first }] = sim.boots.values();

  for (let minute = 0; minute < 125; minute++) {
    await sim.run("1m");
    const token = secretText(sim.api.get(Secrets, adminKubeconfigSecret(sim.cluster().metadata)));
    const held = sim.servers().map(({ name }) => expiryOf(sim.boots.get(name).keys.authorities.etcd.cert));
    const expiries = [Date.parse(token.expires), Date.parse(sim.cluster().status.certificatesExpire), ...held];
    expect(Math.min(...expiries) - sim.clock.now()).toBeGreaterThan(120_000);
  }
  const { keys: last } = [...sim.boots.values()].at(-1);
  expect(expiryOf(first.authorities.cluster.cert)).toBeLessThan(sim.clock.now());
  expect(last.authorities.cluster.key).toBe(first.authorities.cluster.key);
});

test.each([
  ["nothing", { backup: { keep: 3 } }],
  ["a version", { version: "1.34.3" }],
  ["sizes", { etcd: { replicas: 5 }, ingress: { replicas: 1 }, workers: [{ name: "main", replicas: 2 }] }],
  ["a flavor and a size", { workers: [{ name: "main", replicas: 4, flavor: "large" }] }],
  ["a version and a size", { version: "1.34.3", workers: [{ name: "main", replicas: 2 }] }],
  ["one pool for another", { workers: [{ name: "next", replicas: 2 }] }],
])("the plan for a change of %s is what then happens", async (_, change) => {
  const sim = await running();
  const plans = planFor(sim.changed(change), sim.api.get(Providers, { name: "sim" }), sim.machines(), sim.clock.now());
  const before = names(sim.servers());
  sim.change(change);
  await sim.converge();

  const gone = before.filter((name) => stepsFor(sim, name).includes("delete-server"));
  expect(gone.sort()).toEqual(plans.flatMap(({ replace, remove }) => [...names(replace), ...remove]).sort());
  const made = plans.reduce((sum, { create, replace }) => sum + create + replace.length, 0);
  expect(callsTo(sim, "compute.createServer")).toHaveLength(made);
});
