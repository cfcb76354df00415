// What the manager pays for being connected to one real cluster, which `sim` hides: many connections to the same one.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Clusters, clusterId } from "../dist/api/cluster.js";
import { systemNamespace } from "../dist/api/names.js";
import { distinctKinds } from "../dist/controllers/addon/manifests.js";
import { requireKeys } from "../dist/controllers/secrets.js";
import { packageRoot } from "../dist/host/paths.js";
import { Client } from "../dist/kube/client/client.js";
import { CachedStore } from "../dist/kube/client/store.js";
import { Secrets } from "../dist/kube/objects/kinds.js";
import { managerConnection } from "../dist/manager/embedded/index.js";
import { parseDuration, pause } from "../dist/time.js";
import { connectCluster } from "../dist/workload-cluster/kube/index.js";

const [copies, fleet, restMs] = [20, 860, 90_000];

/** The yardstick's clusters have 29 Nodes on average, and this one has three. */
const furtherNodes = 26;

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

function held() {
  collect();
  return { ...process.memoryUsage(), sockets: readdirSync("/proc/self/fd").length };
}

/** What one more cached copy of this JSON takes. */
function heapOf(text) {
  const before = held().heapUsed;
  const parsed = Array.from({ length: 1000 }, () => JSON.parse(text));
  return (held().heapUsed - before) / parsed.length;
}

/** It starts every watch that the controllers do. */
async function open(cluster, { authorities }) {
  const access = {
    clusterId: clusterId(cluster),
    apiAddress: cluster.status.endpoints.api.address,
    authorities: async () => authorities,
    certificateLifetimeMs: parseDuration(cluster.spec.certificateLifetime),
  };
  const connection = connectCluster(access, () => {});
  await connection.opened;
  await connection.addons.installed(distinctKinds(cluster.status.addons.installed.flatMap(({ kinds }) => kinds)));
  await connection.members.inventory();
  return connection;
}

export async function run({ sendan }) {
  await sendan("apply", "-f", join(packageRoot, "examples/cluster.yaml"), "--wait");
  const [manager, done] = [new Client(managerConnection()), new AbortController()];
  const store = new CachedStore(manager, [Clusters, { ...Secrets, onlyIn: systemNamespace }], console.error);
  await store.start(done.signal);
  const cluster = store.get(Clusters, { namespace: "default", name: "shop" });
  const keys = requireKeys(store, cluster);
  done.abort();
  await manager.close();

  // The first few pay for code and pools that all share.
  const connections = [];
  const openSome = async (count) => {
    for (let made = 0; made < count; made++) connections.push(await open(cluster, keys));
    await pause(5000);
    return held();
  };
  const [before, after] = [await openSome(5), await openSome(copies)];
  const usage = process.cpuUsage();
  await pause(restMs);
  const { user, system } = process.cpuUsage(usage);
  const nodeBytes = heapOf(JSON.stringify(connections[0].nodes.all()[0]));
  for (const connection of connections) connection.close();

  const each = (measure) => (after[measure] - before[measure]) / copies;
  const row = (measure, amount, unit) => ({
    measure: `a real cluster's connection: ${measure}`,
    value: `${amount.toPrecision(3)}${unit}`,
    note: `${Math.round(amount * fleet)}${unit} for ${fleet}`,
  });
  return [
    row("resident memory", each("rss") / 2 ** 20, " MiB"),
    row("of that, JavaScript objects", each("heapUsed") / 2 ** 20, " MiB"),
    row(`${furtherNodes} further Nodes in its cache`, (furtherNodes * nodeBytes) / 2 ** 20, " MiB"),
    row("sockets", each("sockets"), ""),
    row("share of a core at rest", (user + system) / 10 / restMs / connections.length, "%"),
  ];
}
