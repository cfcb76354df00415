// The controller between a real API server and a real backend, in the states that a crash or a restore leaves behind.
// No controller manager runs here, so the tests play its part. test/slow/storage.test.ts has the kubelet's.
import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { startApiServer } from "../../../../test/support/api-server.js";
import { startCsiController } from "../../../../test/support/csi.js";
import { logIn } from "../../../../test/support/iscsi.js";
import { keysOf } from "../../../../test/support/seal.js";
import { startStorageHost } from "../../../../test/support/storage-host.js";
import { volumeSnapshotDefinitions } from "../../../api/volume-snapshots.js";
import { needsSealing, openedSecret } from "../../../bootstrap/sealed-secrets.js";
import { Events, Namespaces, Nodes, Secrets, secretText } from "../../../kube/objects/kinds.js";
import { connectVolumes } from "../../../providers/remote/storage.js";
import { digestOf, initiatorName } from "../../../providers/storage.js";
import { waitFor } from "../../../time.js";
import {
  annotations,
  Claims,
  chapPurpose,
  driverName,
  driverNamespace,
  PersistentVolumes,
  StorageClasses,
  snapshotGroup,
  VolumeAttachments,
  VolumeSnapshotClasses,
  VolumeSnapshots,
} from "../driver.js";
import { finalizer } from "./context.js";

const [api, host] = await Promise.all([startApiServer(), startStorageHost()]);
const { client } = api;
const credentials = { ...host.endpoint, token: "shop-token", account: "shop" };
const backend = connectVolumes(credentials);
const nameOf = (node: string) => initiatorName(credentials.account, node);
const nodes = ["one", "two", "three"];
const account = {
  id: "shop",
  tags: {},
  limits: {},
  initiators: nodes.map(nameOf),
  tokenDigest: digestOf(credentials.token),
};
await host.storage.setAccount(account);

await client.create(Namespaces, { metadata: { name: driverNamespace } });
await client.create(StorageClasses, { metadata: { name: "standard" }, provisioner: driverName });
for (const name of nodes) await client.create(Nodes, { metadata: { name } });
for (const definition of volumeSnapshotDefinitions) await client.applyAny(definition);

const { whileDown, stop } = await startCsiController(client, credentials);

afterAll(async () => {
  await stop();
  await Promise.all([api.stop(), host.stop()]);
});

const createClaim = (name: string, finalizers = [], spec = {}) =>
  client.create(Claims, {
    metadata: {
      name,
      namespace: "default",
      finalizers,
      annotations: { "volume.kubernetes.io/storage-provisioner": driverName },
    },
    spec: {
      storageClassName: "standard",
      accessModes: ["ReadWriteOnce"],
      resources: { requests: { storage: "4Mi" } },
      ...spec,
    },
  });
const volumeOf = ({ metadata }) =>
  waitFor("a volume", () => client.get(PersistentVolumes, { name: `pvc-${metadata.uid}` }));
const atBackend = async ({ metadata }) => (await backend.list()).filter(({ name }) => name.endsWith(metadata.name));
const untilLetGo = (kind, { metadata }) =>
  waitFor(
    "the finalizer to go",
    async () => !(await client.get(kind, metadata))?.metadata.finalizers?.includes(finalizer),
  );

const attachTo = (nodeName: string, { metadata }) =>
  client.create(VolumeAttachments, {
    metadata: { name: `${metadata.name}-${nodeName}` },
    spec: { attacher: driverName, nodeName, source: { persistentVolumeName: metadata.name } },
  });
const untilStatus = ({ metadata }, wanted) =>
  waitFor("the attachment", async () => {
    const { status } = await client.get(VolumeAttachments, metadata);
    return wanted(status) && status;
  });

async function chapIn(ref) {
  const secret = await client.get(Secrets, ref);
  expect(needsSealing(secret)).toBe(false);
  return secretText(openedSecret(keysOf("worker"), secret, chapPurpose));
}

/** What the kubelet would give the node. */
async function loginFor(attachment) {
  const route = (await untilStatus(attachment, ({ attached }) => attached)).attachmentMetadata;
  const secret = { namespace: driverNamespace, name: attachment.spec.source.persistentVolumeName };
  return { ...route, chap: await chapIn(secret) };
}
const tryLogin = (login) => logIn(login, login.initiator, host.enter);

test("finishes a claim whose volume was made just before a crash, and cleans up after one that has gone since", async () => {
  const [kept, gone] = await whileDown(async () => {
    const claims = [await createClaim("kept", [finalizer]), await createClaim("gone", [finalizer])];
    for (const { metadata } of claims) await backend.create({ name: `pvc-${metadata.uid}`, bytes: 4 * 2 ** 20 });
    await client.delete(Claims, claims[1].metadata);
    return claims;
  });
  const volume = await volumeOf(kept);
  await Promise.all([untilLetGo(Claims, kept), untilLetGo(Claims, gone)]);
  const living = (await backend.list()).filter(({ keptUntil }) => !keptUntil);
  expect(living.map(({ id }) => id)).toEqual([volume.spec.csi.volumeHandle]);
});

test("lets a second node in only once the first is fenced, and shows the secret only in a Secret", async () => {
  const volume = await volumeOf(await createClaim("moving"));
  const first = await attachTo("one", volume);
  const login = await loginFor(first);
  const second = await attachTo("two", volume);
  const { attachError } = await untilStatus(second, (status) => status.attachError);
  expect(attachError.message).toContain(`attached to ${nameOf("one")}`);
  expect(await tryLogin(login)).toBe("accepted");

  await client.delete(VolumeAttachments, first.metadata);
  expect(await tryLogin(await loginFor(second))).toBe("accepted");
  expect(await tryLogin(login)).toBe("Target not found");
  const visible = await Promise.all([VolumeAttachments, PersistentVolumes, Events].map((kind) => client.list(kind)));
  const { chap, target } = await loginFor(second);
  expect(JSON.stringify(visible)).toContain(target);
  for (const secret of [chap.secret, btoa(chap.secret)]) expect(JSON.stringify(visible)).not.toContain(secret);
});

test("seals a CHAP Secret that an earlier edition left, though its volume is not attached", async () => {
  const [metadata, chap] = [
    { namespace: driverNamespace, name: "left" },
    { user: "one", secret: "hunter2" },
  ];
  await whileDown(() => client.apply(Secrets, { metadata, stringData: chap }));
  expect(await waitFor("it to be sealed", () => chapIn(metadata))).toEqual(chap);
});

test("takes a volume back from a node that the cluster does not know to have it", async () => {
  const volume = await volumeOf(await createClaim("restored"));
  await backend.attach(volume.spec.csi.volumeHandle, nameOf("one"));
  expect(await tryLogin(await loginFor(await attachTo("two", volume)))).toBe("accepted");
});

test("fences a node whose Node is gone, without waiting to be asked", async () => {
  const volume = await volumeOf(await createClaim("orphaned"));
  const attachment = await attachTo("three", volume);
  const login = await loginFor(attachment);
  await whileDown(() => client.delete(Nodes, { name: "three" }));
  await untilLetGo(VolumeAttachments, attachment);
  expect(await tryLogin(login)).toBe("Target not found");
});

test("deletes a released volume only if its policy says so, and then only for a day", async () => {
  const claims = [await createClaim("retained"), await createClaim("disposable")];
  const [retained, disposable] = await Promise.all(claims.map(volumeOf));
  await client.patch(PersistentVolumes, retained.metadata, { spec: { persistentVolumeReclaimPolicy: "Retain" } });
  for (const { metadata } of claims) {
    await client.delete(Claims, metadata);
    await client.patch(Claims, metadata, { metadata: { finalizers: null } });
  }
  for (const { metadata } of [retained, disposable]) {
    await client.patch(PersistentVolumes, metadata, { status: { phase: "Released" } }, { subresource: "status" });
  }
  const keptUntil = await waitFor(
    "the volume to be kept",
    async () => (await client.get(PersistentVolumes, disposable.metadata)).metadata.annotations[annotations.keptUntil],
  );
  const held = [...(await atBackend(retained)), ...(await atBackend(disposable))];
  expect(held.map((volume) => volume.keptUntil)).toEqual([undefined, keptUntil]);
});

test("takes a snapshot, and makes a claim from it", async () => {
  const original = await createClaim("original");
  const { spec, metadata } = await volumeOf(original);
  await client.patch(Claims, original.metadata, { spec: { volumeName: metadata.name } });
  writeFileSync(host.fileOf("shop", spec.csi.volumeHandle), "before", { flag: "r+" });
  await client.create(VolumeSnapshotClasses, { metadata: { name: "a" }, driver: driverName, deletionPolicy: "Delete" });
  await client.create(VolumeSnapshots, {
    metadata: { namespace: "default", name: "daily" },
    spec: { source: { persistentVolumeClaimName: "original" }, volumeSnapshotClassName: "a" },
  });
  const dataSource = { apiGroup: snapshotGroup, kind: "VolumeSnapshot", name: "daily" };
  const copy = await volumeOf(await createClaim("copy", [], { dataSource }));
  expect(readFileSync(host.fileOf("shop", copy.spec.csi.volumeHandle)).toString("utf8", 0, 6)).toBe("before");
});

test("says that the backend is full, and provisions when there is room", async () => {
  const { freeBytes } = await host.storage.describe();
  const ballast = await backend.create({ name: "ballast", bytes: (Math.floor(freeBytes / 2 ** 20) - 2) * 2 ** 20 });
  const claim = await createClaim("squeezed");
  const fields = `involvedObject.uid=${claim.metadata.uid}`;
  const event = await waitFor("an Event", async () => (await client.list(Events, { fields }))[0]);
  expect(event).toMatchObject({
    type: "Warning",
    reason: "ProvisioningFailed",
    message: expect.stringContaining("full"),
  });
  await backend.delete(ballast.id);
  await backend.purge(ballast.id);
  expect(await atBackend(await volumeOf(claim))).toHaveLength(1);
});
