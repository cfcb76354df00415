// The controller between a real API server and a real backend, in the states that a crash or a restore leaves behind.
// No controller manager runs here, so the tests play its part. test/slow/storage.test.ts has the kubelet's.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { startApiServer } from "../../../../test/support/api-server.js";
import { logIn } from "../../../../test/support/iscsi.js";
import { startStorageHost } from "../../../../test/support/storage-host.js";
import { Events, Namespaces, Nodes, Secrets, secretText } from "../../../kube/objects/kinds.js";
import { connectVolumes } from "../../../providers/remote/storage.js";
import { digestOf, initiatorName } from "../../../providers/storage.js";
import { waitFor } from "../../../time.js";
import {
  Claims,
  driverName,
  driverNamespace,
  PersistentVolumes,
  StorageClasses,
  VolumeAttachments,
} from "../driver.js";
import { finalizer } from "./context.js";
import { runController } from "./run.js";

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

const credentialsFolder = await mkdtemp(join(tmpdir(), "sendan-csi-"));
for (const [key, value] of Object.entries(credentials)) await writeFile(join(credentialsFolder, key), value);
await client.create(Namespaces, { metadata: { name: driverNamespace } });
await client.create(StorageClasses, { metadata: { name: "standard" }, provisioner: driverName });
for (const name of nodes) await client.create(Nodes, { metadata: { name } });

function startController(nodeName: string) {
  const stop = new AbortController();
  const running = runController(client, { nodeName, credentialsFolder }, stop.signal);
  return () => {
    stop.abort();
    return running;
  };
}
let stopController = startController("first");

/** Does something that the controller only finds when it comes back, on another machine. */
async function whileDown<T>(work: () => Promise<T>) {
  await stopController();
  const result = await work();
  stopController = startController("second");
  return result;
}

afterAll(async () => {
  await stopController();
  await Promise.all([api.stop(), host.stop(), rm(credentialsFolder, { recursive: true })]);
});

const createClaim = (name: string, finalizers = []) =>
  client.create(Claims, {
    metadata: {
      name,
      namespace: "default",
      finalizers,
      annotations: { "volume.kubernetes.io/storage-provisioner": driverName },
    },
    spec: { storageClassName: "standard", accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "4Mi" } } },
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

/** What the kubelet would give the node. */
async function loginFor(attachment) {
  const route = (await untilStatus(attachment, ({ attached }) => attached)).attachmentMetadata;
  const secret = { namespace: driverNamespace, name: attachment.spec.source.persistentVolumeName };
  return { ...route, chap: secretText(await client.get(Secrets, secret)) };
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
  expect((await backend.list()).map(({ id }) => id)).toEqual([volume.spec.csi.volumeHandle]);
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

test("destroys a released volume only if its policy says so", async () => {
  const [retained, disposable] = [
    await volumeOf(await createClaim("retained")),
    await volumeOf(await createClaim("disposable")),
  ];
  await client.patch(PersistentVolumes, retained.metadata, { spec: { persistentVolumeReclaimPolicy: "Retain" } });
  for (const volume of [retained, disposable]) {
    await client.delete(PersistentVolumes, volume.metadata);
    await client.patch(
      PersistentVolumes,
      volume.metadata,
      { status: { phase: "Released" } },
      { subresource: "status" },
    );
    await untilLetGo(PersistentVolumes, volume);
  }
  expect([await atBackend(retained), await atBackend(disposable)].map(({ length }) => length)).toEqual([1, 0]);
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
  expect(await atBackend(await volumeOf(claim))).toHaveLength(1);
});
