import { expect, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { oneOfEach } from "../support/sizes.js";
import { callsTo, running, simulation } from "./scenario.js";

const bare = { version: "1.33.4", provider: "sim" };
const zonesUsed = (sim, role) => sim.servers(role).map(({ zone }) => zone);

async function withDefaults(spec = {}) {
  const sim = simulation();
  sim.create(Clusters, "shop", { ...bare, ...spec });
  await sim.converge();
  return sim;
}

test("a Cluster that does not say outlasts the loss of a zone, and its spec stays as it was written", async () => {
  const sim = await withDefaults();
  expect(["etcd", "control-plane", "ingress"].map((role) => zonesUsed(sim, role).sort().join(""))).toEqual([
    "abc",
    "ab",
    "ab",
  ]);
  expect([sim.cluster().spec, sim.cluster().metadata.generation]).toEqual([Clusters.spec.parse(bare), 1]);

  for (const { id } of sim.servers().filter(({ zone }) => zone === "a")) await sim.cloud.compute.deleteServer(id);
  await sim.run("30s");
  await sim.converge();
  expect(zonesUsed(sim, "etcd").sort()).toEqual(["a", "b", "c"]);
});

test("sizes and zones that the spec gives hold", async () => {
  const sim = await withDefaults({ etcd: { replicas: 1 }, ingress: { zones: ["c"] } });
  expect([sim.servers("etcd").length, zonesUsed(sim, "ingress")]).toEqual([1, ["c", "c"]]);
});

test("after a machine has failed to start in its zone, the cloud chooses another", async () => {
  const sim = await withDefaults();
  await sim.faults.setNoValidHost(true);
  await sim.cloud.compute.deleteServer(sim.servers("ingress").find(({ zone }) => zone === "b").id);
  const tried = () => sim.machines("ingress").at(-1).spec.zone;
  await sim.until("a try outside the zone", () => tried() === undefined);
  await sim.faults.setNoValidHost(false);
  await sim.converge();
});

test("a cluster from before these defaults keeps its machines when its file is put back whole", async () => {
  const sim = await running(oneOfEach);
  const unsaid = { replicas: null };
  sim.api.patch(Clusters, sim.cluster().metadata, { status: { defaultReplicas: null } }, "status");
  sim.api.patch(Clusters, sim.cluster().metadata, { spec: { etcd: unsaid, controlPlane: unsaid, ingress: unsaid } });
  await sim.run("5m");
  expect(sim.cluster().spec.etcd.replicas).toBeUndefined();
  expect([sim.servers().length, callsTo(sim, "compute.createServer"), sim.condition().state]).toEqual([6, [], "ready"]);
});

test("members that come to share a hypervisor are reported until one of them is moved", async () => {
  const sim = await running();
  const [first, second] = sim.servers("etcd");
  for (const server of [first, second, ...sim.servers("worker"), sim.servers("ingress")[0]]) server.host = "one";
  await sim.run("1m");
  expect(sim.cluster().status.sharedHosts).toEqual([[first.name, second.name]]);
  second.host = "two";
  await sim.run("1m");
  expect(sim.cluster().status.sharedHosts).toBeUndefined();
});
