import { Failure } from "../../../errors.js";
import { isDeleting, namespacedName, timestamp } from "../../../kube/objects/objects.js";
import { toBytes } from "../../../kube/objects/quantity.js";
import {
  annotations,
  type Claim,
  Claims,
  driverName,
  PersistentVolumes,
  StorageClasses,
  VolumeSnapshotContents,
  VolumeSnapshots,
} from "../driver.js";
import { boundVolume, type Context, hasFinalizer, setFinalizer } from "./context.js";
import { nextClaimStep, type SeenClaim, sourceKind, storageQuantity, volumeHandle, volumeNameFor } from "./decide.js";
import { contentNameFor, isBoundTo } from "./decide-snapshot.js";
import { persistentVolume } from "./persistent-volume.js";

async function observe(context: Context, claim: Claim): Promise<SeenClaim> {
  const { store } = context;
  return {
    claim,
    storageClass: store.get(StorageClasses, { name: claim.spec?.storageClassName ?? "" }),
    provisioned: store.get(PersistentVolumes, { name: volumeNameFor(claim) }) !== undefined,
    bound: boundVolume(store, claim),
    source: observeSource(context, claim) ?? (await begunFrom(context, claim)),
  };
}

/** The handle comes from a cluster-wide object that names the source, never from one that an owner can write. */
function observeSource({ store }: Context, claim: Claim): SeenClaim["source"] {
  const ref = { namespace: claim.metadata.namespace, name: claim.spec?.dataSourceRef?.name ?? "" };
  if (sourceKind(claim) === "claim") {
    const volume = boundVolume(store, store.get(Claims, ref));
    const id = volumeHandle(volume);
    return id === undefined ? undefined : { id, bytes: toBytes(volume?.spec?.capacity?.storage ?? 0) };
  }
  const snapshot = store.get(VolumeSnapshots, ref);
  // One that is being deleted waits only for the claims that are under way.
  if (!snapshot || (isDeleting(snapshot) && !hasFinalizer(claim))) return undefined;
  const content = store.get(VolumeSnapshotContents, { name: contentNameFor(snapshot) });
  if (content?.spec.driver !== driverName || !isBoundTo(content, snapshot)) return undefined;
  const { readyToUse, snapshotHandle: id, restoreSize: bytes = 0 } = content.status ?? {};
  return readyToUse && id ? { id, bytes } : undefined;
}

/** A copy that has been begun is finished even if its source goes. */
async function begunFrom({ backend }: Context, claim: Claim): Promise<SeenClaim["source"]> {
  if (!hasFinalizer(claim) || !sourceKind(claim)) return undefined;
  const id = (await backend.list()).find(({ name }) => name === volumeNameFor(claim))?.source;
  return id ? { id, bytes: 0 } : undefined;
}

/** Takes one step. The write that it makes triggers the next pass. */
export async function reconcileClaim(context: Context, claim: Claim): Promise<undefined> {
  const { store, backend } = context;
  const step = nextClaimStep(await observe(context, claim));
  const name = volumeNameFor(claim);
  switch (step?.do) {
    case "refuse":
      throw new Failure(step.why);
    case "hold":
    case "let-go":
      await setFinalizer(context, Claims, claim, step.do === "hold");
      return;
    case "forget-loss":
      await store.patch(Claims, claim.metadata, { metadata: { annotations: { [annotations.lostVolume]: null } } });
      store.record(claim, { type: "Normal", reason: "VolumeRecovered", message: "its volume is back" });
      return;
    case "provision": {
      const made = await backend.create({
        name,
        bytes: step.bytes,
        claim: namespacedName(claim.metadata),
        source: step.source,
      });
      await store.create(PersistentVolumes, persistentVolume(name, made, claim, step.storageClass));
      store.record(claim, { type: "Normal", reason: "ProvisioningSucceeded", message: `made the volume ${name}` });
      await setFinalizer(context, Claims, store.get(Claims, claim.metadata) ?? claim, false);
      return;
    }
    case "discard": {
      // A create whose reply was lost may have made the volume at the backend, and even its PersistentVolume. The cache
      // may not have that yet, so the API is asked.
      const inUse = await store.client.get(PersistentVolumes, { name });
      const made = inUse ? undefined : (await backend.list()).find((volume) => volume.name === name);
      if (made) await backend.delete(made.id);
      await setFinalizer(context, Claims, claim, false);
      return;
    }
    case "expand": {
      const capacity = { storage: storageQuantity((await backend.expand(step.id, step.bytes)).bytes) };
      await store.patch(Claims, claim.metadata, { status: awaitingNode(capacity) }, "status");
      // This write comes last, since it marks the step as done and tells the kubelet to grow the file system.
      await store.patch(PersistentVolumes, step.volume.metadata, { spec: { capacity } });
      const message = `the volume has ${capacity.storage}. Its node grows the file system, at the latest at the next mount`;
      store.record(claim, { type: "Normal", reason: "FileSystemResizeRequired", message });
    }
  }
}

function awaitingNode(allocatedResources: { storage: string }): Claim["status"] {
  const pending = { type: "FileSystemResizePending", status: "True", lastTransitionTime: timestamp(Date.now()) };
  return { allocatedResources, allocatedResourceStatuses: { storage: "NodeResizePending" }, conditions: [pending] };
}
