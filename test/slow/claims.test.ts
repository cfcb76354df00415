// What an owner does with snapshots and deleted claims: a real control plane with the guardrails and the add-on's roles,
// and a real backend. There are no nodes, so the tests read and write the volumes' files.
import { readFileSync, writeFileSync } from "node:fs";
import { Readable } from "node:stream";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { finalizer } from "../../src/agents/csi/controller/context.js";
import {
  annotations,
  Claims,
  driverName,
  PersistentVolumes,
  snapshotGroup,
  VolumeSnapshotClasses,
  VolumeSnapshotContents,
  VolumeSnapshots,
} from "../../src/agents/csi/driver.js";
import { sealKeys } from "../../src/bootstrap/seal.js";
import { decide } from "../../src/controllers/addon/decide.js";
import { carryOut, compare } from "../../src/controllers/addon/installer.js";
import { ignore } from "../../src/kube/client/transport.js";
import { Events, Namespaces } from "../../src/kube/objects/kinds.js";
import { builtInAddons } from "../../src/manager/manifests/built-in-addons.js";
import { serveApi } from "../../src/providers/remote/server.js";
import { connectBackups } from "../../src/providers/remote/storage.js";
import { waitFor } from "../../src/time.js";
import { requestToken } from "../../src/workload-cluster/kube/access.js";
import { KubeAddons } from "../../src/workload-cluster/kube/addons.js";
import { startCsiController } from "../support/csi.js";
import { startGuardedCluster } from "../support/guarded-cluster.js";
import { startStorageHost } from "../support/storage-host.js";
import { personFor } from "../support/tenants.js";

let rig, host, shop, controller, admin, owner;

const until = (what: string, probe) => waitFor(what, probe, { timeoutMs: 180_000, intervalMs: 250 });
const ref = (name: string, namespace = "default") => ({ namespace, name });

/** As the add-on manager does it, until it finds nothing more to apply. */
async function installAddon(credentials) {
  const { cluster } = rig.plane;
  const { version } = cluster.spec;
  const addons = await builtInAddons([{ version, containerImages: { csi: "csi", unseal: "unseal" } }]);
  const addon = addons.find(({ metadata }) => metadata.name === "csi");
  const status = { ...cluster.status, endpoints: { api: { address: rig.plane.address } } };
  const keys = { sealKeys: sealKeys(rig.plane.keys), readSecret: () => credentials };
  const target = { cluster: { ...cluster, status }, version, catalogue: addons, ...keys };
  const closed = new AbortController();
  const api = new KubeAddons(admin, closed.signal, () => {});
  await until("the add-on", async () => {
    const { steps, condition } = decide({ ...target, ...(await compare(api, [{ addon, edition: "one" }], target)) });
    for (const step of steps) await carryOut(api, step);
    if (condition.state !== "ready") throw new Error(condition.message);
    return true;
  }).finally(() => closed.abort());
}

beforeAll(async () => {
  [rig, host] = await Promise.all([startGuardedCluster(), startStorageHost()]);
  admin = rig.plane.client;
  const credentials = { ...host.endpoint, token: "token-of-shop", account: "shop" };
  await installAddon(credentials);
  await rig.installGuardrails();
  await rig.setMembers({ name: "alice", role: "owner" });
  owner = await rig.enter((await personFor(rig.manager.client, "alice")).client);
  await owner.create(Namespaces, { metadata: { name: "other" } });

  shop = await host.addAccount("shop");
  const token = await requestToken(admin, ref("csi-controller", "kube-system"), 3_600_000);
  controller = await startCsiController(rig.plane.clientWith({ token }), credentials);
});

afterAll(async () => {
  await controller?.stop();
  await Promise.all([rig?.stop(), host?.stop()]);
});

const createClaim = (metadata, spec = {}) =>
  owner.create(Claims, {
    metadata,
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "4Mi" } }, ...spec },
  });
const untilPhase = (kind, metadata, phase: string) =>
  until(`${metadata.name} to be ${phase}`, async () => {
    const object = await owner.get(kind, metadata);
    return object?.status.phase === phase && object;
  });
const untilGone = (kind, metadata) => until(`${metadata.name} to go`, async () => !(await admin.get(kind, metadata)));
const untilWarned = ({ namespace, name }, words: string) =>
  until(`a warning that says "${words}"`, async () => {
    const events = await owner.list(Events, { namespace, fields: `involvedObject.name=${name},type=Warning` });
    return events.some(({ message }) => message.includes(words));
  });
const heldFor = async (id: string) => (await shop.volumes.list()).find((volume) => volume.id === id);

/** A bound claim, and its data. */
async function bound(metadata, spec = {}, text = undefined) {
  if (spec) await createClaim(metadata, spec);
  const volume = { name: (await untilPhase(Claims, metadata, "Bound")).spec.volumeName };
  const id = (await owner.get(PersistentVolumes, volume)).spec.csi.volumeHandle;
  await until("its policy to be on record", async () => (await heldFor(id)).reclaimPolicy === "Delete");
  const write = (words: string) => writeFileSync(host.fileOf("shop", id), words.padEnd(16), { flag: "r+" });
  if (text) write(text);
  return { volume, id, write, read: () => readFileSync(host.fileOf("shop", id)).toString("utf8", 0, 16).trim() };
}

const createSnapshot = (metadata, source: object, spec = {}) =>
  owner.create(VolumeSnapshots, { metadata, spec: { source, ...spec } });
const untilStatus = (metadata, wanted) =>
  until(`the status of ${metadata.name}`, async () => {
    const status = (await owner.get(VolumeSnapshots, metadata))?.status;
    return status && wanted(status) && status;
  });
const untilError = (metadata, words: string) => untilStatus(metadata, ({ error }) => error?.message.includes(words));
async function snapshotOf(claim: string, name: string, spec = {}) {
  await createSnapshot(ref(name), { persistentVolumeClaimName: claim }, spec);
  return untilStatus(ref(name), ({ readyToUse }) => readyToUse);
}
const from = (name: string) => ({ dataSource: { apiGroup: snapshotGroup, kind: "VolumeSnapshot", name } });
const owners = async () => (await shop.snapshots.list()).map((snapshot) => snapshot.owner);

/** As a restore to before they were made: no controller sees them go. */
async function forget(...objects) {
  for (const [kind, metadata] of objects) {
    await admin.delete(kind, metadata);
    await admin.patch(kind, metadata, { metadata: { finalizers: null } }).catch(ignore(404));
  }
}

describe("a snapshot", () => {
  it("is taken with the default class, outlives its claim, fills a new one, and frees its space when deleted", async () => {
    const data = await bound(ref("data"), {}, "before");
    const status = await snapshotOf("data", "first");
    expect(status).toMatchObject({ restoreSize: "4Mi", creationTime: expect.any(String) });
    expect((await owner.get(VolumeSnapshots, ref("first"))).spec.volumeSnapshotClassName).toBe("standard");
    data.write("after");
    const clone = await bound(ref("clone"), { dataSource: { kind: "PersistentVolumeClaim", name: "data" } });
    await owner.delete(Claims, ref("data"));

    const restored = await bound(ref("restored"), from("first"));
    expect([clone.read(), restored.read()]).toEqual(["after", "before"]);
    await createClaim(ref("small"), { ...from("first"), resources: { requests: { storage: "1Mi" } } });
    await untilWarned(ref("small"), "Ask for 4Mi or more");
    expect(await owners()).toEqual(["default/first"]);
    await owner.delete(VolumeSnapshots, ref("first"));
    await untilGone(VolumeSnapshots, ref("first"));
    expect([await owners(), await owner.list(VolumeSnapshotContents)]).toEqual([[], []]);
  });

  it("fills a claim whose copy was begun, even if the source has gone since", async () => {
    const source = await bound(ref("fleeting"), {}, "fleeting");
    await controller.whileDown(async () => {
      const dataSource = { kind: "PersistentVolumeClaim", name: "fleeting" };
      const { metadata } = await createClaim({ ...ref("begun"), finalizers: [finalizer] }, { dataSource });
      await shop.volumes.create({ name: `pvc-${metadata.uid}`, bytes: 4 * 2 ** 20, source: source.id });
      await owner.delete(Claims, ref("fleeting"));
      await untilGone(Claims, ref("fleeting"));
    });
    expect((await bound(ref("begun"), null)).read()).toBe("fleeting");
  });

  it("says why it is not ready, and is taken once it can be", async () => {
    await host.storage.setAccount({ ...shop.account, limits: { snapshots: 0 } });
    await createSnapshot(ref("patient"), { persistentVolumeClaimName: "late" });
    await createSnapshot(ref("classless"), { persistentVolumeClaimName: "late" }, { volumeSnapshotClassName: "gold" });
    await untilError(ref("classless"), "there is no VolumeSnapshotClass gold");
    await untilError(ref("patient"), "waiting for the claim late");
    await bound(ref("late"));
    await untilError(ref("patient"), "limit of 0 snapshots");
    await host.storage.setAccount(shop.account);
    expect((await untilStatus(ref("patient"), ({ readyToUse }) => readyToUse)).error).toBeUndefined();

    await expect(createSnapshot(ref("sourceless"), {})).rejects.toThrow("must have one of");
    const source = { persistentVolumeClaimName: "clone" };
    await expect(owner.patch(VolumeSnapshots, ref("patient"), { spec: { source } })).rejects.toThrow(
      "cannot be changed",
    );
  });

  it("gives nothing to another namespace", async () => {
    const { volume } = await bound(ref("secret"), {}, "secret");
    const { boundVolumeSnapshotContentName: name } = await snapshotOf("secret", "secret");
    const there = (one: string) => ref(one, "other");
    await createSnapshot(there("secret"), { volumeSnapshotContentName: name });
    await untilError(there("secret"), "belongs to another VolumeSnapshot");
    const status = { readyToUse: true, boundVolumeSnapshotContentName: name };
    await admin.patch(VolumeSnapshots, there("secret"), { status }, { subresource: "status" });
    await createClaim(there("copy"), from("secret"));
    await untilWarned(there("copy"), "waiting for the VolumeSnapshot secret");
    await createClaim(there("pointer"), { volumeName: volume.name });
    await createSnapshot(there("pointer"), { persistentVolumeClaimName: "pointer" });
    await untilError(there("pointer"), "waiting for the claim pointer");

    const spec = { volumeSnapshotRef: there("secret") };
    await expect(owner.patch(VolumeSnapshotContents, { name }, { spec })).rejects.toThrow("only administrators");
    await owner.delete(VolumeSnapshots, there("secret"));
    await untilGone(VolumeSnapshots, there("secret"));
    expect(await owners()).toContain("default/secret");
  });

  it("that is retained stays at the backend, for an administrator to give to another VolumeSnapshot", async () => {
    const deletionPolicy = "Retain";
    await admin.create(VolumeSnapshotClasses, { metadata: { name: "keep" }, driver: driverName, deletionPolicy });
    const taken = await snapshotOf("secret", "retained", { volumeSnapshotClassName: "keep" });
    const content = { name: taken.boundVolumeSnapshotContentName };
    const { snapshotHandle } = (await admin.get(VolumeSnapshotContents, content)).status;
    await Promise.all([admin.delete(VolumeSnapshotContents, content), owner.delete(VolumeSnapshots, ref("retained"))]);
    await Promise.all([untilGone(VolumeSnapshotContents, content), untilGone(VolumeSnapshots, ref("retained"))]);
    await admin.delete(VolumeSnapshotClasses, { name: "keep" });

    const volumeSnapshotRef = ref("given", "other");
    const spec = { driver: driverName, deletionPolicy, source: { snapshotHandle }, volumeSnapshotRef };
    await admin.create(VolumeSnapshotContents, { metadata: { name: "given" }, spec });
    await createSnapshot(volumeSnapshotRef, { volumeSnapshotContentName: "given" });
    expect((await bound(ref("given", "other"), from("given"))).read()).toBe("secret");
  });
});

const untilKept = (volume) =>
  until(`${volume.name} to be kept`, async () => {
    const { metadata, status } = await owner.get(PersistentVolumes, volume);
    return status.phase === "Released" && !metadata.deletionTimestamp && metadata.annotations[annotations.keptUntil];
  });

describe("a deleted claim's volume", () => {
  it("is kept for a day, also when its namespace was deleted, and goes back only to a namespace of that name", async () => {
    await owner.create(Namespaces, { metadata: { name: "shop" } });
    const { volume, id } = await bound(ref("orders", "shop"), {}, "orders");
    await owner.delete(Namespaces, { name: "shop" });
    expect(Math.round((Date.parse(await untilKept(volume)) - Date.now()) / 3_600_000)).toBe(24);
    await createClaim(ref("orders", "other"), { volumeName: volume.name });
    await untilWarned(ref("orders", "other"), "already bound to a different claim");

    await untilGone(Namespaces, { name: "shop" });
    await owner.create(Namespaces, { metadata: { name: "shop" } });
    expect((await bound(ref("back", "shop"), { volumeName: volume.name })).read()).toBe("orders");
    await until("it to be kept no longer", async () => !(await heldFor(id)).keptUntil);
    expect(await heldFor(id)).toMatchObject({ claim: "shop/back" });
    expect((await owner.get(Claims, ref("orders", "other"))).status.phase).toBe("Pending");
  });

  it("is destroyed when its owner deletes its PersistentVolume, which she may not do before", async () => {
    const { volume, id } = await bound(ref("scratch"));
    await expect(owner.delete(PersistentVolumes, volume)).rejects.toThrow("Delete the claim first");
    await owner.delete(Claims, ref("scratch"));
    await untilKept(volume);
    await owner.delete(PersistentVolumes, volume);
    await untilGone(PersistentVolumes, volume);
    expect(await heldFor(id)).toBeUndefined();
  });

  it("is kept even if an administrator had deleted its PersistentVolume first", async () => {
    const { volume } = await bound(ref("hasty"), {}, "hasty");
    await admin.delete(PersistentVolumes, volume);
    await owner.delete(Claims, ref("hasty"));
    await untilKept(volume);
    expect((await bound(ref("hasty"), { volumeName: volume.name })).read()).toBe("hasty");
  });
});

describe("after a restore of etcd", () => {
  it("a claim gets its volume back if that is kept, and is Lost until then if not", async () => {
    const [kept, lost] = [await bound(ref("kept"), {}, "kept"), await bound(ref("lost"), {}, "lost")];
    const [held, data] = [await heldFor(lost.id), readFileSync(host.fileOf("shop", lost.id))];
    await controller.whileDown(async () => {
      for (const { id } of [kept, lost]) await shop.volumes.delete(id);
      await shop.volumes.purge(lost.id);
    });
    await until("the kept volume to be back", async () => !(await heldFor(kept.id)).keptUntil);
    await untilPhase(Claims, ref("lost"), "Lost");
    await untilWarned(ref("lost"), `the storage backend does not have its volume, ${lost.id}`);

    await connectBackups(host.endpoint).restoreVolume("shop", held, Readable.from([data]));
    expect((await bound(ref("lost"), null)).read()).toBe("lost");
    expect((await bound(ref("kept"), null)).read()).toBe("kept");
  });

  it("a volume and a snapshot that it does not know of are listed, and can be used", async () => {
    const { volume, id } = await bound(ref("young"), {}, "young");
    const content = { name: (await snapshotOf("young", "young")).boundVolumeSnapshotContentName };
    const old = await controller.whileDown(async () => {
      await forget([Claims, ref("young")], [PersistentVolumes, volume]);
      await forget([VolumeSnapshots, ref("young")], [VolumeSnapshotContents, content]);
      // No controller has said what its policy is, as with one that an earlier release left.
      return shop.volumes.create({ name: "pvc-0123", bytes: 1, claim: "default/old" });
    });
    expect(await untilKept(volume)).toBe("deleted");
    expect((await heldFor(id)).keptUntil).toBeUndefined();
    expect((await bound(ref("young"), { volumeName: volume.name })).read()).toBe("young");
    expect((await bound(ref("younger"), from("young"))).read()).toBe("young");

    const { spec } = await untilPhase(PersistentVolumes, { name: old.name }, "Released");
    expect(spec).toMatchObject({ persistentVolumeReclaimPolicy: "Retain", claimRef: ref("old") });
    expect((await heldFor(old.id)).keptUntil).toBeUndefined();
  });

  it("a volume that it does not know of is destroyed once its owner deletes its PersistentVolume", async () => {
    const { volume, id } = await bound(ref("unwanted"));
    await controller.whileDown(() => forget([Claims, ref("unwanted")], [PersistentVolumes, volume]));
    await untilKept(volume);
    await owner.delete(PersistentVolumes, volume);
    await untilGone(PersistentVolumes, volume);
    expect(await heldFor(id)).toBeUndefined();
  });

  it("an owner cannot say that a claim has lost a volume, which would come back past her limits", async () => {
    const said = { annotations: { [annotations.lostVolume]: "any" } };
    await expect(createClaim({ ...ref("forged"), ...said })).rejects.toThrow("only the CSI driver");
    await expect(owner.patch(Claims, ref("kept"), { metadata: said })).rejects.toThrow("only the CSI driver");
  });

  it("a snapshot that is gone is no longer ready", async () => {
    const { id } = (await shop.snapshots.list()).find((snapshot) => snapshot.owner === "default/patient");
    await controller.whileDown(() => shop.snapshots.delete(id));
    expect(await untilError(ref("patient"), "does not have this snapshot")).toMatchObject({ readyToUse: false });
  });
});

it("on a backend with only the calls that are required, claims come and go, and a snapshot says why it cannot", async () => {
  const { volumes } = await host.addAccount("vendor");
  const plain = ({ id, name, bytes, claim }) => ({ id, name, bytes, claim });
  const methods = new Map(
    Object.entries({
      "volumes/list": async () => (await volumes.list()).map(plain),
      "volumes/create": ([request]) => volumes.create(request).then(plain),
      "volumes/delete": ([id]) => volumes.delete(id).then(() => volumes.purge(id)),
    }),
  );
  const vendor = await serveApi({ name: "array", open: () => methods }, "http://127.0.0.1:0");
  onTestFinished(vendor.close);
  await controller.stop();
  controller = await startCsiController(admin, { url: vendor.url, ca: "", token: "", account: "vendor" });

  await createClaim(ref("plain"));
  const volume = { name: (await untilPhase(Claims, ref("plain"), "Bound")).spec.volumeName };
  await createSnapshot(ref("plain"), { persistentVolumeClaimName: "plain" });
  await untilError(ref("plain"), "this array has no method snapshots/list");
  await owner.delete(VolumeSnapshots, ref("plain"));
  await untilGone(VolumeSnapshots, ref("plain"));
  expect(await volumes.list()).toMatchObject([{ claim: "default/plain" }]);
  await owner.delete(Claims, ref("plain"));
  await untilGone(PersistentVolumes, volume);
  expect(await volumes.list()).toEqual([]);
});
