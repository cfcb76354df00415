import { Failure } from "../../../errors.js";
import { namespacedName, timestamp } from "../../../kube/objects/objects.js";
import type { Volume } from "../../../providers/storage.js";
import {
  type Claim,
  Claims,
  driverName,
  driverNamespace,
  type PersistentVolume,
  PersistentVolumes,
  type StorageClass,
  StorageClasses,
} from "../driver.js";
import { type Context, finalizer, setFinalizer } from "./context.js";
import { nextClaimStep, provisionedBy, type SeenClaim, volumeNameFor } from "./decide.js";

const storageQuantity = ({ bytes }: Volume): { storage: string } => ({ storage: `${bytes / 2 ** 20}Mi` });

function observe({ store }: Context, claim: Claim): SeenClaim {
  const boundVolume = (other?: Claim): PersistentVolume | undefined => {
    const volume = store.get(PersistentVolumes, { name: other?.spec?.volumeName ?? "" });
    // Anyone can write another's volume into a claim. Only the volume says whose it is.
    return volume?.spec?.claimRef?.uid === other?.metadata.uid ? volume : undefined;
  };
  const source = { namespace: claim.metadata.namespace, name: claim.spec?.dataSourceRef?.name ?? "" };
  return {
    claim,
    storageClass: store.get(StorageClasses, { name: claim.spec?.storageClassName ?? "" }),
    provisioned: store.get(PersistentVolumes, { name: volumeNameFor(claim) }) !== undefined,
    bound: boundVolume(claim),
    source: boundVolume(store.get(Claims, source)),
  };
}

/** Takes one step. The write that it makes triggers the next pass. */
export async function reconcileClaim(context: Context, claim: Claim): Promise<undefined> {
  const { store, backend } = context;
  const step = nextClaimStep(observe(context, claim));
  const name = volumeNameFor(claim);
  switch (step?.do) {
    case "refuse":
      throw new Failure(step.why);
    case "hold":
    case "let-go":
      await setFinalizer(context, Claims, claim, step.do === "hold");
      return;
    case "provision": {
      const made = await backend.create({
        name,
        bytes: step.bytes,
        claim: namespacedName(claim.metadata),
        source: step.source,
      });
      await store.create(PersistentVolumes, persistentVolume(claim, step.storageClass, made));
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
      const capacity = storageQuantity(await backend.expand(step.id, step.bytes));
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

function persistentVolume(claim: Claim, storageClass: StorageClass, volume: Volume): PersistentVolume {
  const { name, namespace, uid } = claim.metadata;
  return {
    metadata: { name: volume.name, annotations: { [provisionedBy]: driverName }, finalizers: [finalizer] },
    spec: {
      capacity: storageQuantity(volume),
      accessModes: claim.spec?.accessModes,
      claimRef: { apiVersion: "v1", kind: Claims.kind, name, namespace, uid },
      storageClassName: storageClass.metadata.name,
      persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
      mountOptions: storageClass.mountOptions,
      csi: {
        driver: driverName,
        volumeHandle: volume.id,
        fsType: "ext4",
        nodeStageSecretRef: { namespace: driverNamespace, name: volume.name },
      },
    },
  };
}
