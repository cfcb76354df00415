import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { cloudContract, refusal } from "../../../test/support/contract.js";
import { workloadClusterContract } from "../../../test/support/workload-cluster-contract.js";
import { waitFor } from "../../time.js";
import { connectFaults } from "../remote/faults.js";
import { defaultTimings } from "./clock.js";
import { startSim } from "./daemon.js";
import { connectDrills, connectSim } from "./index.js";
import { simulatedClusterCalls } from "./inside.js";

const root = mkdtempSync(join(tmpdir(), "sendan-sim-"));
afterAll(() => rmSync(root, { recursive: true }));

const timings = Object.fromEntries(Object.keys(defaultTimings).map((name) => [name, 20]));
const start = (folder) => startSim(folder, { timings, onError: (error) => expect.soft(error).toBeUndefined() });

describe("the cloud drivers' contract", () => {
  let sim;
  beforeAll(async () => {
    sim = await start(join(root, "contract"));
  });
  afterAll(() => sim.stop());
  cloudContract(() => ({ cloud: connectSim(sim.endpoint).cloud, image: "sim-1.33.4", flavor: "small" }));
});

describe("the workload cluster's contract", () => {
  let sim;
  let subject;
  beforeAll(async () => {
    // Pods take their time to end, so that the tests see them ending.
    sim = await startSim(join(root, "cluster"), { timings: { ...timings, podStop: 60_000 }, onError: () => {} });
    const { cloud, connectCluster: connect } = connectSim(sim.endpoint);
    const drills = connectDrills(sim.endpoint);
    const first = await serve(cloud, 2379, { role: "etcd", founder: "true" });
    const second = await boot(cloud, "second", { role: "etcd" });
    const access = { clusterId: "c", apiAddress: (await serve(cloud, 6443, { role: "control-plane" })).front };
    const permit = (address) =>
      waitFor("etcd", async () => (await simulatedClusterCalls(sim.world).call("c", "permitStart", [address])).result);
    await permit(first.address);
    subject = {
      ...{ connect, access, etcdAddresses: [first.address, second.address] },
      startSecondMember: () => permit(second.address),
      bootWorker: async (name, id) => ({ name, id, ...(await boot(cloud, name, { role: "worker" })) }),
      deploy: (name, _, minAvailable) => drills.deploy("c", { name, replicas: 1, minAvailable }),
      expose: (name, type) => drills.setService("c", name, { type }),
    };
  });
  afterAll(() => sim.stop());
  workloadClusterContract(() => subject);
});

/** A machine of the cluster `c`. */
async function boot({ compute }, name, roleTags) {
  const named = { name, tags: { cluster: "c", ...roleTags } };
  const port = await compute.createPort({ ...named, network: "back" });
  const { id } = await compute.createServer({ ...named, portId: port.id, flavor: "small", image: "sim-1.33.4" });
  return { id, address: port.address };
}

/** The same, alone behind a load balancer. */
async function serve(cloud, port, roleTags) {
  const { compute, loadBalancers } = cloud;
  const named = { name: roleTags.role, tags: { cluster: "c", ...roleTags } };
  const own = await boot(cloud, named.name, roleTags);
  const front = await compute.createPort({ ...named, network: "front" });
  const { id } = await loadBalancers.create({ ...named, portId: front.id, listeners: [{ port, memberPort: port }] });
  const members = [{ name: named.name, address: own.address, draining: false }];
  await waitFor("the load balancer", () => loadBalancers.setMembers(id, members).then(() => true));
  return { ...own, front: front.address };
}

test("a connection follows its cluster through a join, a restart of the daemon and a fault", async () => {
  const folder = join(root, "restart");
  let sim = await start(folder);
  onTestFinished(() => sim.stop());
  const { cloud, connectCluster } = connectSim(sim.endpoint);
  const etcd = await serve(cloud, 2379, { role: "etcd", founder: "true" });
  const api = await serve(cloud, 6443, { role: "control-plane" });
  const changes = [];
  const workloadCluster = connectCluster({ clusterId: "c", apiAddress: api.front }, ({ of }) => changes.push(of));
  onTestFinished(() => workloadCluster.close());
  await waitFor("etcd to take its start", () => workloadCluster.etcd.permitStart(etcd.address));
  await waitFor("the API", () => !workloadCluster.unreachable());

  const joiner = { name: "control-plane", address: api.address, id: "one" };
  expect(workloadCluster.nodes.joinState(joiner)).toEqual({ mayJoin: false, awaitsCertificate: false });
  await workloadCluster.nodes.allowJoin(joiner);
  expect(workloadCluster.nodes.joinState(joiner)).toEqual({ mayJoin: true, awaitsCertificate: true });
  await workloadCluster.nodes.signCertificates({ ...joiner, address: etcd.address });
  expect(workloadCluster.nodes.joinState(joiner).awaitsCertificate).toBe(true);
  expect(workloadCluster.nodes.list()).toEqual([]);
  await workloadCluster.nodes.signCertificates(joiner);
  await waitFor("the Node", () => workloadCluster.nodes.get(joiner.name).ready);
  expect(changes).toContain("node");
  expect(workloadCluster.nodes.list()).toHaveLength(1);

  await sim.stop();
  await waitFor("the connection to miss the daemon", () => workloadCluster.unreachable());
  sim = await start(folder);
  await waitFor("the same Node", () => workloadCluster.nodes.get(joiner.name).ready);
  const again = { name: "again", tags: {}, network: "back", address: api.address };
  expect(await refusal(cloud.compute.createPort(again))).toBe("conflict");

  expect((await workloadCluster.etcd.state([etcd.address])).members).toHaveLength(1);
  await connectFaults(sim.endpoint).freeze(etcd.id);
  await waitFor("the API to go", () => workloadCluster.unreachable());
  expect(await workloadCluster.etcd.state([etcd.address])).toEqual({
    members: [],
    answering: [],
    full: false,
    corrupt: false,
  });
});

test.each([
  ['{"formatVersion":', /world.json is damaged\. Delete it/],
  ['{"formatVersion":2}', /has format 2, and this release reads 1/],
])("refuses the saved world %s", async (text, message) => {
  const folder = mkdtempSync(join(root, "bad-"));
  writeFileSync(join(folder, "world.json"), text);
  await expect(start(folder)).rejects.toThrow(message);
});
