// What the archiver costs for clusters at rest. It follows one real etcd many times over, each time as another cluster,
// while that etcd is written to as the one of a resting cluster of 29 Nodes is. The manager's objects are in memory.
import { randomBytes, randomInt } from "node:crypto";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { Clusters } from "../dist/api/cluster.js";
import { Machines } from "../dist/api/machine.js";
import { Providers } from "../dist/api/provider.js";
import { createArchiver } from "../dist/archiver/index.js";
import { openStore } from "../dist/backups/index.js";
import { etcdCommand, memberFiles } from "../dist/bootstrap/etcd.js";
import { clusterKeys } from "../dist/bootstrap/keys.js";
import { keysEntry } from "../dist/domain/keys.js";
import { etcdProgram } from "../dist/images/machine.js";
import { base64 } from "../dist/kube/client/etcd-entries.js";
import { Transport } from "../dist/kube/client/transport.js";
import { sum } from "../dist/rightsize/statistics.js";
import { pause, waitFor } from "../dist/time.js";
import { managerIdentity } from "../dist/workload-cluster/kube/identity.js";
import { connectCluster } from "../dist/workload-cluster/kube/index.js";

const [fleet, nodes, restMs, dayMs] = [860, 29, 480_000, 86_400_000];
const host = `127.${randomInt(1, 255)}.${randomInt(1, 255)}.1`;

async function startEtcd(keys, folder) {
  for (const [path, text] of Object.entries(await memberFiles(keys, "1d", host, [host]))) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), text);
  }
  const [, ...flags] = etcdCommand({ name: host, host, members: [[host, host]], token: "bench" }, "new", 256);
  const local = flags.map((flag) => flag.replace("0.0.0.0", host).replace(/=\/(etc|var)/, `=${folder}/$1`));
  const etcd = execa(await etcdProgram(), local, { stdio: "ignore", reject: false, killSignal: "SIGKILL" });
  return () => etcd.kill() && etcd;
}

/** Each kubelet renews its Lease every 10 s, and reports its Node every five minutes. Two leaders renew every 2 s. */
async function beat(put, signal) {
  const description = randomBytes(3000).toString("hex");
  const putNode = (node) => put(`minions/node-${node}`, description + randomBytes(100).toString("hex"));
  for (let node = 0; node < nodes; node++) await putNode(node);
  for (let second = 0; !signal.aborted; second++, await pause(1000, signal)) {
    for (let node = second % 10; node < nodes; node += 10)
      await put(`leases/kube-node-lease/node-${node}`, `${second}`);
    await put(`leases/kube-system/leader-${second % 2}`, `${second}`);
    if (second % 10 === 0 && (second / 10) % 30 < nodes) await putNode((second / 10) % 30);
  }
}

/** As much of the manager's API as the archiver uses. It counts the writes. */
function managerWith(count, keys, backups) {
  const spec = Clusters.spec.parse({ version: "1.33.4" });
  const clusters = Array.from({ length: count }, (_, index) => ({
    metadata: { namespace: "default", name: `cluster-${index}` },
    spec,
    status: { id: `id-${index}`, founded: true, endpoints: { api: { address: host } } },
  }));
  const machine = { metadata: {}, spec: { role: "etcd", template: spec }, status: { address: host, joined: true } };
  const provider = { metadata: { name: "local" }, spec: { type: "local", backups } };
  const secret = { metadata: {}, data: { [keysEntry]: base64(JSON.stringify({ keys })) } };
  const store = {
    writes: 0,
    get: (kind) => (kind === Providers ? provider : secret),
    list: (kind) => (kind === Clusters ? clusters : kind === Machines ? [machine] : []),
    async patch(_, { name }, patch) {
      store.writes++;
      const { status } = clusters.find(({ metadata }) => metadata.name === name);
      status.archive = JSON.parse(
        JSON.stringify({ ...status.archive, ...patch.status.archive }),
        (_, value) => value ?? undefined,
      );
    },
    record: () => store.writes++,
    onChange() {},
  };
  return { store, isFollowed: () => clusters.every(({ status }) => status.archive?.oldest && !status.archive.problem) };
}

export async function run({ clusters = 200 }) {
  const count = Number(clusters);
  const [folder, keys, done] = [
    await mkdtemp(join(tmpdir(), "sendan-bench-")),
    await clusterKeys(dayMs),
    new AbortController(),
  ];
  const stopEtcd = await startEtcd(keys, folder);
  const credentials = managerIdentity(
    { authorities: async () => keys.authorities, certificateLifetimeMs: dayMs },
    "etcd",
  );
  const etcd = new Transport({ server: `https://${host}:2379`, credentials });
  const put = (path, text) =>
    etcd.json({ method: "POST", path: "/v3/kv/put", body: { key: base64(`/registry/${path}`), value: base64(text) } });
  const backups = { directory: join(folder, "store") };
  const { store, isFollowed } = managerWith(count, keys, backups);
  const archiver = createArchiver({ store, installation: "bench", connect: () => ({ connectCluster }) });
  const meters = async () => {
    const { user, system } = process.cpuUsage();
    const files = await openStore(backups).list("");
    return {
      cpuMs: (user + system) / 1000,
      writes: store.writes,
      files: files.length,
      bytes: sum(files.map(({ bytes }) => bytes)),
    };
  };
  let beating;
  try {
    await waitFor("etcd", () => put("namespaces/default", "default"));
    beating = beat(put, done.signal);
    await pause(10_000);
    const memoryBefore = process.memoryUsage.rss();
    archiver.follow();
    await waitFor("every cluster's first snapshot", isFollowed, { timeoutMs: 600_000 });
    const before = await meters();
    await pause(restMs);
    const [memory, after] = [process.memoryUsage.rss() - memoryBefore, await meters()];
    if (!isFollowed()) throw new Error("the archiver fell behind");

    const aDay = (meter) => ((after[meter] - before[meter]) / restMs) * dayMs;
    const row = (measure, all, unit = "") => ({
      measure: `the archiver, for a cluster at rest: ${measure}`,
      value: `${(all / count).toPrecision(3)}${unit}`,
      note: `${Math.round((all / count) * fleet)}${unit} for ${fleet}`,
    });
    return [
      row("share of a core, with the writer's", (100 * aDay("cpuMs")) / dayMs, "%"),
      row("resident memory", memory / 2 ** 20, " MiB"),
      row("writes to the manager's API a day", aDay("writes")),
      row("segments a day", aDay("files")),
      row("their size a day", aDay("bytes") / 2 ** 20, " MiB"),
    ];
  } finally {
    done.abort();
    await Promise.allSettled([beating, archiver.close()]);
    await Promise.all([etcd.close(), stopEtcd()]);
    await rm(folder, { recursive: true, force: true });
  }
}
