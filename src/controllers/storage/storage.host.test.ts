// The controllers on a real API server and a real backend. The machines are simulated.

import { afterAll, beforeAll, expect, test } from "vitest";
import { logIn, useDisk } from "../../../test/support/iscsi.js";
import { type SimulatedManager, startSimulatedManager } from "../../../test/support/simulated-manager.js";
import { oneOfEach } from "../../../test/support/sizes.js";
import { type StorageHost, startStorageHost } from "../../../test/support/storage-host.js";
import { makeTenant, personFor } from "../../../test/support/tenants.js";
import { Clusters } from "../../api/cluster.js";
import { DeletedClusters } from "../../api/deleted-cluster.js";
import { Machines } from "../../api/machine.js";
import { labels, systemNamespace } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { KeptVolumeSets, StorageTenants, storageSecret } from "../../api/storage-tenant.js";
import { Tenants } from "../../api/tenant.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { Secrets, secretText, secretWith } from "../../kube/objects/kinds.js";
import { binding } from "../../manager/manifests/controller-access.js";
import { storageAdministratorRole } from "../../manager/manifests/roles.js";
import { connectVolumes } from "../../providers/remote/storage.js";
import { digestOf, initiatorName, type VolumeCredentials } from "../../providers/storage.js";
import { waitFor } from "../../time.js";

const Mi = 2 ** 20;
const shop = { namespace: "sales", name: "shop" };
let manager: SimulatedManager;
let at: StorageHost;
let admin, owner, keeper;

const until = (what, probe) => waitFor(what, probe, { timeoutMs: 180_000 });
const wait = ["--wait", "--timeout", "3m"];
const machines = (role) => admin.list(Machines, { namespace: shop.namespace, labels: `${labels.role}=${role}` });
const accounts = () => at.storage.listAccounts({});

function untilReady(kind, ref, also = (_) => true) {
  return until(`${kind.kind} ${ref.name} to be ready`, async () => {
    const object = await admin.get(kind, ref);
    if (currentCondition(object).state !== "ready") throw new Error(currentCondition(object).message);
    return (await also(object)) && object;
  });
}

async function makeShop() {
  await owner.client.create(Clusters, { metadata: shop, spec: { version: "1.33.4", provider: "sim", ...oneOfEach } });
  await untilReady(Clusters, shop);
}

/** What the CSI driver does, with the credentials that it is given. */
async function driver() {
  const credentials = secretText(await admin.get(Secrets, storageSecret(shop))) as VolumeCredentials;
  const volumes = connectVolumes(credentials);
  const node = initiatorName(credentials.account, (await machines("worker"))[0].metadata.name);
  const claim = () => volumes.create({ name: "pvc-1", bytes: 4 * Mi, claim: "default/database" });
  return { volumes, node, claim, attach: async () => volumes.attach((await claim()).id, node) };
}

async function isListEqualToNodes() {
  const [{ id, initiators }] = await accounts();
  const nodes = (await Promise.all(["control-plane", "ingress", "worker"].map(machines))).flat();
  expect(initiators.toSorted()).toEqual(nodes.map(({ metadata }) => initiatorName(id, metadata.name)).sort());
  return true;
}

async function replace(role) {
  const [old] = await machines(role);
  await admin.delete(Machines, old.metadata);
  return async () => !(await admin.get(Machines, old.metadata));
}

beforeAll(async () => {
  manager = await startSimulatedManager();
  at = await startStorageHost();
  admin = manager.admin;
  await admin.create(Secrets, secretWith({ namespace: systemNamespace, name: "storage" }, at.endpoint));
  const storage = { secret: "storage", limits: { capacity: "8Mi" }, pollEvery: "1s" };
  await admin.patch(Providers, { name: "sim" }, { spec: { storage } });
  await makeTenant(admin, "sales", { providers: ["sim"], members: [{ name: "owner", role: "owner" }] });
  const role = storageAdministratorRole.metadata.name;
  await admin.applyAny(binding({ name: "keeper" }, role, { kind: "User", name: "keeper" }));
  [owner, keeper] = await Promise.all(["owner", "keeper"].map((name) => personFor(admin, name, shop)));
  await makeShop();
});

afterAll(() => Promise.all([manager?.stop(), at?.stop()]));

test("a ready cluster has credentials, the Provider's limits, and an access list of its nodes", async () => {
  await isListEqualToNodes();
  const { volumes, claim } = await driver();
  await claim();
  await expect(volumes.create({ name: "pvc-2", bytes: 5 * Mi })).rejects.toThrow("capacity limit of 8Mi");
  const { status } = await untilReady(StorageTenants, shop, ({ status }) => status.used.volumes > 0);
  expect(status).toMatchObject({ used: { capacity: "4Mi", volumes: 1 }, volumes: [{ claim: "default/database" }] });
});

test("only the storage administrator sets limits, and only those that the backend enforces", async () => {
  const limit = (person, limits) => person.client.patch(StorageTenants, shop, { spec: { limits } });
  expect((await owner.client.get(StorageTenants, shop)).spec.limits).toEqual({ capacity: "8Mi" });
  await expect(limit(owner, { capacity: "1Ti" })).rejects.toThrow("forbidden");
  await expect(owner.client.delete(StorageTenants, shop)).rejects.toThrow("forbidden");
  await expect(limit(keeper, { iops: 500 })).rejects.toThrow("spec.limits.iops: the storage backend cannot enforce it");
  await expect(limit(keeper, { capacity: "20GB" })).rejects.toThrow("must be in Mi, Gi or Ti");
  const defaults = (limits) => admin.patch(Providers, { name: "sim" }, { spec: { storage: { limits } } });
  await expect(defaults({ replicas: 3 })).rejects.toThrow("spec.storage.limits.replicas: the storage backend cannot");

  await defaults({ capacity: "6Mi" });
  await limit(keeper, { capacity: "16Mi" });
  await untilReady(StorageTenants, shop);
  expect((await accounts())[0].limits).toEqual({ capacity: 16 * Mi });
});

test("drift in the backend is repaired, and a deleted Secret gives a new token", async () => {
  const { volumes: _, ...account } = (await accounts())[0];
  await at.storage.setAccount({ ...account, limits: {}, initiators: ["iqn.2026-01.example:stranger"] });
  await until("the list to be repaired", isListEqualToNodes);
  expect((await accounts())[0].limits).toEqual(account.limits);

  const old = await driver();
  await admin.delete(Secrets, storageSecret(shop));
  await until("a new token", async () => (await driver()).volumes.list());
  await expect(old.volumes.list()).rejects.toMatchObject({ kind: "denied" });
});

test("a replaced node is refused at login, and its successor finds the data", async () => {
  const before = await driver();
  await useDisk(await before.attach(), before.node, ["write -P 7 0 4M"], at.enter);
  await until("the worker to be replaced", await replace("worker"));
  await until("the list to follow", isListEqualToNodes);
  await expect(before.attach()).rejects.toMatchObject({ kind: "denied" });
  const after = await driver();
  await useDisk(await after.attach(), after.node, ["read -P 7 0 4M"], at.enter);
  expect(await logIn(await after.attach(), before.node, at.enter)).toBe("Target not found");
});

test("while the backend is away, only a new worker waits for it", async () => {
  await at.killDaemon();
  for (const role of ["etcd", "control-plane", "ingress"])
    await until(`the ${role} to be replaced`, await replace(role));
  const isReplaced = await replace("worker");
  await until("the new worker to wait", async () =>
    (await machines("worker")).some((machine) =>
      /storage access list: .*did not answer/.test(currentCondition(machine).message),
    ),
  );
  expect((await admin.get(StorageTenants, shop)).status.used).toMatchObject({ capacity: "4Mi", volumes: 1 });

  await at.startDaemon();
  await until("the worker to be replaced", isReplaced);
  await untilReady(Clusters, shop, isListEqualToNodes);
});

test("a deleted cluster's volumes are kept and shut, and a new cluster of its name gets none of them", async () => {
  const old = await driver();
  const attachment = await old.attach();
  expect(await old.volumes.list()).toHaveLength(1);
  const { stderr } = await owner.sendan(["delete", "shop", "--yes", ...wait]);
  expect(stderr).toContain("Kept 1 volume (4Mi): default/database.");
  const [, name] = /sendan storage remove (\S+)/.exec(stderr);
  await untilReady(KeptVolumeSets, { name });
  await expect(old.volumes.list()).rejects.toMatchObject({ kind: "denied" });
  expect(await logIn(attachment, old.node, at.enter)).toBe("Hung up");

  await makeShop();
  expect(await (await driver()).volumes.list()).toEqual([]);
  expect((await admin.get(StorageTenants, shop)).spec.limits).toEqual({ capacity: "6Mi" });
});

test("what is kept of a deleted cluster counts against its Tenant's quota of storage", async () => {
  const setQuota = (storage) => admin.patch(Tenants, { name: "sales" }, { spec: { quota: { storage } } });
  const untilLimit = (capacity) =>
    untilReady(StorageTenants, shop, async () => (await accounts()).some(({ limits }) => limits.capacity === capacity));
  await setQuota("7Mi");
  await untilLimit(3 * Mi);
  await expect((await driver()).claim()).rejects.toThrow("pass the Tenant's storage quota of 7Mi");
  await setQuota("1Mi");
  const { status } = await untilReady(Tenants, { name: "sales" });
  expect([status.used.storage, status.conditions[0].message]).toEqual([
    "4Mi",
    "1 member; over quota: storage 4Mi of 1Mi",
  ]);
  await setQuota(null);
  await untilLimit(6 * Mi);
});

test("a cluster's volumes are destroyed with it if the user says so", async () => {
  await (await driver()).claim();
  expect(await owner.sendan(["delete", "shop", "--yes", ...wait, "--volumes", "delete"])).toMatchObject({
    exitCode: 0,
  });
  const [kept] = await admin.list(KeptVolumeSets);
  expect((await accounts()).map(({ id }) => id)).toEqual([kept.spec.account]);
});

test("an owner brings the first cluster back, with its data and its limits", async () => {
  const [{ spec }] = await admin.list(KeptVolumeSets);
  const { stdout } = await owner.sendan(["get", "deleted"]);
  expect(stdout).toMatch(new RegExp(`shop +${spec.account.slice(0, 8)} .* 1 volume \\(4Mi\\)`));
  const undeleted = await owner.sendan(["undelete", "shop", "--id", spec.account.slice(0, 8), ...wait]);
  expect(undeleted.exitCode, undeleted.stderr).toBe(0);
  const { attach, node } = await driver();
  await useDisk(await attach(), node, ["read -P 7 0 4M"], at.enter);
  expect((await admin.get(StorageTenants, shop)).spec.limits).toEqual({ capacity: "16Mi" });
  expect(await admin.list(KeptVolumeSets)).toEqual([]);
});

test("volumes that are retained outlast their deleted cluster", async () => {
  await owner.sendan(["delete", "shop", "--yes", ...wait, "--volumes", "retain"]);
  for (const { metadata } of await admin.list(DeletedClusters))
    await admin.patch(DeletedClusters, metadata, { spec: { keepUntil: "2020-01-01T00:00:00Z" } });
  await until("them to expire", async () => (await admin.list(DeletedClusters)).length === 0);
  expect(await accounts()).toMatchObject([{ volumes: [{ claim: "default/database" }] }]);
});

test("an account that the manager knows nothing of is put on record as kept", async () => {
  const [{ tags }] = await accounts();
  const pause = (paused) => admin.patch(Providers, { name: "sim" }, { spec: { paused } });
  const account = { id: "forgotten", limits: {}, initiators: [], tokenDigest: digestOf("old") };
  await pause(true);
  await until(
    "the pause",
    async () => currentCondition(await admin.get(Providers, { name: "sim" })).message === "paused",
  );
  await at.storage.setAccount({ ...account, tags: { ...tags, cluster: account.id, name: "blog" } });
  await connectVolumes({ ...at.endpoint, token: "old" }).create({ name: "pvc-3", bytes: Mi });
  await pause(false);
  const { status } = await untilReady(KeptVolumeSets, { name: "sales.blog.forgotte" });
  expect(status.used).toEqual({ capacity: "1Mi", volumes: 1, snapshotCapacity: "0Mi", snapshots: 0 });
});

test("kept volumes go only when the storage administrator removes them", async () => {
  const { name } = (await admin.list(KeptVolumeSets)).find(({ spec }) => spec.cluster === "shop").metadata;
  const listed = await keeper.sendan(["storage", "kept"]);
  expect(listed.stdout).toMatch(new RegExp(`${name} +sim +default/database +4Mi`));

  expect(await owner.sendan(["storage", "remove", name, "--yes"])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("forbidden"),
  });
  expect(await keeper.sendan(["storage", "remove", name])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("Add --yes"),
  });
  expect(await keeper.sendan(["storage", "remove", name, "--yes", ...wait])).toMatchObject({ exitCode: 0 });
  expect(await accounts()).toMatchObject([{ id: "forgotten" }]);
});
