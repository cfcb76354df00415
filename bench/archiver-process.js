// The archiver of bench/archiver.js, in a process of its own so that its meters count nothing else.
import { getEachMessage, getOneMessage, sendMessage } from "execa";
import { Clusters } from "../dist/api/cluster.js";
import { Machines } from "../dist/api/machine.js";
import { Providers } from "../dist/api/provider.js";
import { createArchiver } from "../dist/archiver/index.js";
import { openStore } from "../dist/backups/index.js";
import { keysEntry } from "../dist/domain/keys.js";
import { base64 } from "../dist/kube/client/etcd-entries.js";
import { connectCluster } from "../dist/workload-cluster/kube/index.js";

const { count, host, keys, backups } = await getOneMessage();
const spec = Clusters.spec.parse({ version: "1.33.4" });
const clusters = Array.from({ length: count }, (_, index) => ({
  metadata: { namespace: "default", name: `cluster-${index}` },
  spec,
  status: { id: `id-${index}`, founded: true, endpoints: { api: { address: host } } },
}));
const machine = { metadata: {}, spec: { role: "etcd", template: spec }, status: { address: host, joined: true } };
const provider = { metadata: { name: "local" }, spec: { type: "local", backups } };
const secret = { metadata: {}, data: { [keysEntry]: base64(JSON.stringify({ keys })) } };

let writes = 0;
let isStoreAway = false;

/** As much of the manager's API as the archiver uses. */
const store = {
  get: (kind) => (kind === Providers ? provider : secret),
  list: (kind) => (kind === Clusters ? clusters : kind === Machines ? [machine] : []),
  async patch(_, { name }, patch) {
    writes++;
    const { status } = clusters.find(({ metadata }) => metadata.name === name);
    const merged = JSON.stringify({ ...status.archive, ...patch.status.archive });
    status.archive = JSON.parse(merged, (_, value) => value ?? undefined);
  },
  record: () => writes++,
  onChange() {},
};

function backupStore(settings) {
  const refuse = async (_, data) => {
    data.destroy();
    throw new Error("the store is away");
  };
  return { ...openStore(settings), ...(isStoreAway && { put: refuse }) };
}

const archiver = createArchiver({ store, installation: "bench", backupStore, connect: () => ({ connectCluster }) });

for await (const command of getEachMessage()) {
  if (command === "follow") archiver.follow();
  if (command === "lose the store") isStoreAway = true;
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  await sendMessage({
    cpuMs: (userCPUTime + systemCPUTime) / 1000,
    mebibytes: process.memoryUsage.rss() / 2 ** 20,
    peakMebibytes: maxRSS / 1024,
    writes,
    isFollowed: clusters.every(({ status }) => status.archive?.oldest && !status.archive.problem),
  });
}
