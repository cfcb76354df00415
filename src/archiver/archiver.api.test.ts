// The archiver against real etcds. The manager's objects are in memory, since the simulation has the controllers' part.
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { MemoryApi } from "../../test/simulation/api.js";
import { startEtcdMember } from "../../test/support/etcd-member.js";
import { Clusters } from "../api/cluster.js";
import { Machines } from "../api/machine.js";
import { clusterSelector, systemNamespace } from "../api/names.js";
import { Providers } from "../api/provider.js";
import { Archive } from "../backups/changes/archive.js";
import { openStore } from "../backups/index.js";
import { clusterKeys } from "../bootstrap/keys.js";
import { writeKeys } from "../controllers/secrets.js";
import { base64, decoded } from "../kube/client/etcd-entries.js";
import { Transport } from "../kube/client/transport.js";
import { reconcile } from "../kube/controller/reconcile.js";
import { Secrets } from "../kube/objects/kinds.js";
import { waitFor, wallClock } from "../time.js";
import { EtcdGateway } from "../workload-cluster/kube/etcd.js";
import { managerIdentity } from "../workload-cluster/kube/identity.js";
import { connectCluster } from "../workload-cluster/kube/index.js";
import { createArchiver } from "./index.js";

const shop = { namespace: "default", name: "shop" };
const subnet = `127.${randomInt(1, 255)}.${randomInt(1, 255)}`;
const api = new MemoryApi(Date.now);
const store = {
  get: (kind, ref) => api.get(kind, ref),
  list: (kind) => api.list(kind),
  create: async (kind, object) => api.create(kind, object),
  patch: async (kind, ref, { status }) => api.patch(kind, ref, { status }, "status"),
  onChange: (wanted, listener) => api.watchers.add((kind, object) => kind === wanted && listener(object, {})),
  record() {},
};
const cleanUps = [];
let folder, keys, credentials, archive, first;

const cluster = () => api.get(Clusters, shop);
const setStatus = (status) => api.patch(Clusters, shop, { status }, "status");

/** Starts an etcd, and gives the cluster a Machine for it. */
async function startEtcd(restore?: { id: string; file: string; revisionBump: number }) {
  const host = `${subnet}.${api.list(Machines).length + 1}`;
  const membership = { name: host, host, members: [[host, host]], token: host };
  const { stop } = await startEtcdMember(keys, join(folder, host), membership, { restore });
  const client = new Transport({ server: `https://${host}:2379`, credentials });
  cleanUps.push(stop, () => client.close());
  const metadata = { ...clusterSelector(shop), name: host };
  api.create(Machines, {
    metadata,
    spec: { role: "etcd", template: { certificateLifetime: "1d", restore: restore?.id } },
  });
  api.patch(Machines, metadata, { status: { address: host, joined: !restore } }, "status");

  const call = (path, body) => client.json({ method: "POST", path: `/v3/${path}`, body });
  const operation = ([key, value]) =>
    value === null
      ? { request_delete_range: { key: base64(key) } }
      : { request_put: { key: base64(key), value: base64(value) } };
  const write = (changes: object) => call("kv/txn", { success: Object.entries(changes).map(operation) });
  const read = async () => {
    const { kvs = [] } = await call("kv/range", { key: base64("/"), range_end: base64("0") });
    return Object.fromEntries(kvs.map(({ key, value = "" }) => [decoded(key), decoded(value)]));
  };
  await waitFor("a leader", read);
  return { host, call, write, read, stop };
}

function startArchiver() {
  const archiver = createArchiver({ store, installation: "test", connect: () => ({ connectCluster }) });
  archiver.follow();
  cleanUps.unshift(archiver.close);
  const pass = (job: string) => reconcile(archiver.reconcilers[job], { store, clock: wallClock }, "default/shop");
  return { ...archiver, pass };
}

/** Has the archiver find the way, and starts an etcd from its snapshot, as the controllers do. */
async function beginRestore(archiver, at: string) {
  const id = randomBytes(4).toString("hex");
  setStatus({ restorePlan: null });
  api.patch(Clusters, shop, { spec: { restore: { id, at } } });
  await archiver.pass("planner");
  const { restorePlan: plan, planning } = cluster().status;
  expect(plan, JSON.stringify(planning)).toBeDefined();
  const file = join(folder, id);
  await pipeline(await archive.open(plan.snapshot), createWriteStream(file));
  const baseRevision = Date.now() * 1000;
  const etcd = await startEtcd({ id, file, revisionBump: baseRevision - plan.revision });
  return { etcd, restore: { ...plan, baseRevision } };
}

/** Resolves to what etcd holds after a restore to that time. The cluster then goes on as it was. */
async function contentAt(archiver, at: string) {
  const { etcd, restore } = await beginRestore(archiver, at);
  setStatus({ restore });
  await archiver.pass("replayer");
  setStatus({ restore: null });
  return etcd.read().finally(etcd.stop);
}

const snapshots = async () => (await archive.list()).filter(({ kind }) => kind === "snapshot");

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "sendan-archiver-"));
  keys = await clusterKeys(86_400_000);
  credentials = managerIdentity(
    { authorities: async () => keys.authorities, certificateLifetimeMs: 3_600_000 },
    "etcd",
  );
  const backups = { directory: join(folder, "store") };
  api.create(Providers, { metadata: { name: "local" }, spec: { type: "local", backups } });
  api.create(Secrets, { metadata: { namespace: systemNamespace, name: "provider-local" }, data: {} });
  api.create(Clusters, { metadata: shop, spec: Clusters.spec.parse({ version: "1.33.4" }) });
  setStatus({ id: "shop", founded: true, endpoints: { api: { address: "127.0.0.1" } } });
  await writeKeys(store, cluster(), keys);
  archive = new Archive(openStore(backups), "shop", Buffer.from(keys.backups, "base64"));
  first = await startEtcd();
});

afterAll(async () => {
  for (const cleanUp of cleanUps) await cleanUp();
  await rm(folder, { recursive: true, force: true });
});

test("a feed through a forwarded port has whole transactions, and leaves out what expires or only beats", async () => {
  const dial = async (_, port) => {
    const socket = connect(port, first.host);
    await once(socket, "connect");
    return Duplex.from({ readable: socket, writable: socket });
  };
  const gateway = new EtcdGateway(credentials, dial);
  const { revision: after } = await gateway.position("pod");
  const feed = await gateway.follow("pod", { after, now: Date.now, wake() {} });
  const next = async () => {
    const { transactions, matters } = await feed.read();
    const words = ({ key, value }) => `${decoded(key)}=${value && decoded(value)}`;
    return [matters, ...transactions.map(({ changes }) => changes.map(words).sort().join())];
  };
  expect(await next()).toEqual([false]);

  await first.write({ "/registry/configmaps/a": "1", "/registry/minions/a": "1", "/registry/secrets/a": "1" });
  const { ID: lease } = await first.call("lease/grant", { TTL: 3600 });
  await first.call("kv/put", { key: base64("brief"), value: base64("1"), lease });
  expect(await next()).toEqual([
    true,
    "/registry/configmaps/a=1,/registry/minions/a=1,/registry/secrets/a=1",
    "brief=undefined",
  ]);

  await first.write({
    "/registry/events/a": "1",
    "/registry/leases/kube-node-lease/a": "1",
    "/registry/minions/a": "2",
  });
  expect(await next()).toEqual([false, "/registry/minions/a=2"]);
  feed.close();
  await expect(feed.read()).rejects.toThrow("closed");
});

test("two archivers at once lead to a time in the midst of writes, with no transaction in part", async () => {
  const archivers = [startArchiver(), startArchiver()];
  await waitFor("a snapshot", () => cluster().status.archive?.oldest);
  const both = (round) => ({ "/registry/configmaps/a": `${round}`, "/registry/secrets/a": `${round}` });
  await first.write({ ...both(0), "/registry/minions/a": null, "/registry/pods/empty": "" });
  // Each is nearly the most that etcd takes at once.
  for (const name of ["large", "other"]) await first.write({ [`/registry/pods/${name}`]: name.padEnd(1_500_000, ".") });
  const acknowledged = [];
  for (let round = 1; round <= 60; round++) {
    const sentAt = Date.now();
    await first.write(both(round));
    acknowledged.push({ round, sentAt });
  }
  await archivers[1].close();

  const { round, sentAt } = acknowledged[40];
  const content = await contentAt(archivers[0], new Date(sentAt - 1).toISOString());
  await archivers[0].close();
  const reached = Number(content["/registry/configmaps/a"]);
  expect(reached).toBeLessThan(round);
  expect(content).toMatchObject({ ...both(reached), "/registry/pods/empty": "" });
  expect(content["/registry/pods/large"].length).toBe(1_500_000);
  expect(content).not.toHaveProperty(["/registry/minions/a"]);
});

test("after a compaction past its place it takes a new snapshot, and what it heard outlives etcd", async () => {
  const before = (await snapshots()).length;
  await first.write({ "/registry/pods/empty": null, "/registry/pods/large": null });
  await first.write({ "/registry/pods/unheard": "1" });
  await new EtcdGateway(credentials).compact(first.host);
  const archiver = startArchiver();
  await waitFor("a new snapshot", async () => (await snapshots()).length > before);
  const saved = (await archive.list()).length;
  await first.write({ "/registry/pods/last": "1" });
  await waitFor("a segment", async () => (await archive.list()).length > saved);
  const expected = await first.read();
  await first.stop();
  const { etcd, restore } = await beginRestore(archiver, "latest");

  // A replay that breaks off, and one that another overtakes, leave no mark that they have ended.
  const gateway = new EtcdGateway(credentials);
  const junk = { key: base64("/registry/pods/last"), value: base64("junk") };
  let overtaken;
  const broken = gateway.replay(etcd.host, restore, async function* () {
    yield junk;
    overtaken ??= gateway
      .replay(etcd.host, restore, () => {
        throw new Error("killed");
      })
      .catch(String);
    await overtaken;
  });
  await expect(broken).rejects.toThrow("another replay has taken over");
  expect(await gateway.isReplayed(etcd.host, restore.id)).toBe(false);

  setStatus({ restore });
  await archiver.pass("replayer");
  expect(await etcd.read()).toEqual(expected);
  expect(await gateway.isReplayed(etcd.host, restore.id)).toBe(true);

  // One that comes late, or to the wrong etcd, changes nothing.
  const late = async function* () {
    yield junk;
  };
  await gateway.replay(etcd.host, restore, late);
  const later = { id: "later", baseRevision: restore.baseRevision + 1e11 };
  await expect(gateway.replay(etcd.host, later, late)).rejects.toThrow("other data");
  expect(await etcd.read()).toEqual(expected);
});
