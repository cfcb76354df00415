// Two real processes of the controllers share a simulated fleet.

import { readFileSync, writeFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startApiServer } from "../../../test/support/api-server.js";
import { startServerProcess } from "../../../test/support/server-process.js";
import { oneOfEach } from "../../../test/support/sizes.js";
import { Clusters, clusterId } from "../../api/cluster.js";
import { Machines } from "../../api/machine.js";
import { clusterSelector, labels } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { packageRoot } from "../../host/paths.js";
import { Transport } from "../../kube/client/transport.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { Events, Leases } from "../../kube/objects/kinds.js";
import { defaultTimings } from "../../providers/sim/clock.js";
import { startSim } from "../../providers/sim/daemon.js";
import { waitFor } from "../../time.js";
import { webhookConnection } from "../embedded/connection.js";
import { installObjects, publishEndpoint } from "../embedded/contents.js";
import { choosePorts } from "../embedded/ports.js";
import { certFile, keyFile } from "../embedded/state.js";
import { shardLease } from "./shard.js";

const ref = (name: string) => ({ namespace: "default", name });
const shards = {};
let server, client, sim;

async function startShard(shard: string) {
  const { state, connection } = server;
  const folder = join(state.folder, shard);
  const port = shard === "default" ? state.ports.webhook : (await choosePorts()).webhook;
  const holder = (name) => ({ cert: certFile(state, name), key: keyFile(state, name) });
  const settings = {
    server: connection.server,
    ca: certFile(state, "ca"),
    ...holder("controllers"),
    shard,
    leaseSeconds: 15,
  };
  await mkdir(folder, { recursive: true });
  writeFileSync(join(folder, "settings"), JSON.stringify({ ...settings, webhook: { port, ...holder("webhook") } }));
  const argv = [process.execPath, join(packageRoot, "dist/manager/main.js"), "--settings", "settings"];
  const { stop } = startServerProcess(argv, folder);
  const log = () => readFileSync(join(folder, "log"), "utf8");
  shards[shard] = { stop, log, page: new Transport(webhookConnection({ ...state, ports: { webhook: port } })) };
  await waitFor(`the shard ${shard}`, () => log().includes("the controllers are running"));
}

beforeAll(async () => {
  server = await startApiServer();
  client = server.client;
  await installObjects(client, server);
  const timings = Object.fromEntries(Object.keys(defaultTimings).map((name) => [name, 50]));
  sim = await startSim(join(server.state.folder, "sim"), { timings });
  await publishEndpoint(client, "sim", sim.endpoint);
  await client.create(Providers, { metadata: { name: "sim" }, spec: { type: "sim", pollEvery: "1s" } });
  await Promise.all(["default", "east"].map(startShard));
});

afterAll(async () => {
  for (const { stop, page } of Object.values(shards)) await Promise.all([stop(), page.close()]);
  await sim?.stop();
  await server?.stop();
});

const eventually = (what, probe) => waitFor(what, probe, { timeoutMs: 180_000 });
const relabel = (name, shard) => client.patch(Clusters, ref(name), { metadata: { labels: { [labels.shard]: shard } } });
const machinesOf = (name) => client.list(Machines, clusterSelector(ref(name)));

function untilReady(name: string, also = (_) => true) {
  return eventually(`${name} to be Ready`, async () => {
    const cluster = await client.get(Clusters, ref(name));
    return currentCondition(cluster).state === "ready" && also(cluster) && cluster;
  });
}

async function killWorker(name: string) {
  const { metadata, status } = (await machinesOf(name)).find(({ spec }) => spec.role === "worker");
  const server = sim.world.servers.get(status.serverId);
  sim.world.change(server.tags.cluster, () => Object.assign(server, { state: "stopped" }));
  return () => eventually(`${metadata.name} to go`, async () => !(await client.get(Machines, metadata)));
}

test("each shard has its own Lease, and makes, heals and counts only its own clusters", async () => {
  const spec = { version: "1.33.4", provider: "sim", ...oneOfEach, workers: [{ name: "main", replicas: 3 }] };
  await eventually("the webhook", () => client.create(Clusters, { metadata: ref("plain"), spec }));
  await client.create(Clusters, { metadata: { ...ref("eastern"), labels: { [labels.shard]: "east" } }, spec });
  await untilReady("plain");
  expect((await untilReady("eastern")).status.shard).toBe("east");
  await (await killWorker("eastern"))();

  for (const [shard, own, other] of [
    ["default", "plain", "eastern"],
    ["east", "eastern", "plain"],
  ]) {
    expect((await client.get(Leases, shardLease(shard))).spec.holderIdentity).toBeTruthy();
    expect(shards[shard].log()).toContain(`created ${own}-main-3`);
    expect(shards[shard].log()).not.toContain(`created ${other}-main-`);
    expect(shards[shard].log()).not.toContain(`${other}-main-4`);
    const page = await shards[shard].page.text({ path: "/metrics" });
    expect(page.match(/(?<=^sendan_cluster_condition.*cluster=")\w+/gm)).toEqual([own]);
  }
});

test("a cluster that is handed over in the middle of an upgrade has each machine replaced once", async () => {
  await client.patch(Clusters, ref("plain"), { spec: { version: "1.34.3" } });
  await eventually("a new worker", () => client.get(Machines, ref("plain-main-4")));
  await relabel("plain", "east");
  const cluster = await untilReady("plain", ({ status }) => status.shard === "east" && status.version === "1.34.3");

  const names = ["control-plane-2", "etcd-2", "ingress-2", "main-4", "main-5", "main-6"].map((name) => `plain-${name}`);
  expect((await machinesOf("plain")).map(({ metadata }) => metadata.name)).toEqual(names);
  expect(
    sim.world.servers
      .list({ cluster: clusterId(cluster) })
      .map(({ name }) => name)
      .sort(),
  ).toEqual(names);
  expect(shards.east.log()).toContain("took the cluster over");
});

test("a label that names no running shard is reported, and the cluster is still looked after", async () => {
  await relabel("plain", "esat");
  const [event] = await eventually("a warning", async () => {
    const events = await client.list(Events, { fields: "reason=NoSuchShard" });
    return events.length > 0 && events;
  });
  expect(event.message).toContain('no shard "esat" is running, so it stays with "east"');
  await (await killWorker("plain"))();
  await relabel("plain", null);
  await untilReady("plain", ({ status }) => status.shard === "default");
});

test("when a shard dies only its clusters wait, and another takes them once their label says so", async () => {
  await untilReady("eastern");
  await shards.east.stop();
  const [eastern, plain] = [await killWorker("eastern"), await killWorker("plain")];
  await plain();
  expect((await machinesOf("eastern")).map(({ status }) => status.health)).toEqual(Array(6).fill("healthy"));

  await relabel("eastern", null);
  await eastern();
  await untilReady("eastern", ({ status }) => status.shard === "default");
});
