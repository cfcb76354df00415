// What a real cluster loses with its etcd, and how long it takes to come back, by itself and to a chosen time.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Clusters } from "../dist/api/cluster.js";
import { Machines } from "../dist/api/machine.js";
import { homeFolder, packageRoot } from "../dist/host/paths.js";
import { Client } from "../dist/kube/client/client.js";
import { loadKubeconfig } from "../dist/kube/client/kubeconfig.js";
import { currentCondition } from "../dist/kube/objects/conditions.js";
import { ConfigMaps } from "../dist/kube/objects/kinds.js";
import { cloudFolder, managerConnection } from "../dist/manager/embedded/index.js";
import { connectCloud } from "../dist/providers/remote/client.js";
import { readEndpoint } from "../dist/providers/remote/endpoint.js";
import { pause, waitFor } from "../dist/time.js";

const shop = { namespace: "default", name: "shop" };
const labels = { bench: "minutes" };
const until = (what, probe) => waitFor(what, probe, { timeoutMs: 600_000, intervalMs: 200 });
const secondsSince = (time) => `${((Date.now() - time) / 1000).toFixed(1)} s`;

/** Writes ten times a second, and notes when each was acknowledged. */
async function write(client, acknowledged, goesOn) {
  for (; goesOn(); await pause(100)) {
    await client.create(ConfigMaps, {
      metadata: { namespace: "default", name: `note-${acknowledged.length}`, labels },
    });
    acknowledged.push(Date.now());
  }
}

export async function run({ sendan }) {
  await sendan("apply", "-f", join(packageRoot, "examples/cluster.yaml"), "--wait");
  const path = join(homeFolder(), "run", "shop.kubeconfig");
  await writeFile(path, (await sendan("kubeconfig", "shop", "--admin")).stdout, { mode: 0o600 });
  const [manager, client] = [new Client(managerConnection()), new Client(loadKubeconfig({ path }).connection)];
  const cluster = () => manager.get(Clusters, shop);
  await until("the first snapshot", async () => (await cluster()).status.archive?.oldest);

  const acknowledged = [];
  let isWriting = true;
  const writing = write(client, acknowledged, () => isWriting).catch(() => {});
  await until("some writes", () => acknowledged.length >= 100);
  const { compute } = connectCloud(readEndpoint(cloudFolder()));
  const lostAt = Date.now();
  for (const { status } of await manager.list(Machines, { labels: { "sendan.dev/role": "etcd" } }))
    await compute.deleteServer(status.serverId);
  await until("the restore", async () => (await cluster()).status.restore);
  isWriting = false;
  const last = acknowledged.length;
  // A list could come from an old API server's cache, but a write needs the new etcd.
  await until("the API", () => client.apply(ConfigMaps, { metadata: { namespace: "default", name: "probe" } }));
  const toApi = secondsSince(lostAt);
  await until("the cluster", async () => currentCondition(await cluster()).state === "ready");
  const toReady = secondsSince(lostAt);
  const countNotes = async () => (await client.list(ConfigMaps, { labels })).length;
  const kept = await countNotes();

  const askedAt = Date.now();
  await sendan("restore", "shop", "--at", new Date(acknowledged[50]).toISOString(), "--yes", "--wait");
  const toTime = secondsSince(askedAt);
  const then = await until("its notes", countNotes);
  if (then < 40 || then > 51) throw new Error(`the restore to the time of note 51 gave ${then} notes`);
  await Promise.all([manager.close(), client.close(), writing]);
  const lostMs = acknowledged[last - 1] - acknowledged[Math.min(kept, last) - 1];
  return [
    {
      measure: "every etcd machine destroyed: writes lost",
      value: `${(lostMs / 1000).toFixed(1)} s`,
      target: "60 s or less",
    },
    { measure: "from then to an API that answers", value: toApi },
    { measure: "from then to Ready, with every machine replaced", value: toReady },
    { measure: "sendan restore --at, to Ready", value: toTime },
  ];
}
