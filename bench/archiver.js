// What the archiver costs for clusters at rest. It follows one real etcd many times over, each time as another cluster,
// while that etcd is written to as the one of a resting cluster of 29 Nodes is. It counts CPU time, so a busy machine will do.
import { randomBytes, randomInt } from "node:crypto";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa, execaNode } from "execa";
import { openStore } from "../dist/backups/index.js";
import { etcdCommand, memberFiles } from "../dist/bootstrap/etcd.js";
import { clusterKeys } from "../dist/bootstrap/keys.js";
import { etcdProgram } from "../dist/images/components.js";
import { base64 } from "../dist/kube/client/etcd-entries.js";
import { Transport } from "../dist/kube/client/transport.js";
import { sum } from "../dist/rightsize/statistics.js";
import { pause, waitFor } from "../dist/time.js";
import { managerIdentity } from "../dist/workload-cluster/kube/identity.js";

const [fleet, nodes, dayMs] = [860, 29, 86_400_000];

/** In this time a cluster at rest writes one segment. */
const restMs = 240_000;

/** What all clusters together write while the store is away: twice as much as may wait in memory. */
const floodBytes = 512 * 2 ** 20;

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

/** `ask` gives it a command, and resolves to its meters. */
async function startArchiver(settings) {
  // The heap that Node.js allows itself in a container of 1 GiB.
  const options = { nodeOptions: ["--max-old-space-size=512"], stdio: "inherit", reject: false };
  const archiver = execaNode(join(import.meta.dirname, "archiver-process.js"), options);
  await archiver.sendMessage(settings);
  return {
    ask: async (command = "report") =>
      (await Promise.all([archiver.getOneMessage(), archiver.sendMessage(command)]))[0],
    stop: () => archiver.kill() && archiver,
  };
}

async function atRest({ ask }, count, backups) {
  const meters = async () => {
    const [own, files] = [await ask(), await openStore(backups).list("")];
    return { ...own, files: files.length, bytes: sum(files.map(({ bytes }) => bytes)) };
  };
  const idle = await ask("follow");
  await waitFor("every cluster's first snapshot", async () => (await ask()).isFollowed, { timeoutMs: 600_000 });
  // The clusters' periods all began just now, so the measured one begins well after them.
  await pause(20_000);
  const before = await meters();
  await pause(restMs);
  const after = await meters();
  if (!after.isFollowed) throw new Error("the archiver fell behind");

  const aDay = (meter) => ((after[meter] - before[meter]) / restMs) * dayMs;
  const row = (measure, all, unit = "") => ({
    measure: `a cluster at rest: ${measure}`,
    value: `${Number((all / count).toPrecision(3))}${unit}`,
    note: `${Math.round((all / count) * fleet)}${unit} for ${fleet}`,
  });
  return [
    { measure: "resident memory with no cluster", value: `${Math.round(idle.mebibytes)} MiB` },
    row("share of a core", (100 * aDay("cpuMs")) / dayMs, "%"),
    row("resident memory", after.mebibytes - idle.mebibytes, " MiB"),
    row("writes to the manager's API a day", aDay("writes")),
    row("segments a day", aDay("files")),
    row("their size a day", aDay("bytes") / 2 ** 20, " MiB"),
  ];
}

async function withStoreAway({ ask }, count, put) {
  await ask("lose the store");
  const objectBytes = 2 ** 15;
  for (let sent = 0; sent < floodBytes; sent += objectBytes * count, await pause(250))
    await put(`configmaps/default/flood-${sent}`, randomBytes(objectBytes / 2).toString("hex"));
  await waitFor("it to say that it is behind", async () => !(await ask()).isFollowed, { timeoutMs: 600_000 });
  const value = `${Math.round((await ask()).peakMebibytes)} MiB`;
  return { measure: `peak memory, with ${count} busy clusters and the store away`, value, target: "well under 1 GiB" };
}

export async function run({ clusters = 200 }) {
  const count = Number(clusters);
  const folder = await mkdtemp(join(tmpdir(), "sendan-bench-"));
  const [keys, done] = [await clusterKeys(dayMs), new AbortController()];
  const stopEtcd = await startEtcd(keys, folder);
  const access = { authorities: async () => keys.authorities, certificateLifetimeMs: dayMs };
  const etcd = new Transport({ server: `https://${host}:2379`, credentials: managerIdentity(access, "etcd") });
  const put = (path, text) =>
    etcd.json({ method: "POST", path: "/v3/kv/put", body: { key: base64(`/registry/${path}`), value: base64(text) } });
  const backups = { directory: join(folder, "store") };
  const archiver = await startArchiver({ count, host, keys, backups });
  let beating;
  try {
    await waitFor("etcd", () => put("namespaces/default", "default"));
    beating = beat(put, done.signal);
    return [...(await atRest(archiver, count, backups)), await withStoreAway(archiver, count, put)];
  } finally {
    done.abort();
    await Promise.allSettled([beating, archiver.stop()]);
    await Promise.all([etcd.close(), stopEtcd()]);
    await rm(folder, { recursive: true, force: true });
  }
}
