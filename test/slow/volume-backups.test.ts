// Volumes on their way to the store and back: the real archiver, restic, storage backend, CSI controller and commands, and a
// real control plane for the claims. The machines are simulated, so the tests read and write the volumes' files.
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { annotations, Claims, PersistentVolumes } from "../../src/agents/csi/driver.js";
import { Backups } from "../../src/api/backup.js";
import { Clusters } from "../../src/api/cluster.js";
import { DeletedClusters } from "../../src/api/deleted-cluster.js";
import { systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { StorageTenants, storageSecret } from "../../src/api/storage-tenant.js";
import { sourceClaimAnnotation } from "../../src/api/volume-backups.js";
import { openStore } from "../../src/backups/index.js";
import { volumesPrefix } from "../../src/backups/layout.js";
import { resticPackages } from "../../src/backups/volumes/restic.js";
import { manifestsFor } from "../../src/controllers/addon/manifests.js";
import { installPackages } from "../../src/host/packages.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Events, Namespaces, Nodes, Pods, Secrets, secretText, secretWith } from "../../src/kube/objects/kinds.js";
import { builtInAddons } from "../../src/manager/manifests/built-in-addons.js";
import { connectBackups } from "../../src/providers/remote/storage.js";
import { waitFor } from "../../src/time.js";
import { kubeClaims } from "../../src/workload-cluster/kube/claims.js";
import { manifestOf, outputOf, sendan } from "../support/cli.js";
import { startControlPlane } from "../support/control-plane.js";
import { startCsiController } from "../support/csi.js";
import { startSimulatedManager } from "../support/simulated-manager.js";
import { oneOfEach } from "../support/sizes.js";
import { startStorageHost } from "../support/storage-host.js";
import { digest, mebibyte, streamOf } from "../support/store-contract.js";

let manager, admin, plane, inside, host, csi, account, store, monday;
const closed = new AbortController();

const ref = (name: string, namespace = "default") => ({ namespace, name });
const shop = ref("shop");
const until = (what: string, probe) => waitFor(what, probe, { timeoutMs: 480_000, intervalMs: 500 });
const command = (line: string, input?: string) =>
  sendan(line.split(" "), { env: { SENDAN_KUBECONFIG: manager.kubeconfigPath }, input });
const run = (line: string, input?: string) => outputOf(command(line, input));
const backUp = async () => /backup\/(\S+)/.exec(await run("backup shop --wait"))[1];
const volumesOf = async (backup: string) => (await admin.get(Backups, ref(backup))).status.volumes;
const storedBytes = async () => (await store.list(volumesPrefix(account))).reduce((sum, { bytes }) => sum + bytes, 0);

const createClaim = (metadata, spec = {}) =>
  inside.create(Claims, {
    metadata,
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "4Mi" } }, ...spec },
  });
const fromBackup = (name: string) => ({ dataSourceRef: { apiGroup: "sendan.dev", kind: "Backup", name } });

/** The file of a claim's volume, once it is bound. */
const fileOf = (claim) =>
  until(`${claim.name} to be bound`, async () => {
    const { spec, status } = await inside.get(Claims, claim);
    const volume = status.phase === "Bound" && (await inside.get(PersistentVolumes, { name: spec.volumeName }));
    return volume && host.fileOf(account, volume.spec.csi.volumeHandle);
  });
const contents = async (claim) => digest(readFileSync(await fileOf(claim)).subarray(0, 4 * mebibyte));
async function scribble(claim) {
  writeFileSync(await fileOf(claim), randomBytes(4 * mebibyte), { flag: "r+" });
  return contents(claim);
}

const untilEvent = (client, { namespace, name }, words: string) =>
  until(`an Event about ${name}`, async () => {
    const events = await client.list(Events, { namespace, fields: `involvedObject.name=${name}` });
    const found = events.find(({ message }) => message.includes(words));
    if (!found) throw new Error(events.map(({ message }) => message).join("\n"));
    return found;
  });

async function useHost() {
  host = await startStorageHost();
  await admin.apply(Secrets, secretWith({ namespace: systemNamespace, name: "storage" }, host.endpoint));
}

async function startDriver() {
  const credentials = await until("the cluster's credentials", async () => {
    const found = secretText(await admin.get(Secrets, storageSecret(shop)));
    return found.url === host.endpoint.url && found;
  });
  csi = await startCsiController(inside, credentials);
}

/** Everything on the storage host is gone, and another stands in its place. */
async function loseHost() {
  await Promise.all([csi.stop(), host.stop()]);
  await useHost();
  await until(
    "the loss to be noticed",
    async () => currentCondition(await admin.get(Clusters, shop)).reason === "WrongBackend",
  );
}

const [data, uploads, payroll, etcd] = [
  ref("data"),
  ref("uploads"),
  ref("payroll", "hr"),
  ref("data-etcd-0", "sendan-hosted-1"),
];
const written = new Map();

beforeAll(async () => {
  await installPackages(resticPackages);
  plane = await startControlPlane();
  inside = plane.client;
  const claims = (changed) => kubeClaims(inside, closed.signal, changed);
  manager = await startSimulatedManager({ claims });
  admin = manager.admin;
  store = openStore({ directory: join(manager.state.folder, "backups") });
  await useHost();
  const storage = { secret: "storage", limits: { capacity: "40Mi" }, pollEvery: "1s" };
  await admin.patch(Providers, { name: "sim" }, { spec: { storage } });
  await run("apply -f - --wait", manifestOf("shop", { provider: "sim", ...oneOfEach }));
  account = (await admin.get(Clusters, shop)).status.id;

  const addon = (await builtInAddons([])).find(({ metadata }) => metadata.name === "csi");
  const objects = manifestsFor(addon, "1.33.4").filter(({ kind }) => kind !== "DaemonSet");
  for (const object of [...objects.slice(-3), ...objects]) await until(object.kind, () => inside.applyAny(object));
  await startDriver();
  for (const { namespace } of [payroll, etcd]) await inside.create(Namespaces, { metadata: { name: namespace } });
  for (const claim of [data, uploads, payroll, etcd]) await createClaim(claim);
  for (const claim of [data, uploads, payroll, etcd]) written.set(claim, await scribble(claim));
});

afterAll(async () => {
  closed.abort();
  await csi?.stop();
  await Promise.all([manager?.stop(), plane?.stop(), host?.stop()]);
});

it("a Backup holds every volume but a hosted etcd's, and a second one reads only what was written to", async () => {
  const { volumes } = (await host.storage.listAccounts({}))[0];
  for (const { id } of volumes)
    await until("a fingerprint", () => connectBackups(host.endpoint).fingerprint(account, id));
  monday = await backUp();
  expect(await volumesOf(monday)).toMatchObject({ total: 3, saved: 3, unchanged: 0, bytes: 12 * mebibyte });
  expect((await volumesOf(monday)).addedBytes).toBeGreaterThan(12 * mebibyte);
  const second = await volumesOf(await backUp());
  expect([second.saved, second.unchanged, second.addedBytes < 4096]).toEqual([3, 3, true]);
  expect(await run("describe shop")).toContain("3 volumes (12Mi)");
  const { key } = (await admin.get(Backups, ref(monday))).status;
  const descriptor = join(manager.state.folder, "backups", key.replace(/backup$/, "json"));
  await until("its descriptor", () => JSON.parse(readFileSync(descriptor, "utf8")).status.volumes.finishedAt);
});

it("an owner restores one claim beside the original, and only from its own namespace", async () => {
  const later = await scribble(data);
  expect(await volumesOf(await backUp())).toMatchObject({ saved: 3, unchanged: 2 });
  const beside = (name: string, source: string, spec = {}) =>
    createClaim({ ...ref(name), annotations: { [sourceClaimAnnotation]: source } }, { ...fromBackup(monday), ...spec });
  await beside("data-monday", "data", { resources: { requests: { storage: "6Mi" } } });
  await beside("stolen", "hr/payroll");
  await beside("huge", "data", { resources: { requests: { storage: "100Mi" } } });
  await beside("typo", "data", fromBackup("yesterday"));
  expect(await contents(ref("data-monday"))).toBe(written.get(data));
  expect(readFileSync(await fileOf(ref("data-monday")))).toHaveLength(6 * mebibyte);
  expect(await contents(data)).toBe(later);

  const { message } = await untilEvent(inside, ref("stolen"), "holds no claim hr/payroll of this namespace");
  expect(message).toMatch(/Choose from: (data, uploads|uploads, data)$/);
  await untilEvent(inside, ref("huge"), "capacity limit of 40Mi");
  await untilEvent(inside, ref("typo"), `has no Backup yesterday with volumes. Choose from: `);
  expect(currentCondition(await admin.get(Clusters, shop)).state).toBe("ready");
  for (const name of ["stolen", "huge", "typo"]) await inside.delete(Claims, ref(name));
});

it("a restore leaves living volumes alone, unless it is given --volumes, and then keeps what it replaces", async () => {
  const present = await contents(data);
  const { stderr } = await command(`restore shop --backup ${monday} --yes --wait --skip-backup`);
  expect(stderr).toMatch(/was not restored: .*default\/data.*\n.*sendan restore shop --backup \S+ --volumes\s*$/);
  expect(await contents(data)).toBe(present);

  await run(`restore shop --backup ${monday} --volumes --yes --wait`);
  for (const claim of [data, uploads, payroll, etcd, ref("data-monday")])
    expect(await contents(claim)).toBe(written.get(claim) ?? written.get(data));
  const kept = await until("the replaced volume to be offered", async () =>
    (await inside.list(PersistentVolumes)).find(
      ({ metadata, spec }) => spec.claimRef.name === "data" && metadata.annotations[annotations.keptUntil],
    ),
  );
  await createClaim(ref("data-before"), { volumeName: kept.metadata.name });
  expect(await contents(ref("data-before"))).toBe(present);
});

it("a backend that is away holds up no snapshot of etcd, is reported, and is tried again", async () => {
  await host.killDaemon();
  const { exitCode, stdout, stderr } = await command("backup shop --wait");
  const [, name] = /backup\/(\S+)/.exec(stdout);
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("it lacks volumes, which are tried again")]);
  expect((await admin.get(Backups, ref(name))).status.takenAt).toBeDefined();
  await until("a warning", async () => (await run("describe shop")).includes(`Warning: ${name}: it lacks volumes`));
  expect((await command(`restore shop --backup ${name} --volumes --yes`)).stderr).toContain("it lacks volumes");
  const asking = await command("restore shop --volumes");
  expect(asking.stderr).toContain(`without all their volumes, and passed over: ${name}`);
  await host.startDaemon();
  await until("its volumes", async () => (await volumesOf(name)).finishedAt);
  expect(await volumesOf(name)).toMatchObject({ total: 5, saved: 5 });
  await until("the warning to go", async () => !(await admin.get(Clusters, shop)).status.volumeBackupProblem);
});

it("after the storage host is lost, every claim comes back from the store, and its pods start again", async () => {
  written.set(data, await scribble(data));
  await backUp();
  await admin.patch(StorageTenants, shop, { spec: { limits: { capacity: "64Mi" } } });
  await createClaim(ref("newest"));
  await fileOf(ref("newest"));
  const owner = { apiVersion: "v1", kind: "Namespace", name: "default", controller: true };
  const { uid } = (await inside.get(Namespaces, { name: "default" })).metadata;
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const metadata = { ...ref("database"), ownerReferences: [{ ...owner, uid }] };
  await inside.create(Nodes, { metadata: { name: "worker" } });
  await inside.create(Pods, {
    metadata,
    spec: { nodeName: "worker", containers: [{ name: "database", image: "none" }], volumes },
  });
  await inside.patch(Pods, metadata, { status: { phase: "Running" } }, { subresource: "status" });

  // The test plays the kubelet.
  const ended = until(
    "the pod to be stopped",
    async () => (await inside.get(Pods, metadata)).metadata.deletionTimestamp,
  )
    .then(() => inside.delete(Pods, metadata, { gracePeriodSeconds: 0 }))
    .then(() => true);

  await loseHost();
  expect(await run("storage recover --yes")).toContain("default/shop");
  await startDriver();
  await until("the cluster", async () => currentCondition(await admin.get(Clusters, shop)).state === "ready");
  expect((await host.storage.listAccounts({}))[0].volumes).toHaveLength(6);
  for (const claim of [data, uploads, payroll]) await untilEvent(inside, claim, "its volume is back as it was at");
  for (const claim of [data, uploads, payroll]) expect(await contents(claim)).toBe(written.get(claim));
  expect(await contents(etcd)).toBe(digest(Buffer.alloc(4 * mebibyte)));
  expect(await ended).toBe(true);
  expect((await admin.get(StorageTenants, shop)).spec.limits.capacity).toBe("64Mi");
  await untilEvent(inside, ref("newest"), "no Backup holds it");
  expect(await run("describe shop")).toContain("in no Backup: default/newest");
  await inside.delete(Claims, ref("newest"));
});

it("an owner's restore gives a lost host up for her cluster, and says so", async () => {
  await loseHost();
  const { stderr } = await command("restore shop --yes --skip-backup");
  expect(stderr).toContain("The old one is given up");
  await startDriver();
  await until("the cluster", async () => currentCondition(await admin.get(Clusters, shop)).state === "ready");
  for (const claim of [data, uploads, payroll]) expect(await contents(claim)).toBe(written.get(claim));
});

it("deleting a Backup frees the space that only it needed", async () => {
  const before = await storedBytes();
  const needed = await scribble(uploads);
  const mistake = await backUp();
  expect(await storedBytes()).toBeGreaterThan(before + 3 * mebibyte);
  await admin.delete(Backups, ref(mistake));
  await until("the space to be freed", async () => (await storedBytes()) < before + mebibyte);
  written.set(uploads, needed);
});

it("a damaged volume is found on schedule, is refused, and spoils no later backup", async () => {
  for (const { key, bytes } of await store.list(volumesPrefix(account)))
    if (bytes > mebibyte) await store.put(key, streamOf(randomBytes(bytes)));
  await admin.patch(
    Clusters,
    shop,
    { status: { volumeBackups: { checkedAt: "2020-01-01T00:00:00Z" } } },
    { subresource: "status" },
  );
  await admin.patch(Clusters, shop, { spec: { backup: { checkEvery: "12h" } } });
  expect(await until("the damage", async () => (await volumesOf(monday)).damage)).toContain("cannot be read");
  expect((await command(`restore shop --backup ${monday} --volumes --yes`)).stderr).toContain("volumes are damaged");

  const fresh = await backUp();
  await createClaim({ ...ref("again"), annotations: { [sourceClaimAnnotation]: "uploads" } }, fromBackup(fresh));
  expect(await contents(ref("again"))).toBe(written.get(uploads));
});

it("a deleted cluster's last Backup holds its volumes, so it comes back whole even from a lost host", async () => {
  written.set(data, await scribble(data));
  await run("delete shop --yes --wait");
  await until("its last Backup", async () => {
    const [{ spec }] = await admin.list(DeletedClusters);
    return spec.backups[0].spec.reason === "delete" && spec.backups[0].status.volumes.finishedAt;
  });
  await Promise.all([csi.stop(), host.stop()]);
  await useHost();
  const undeleting = run("undelete shop --wait");
  await startDriver();
  await undeleting;
  for (const claim of [data, uploads, payroll]) expect(await contents(claim)).toBe(written.get(claim));
});
