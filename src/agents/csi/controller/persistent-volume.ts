import type { Volume } from "../../../providers/storage.js";
import {
  type Claim,
  Claims,
  driverName,
  driverNamespace,
  type PersistentVolume,
  type StorageClass,
} from "../driver.js";
import { finalizer } from "./context.js";
import { provisionedBy, storageQuantity } from "./decide.js";

/** The PersistentVolume that stands for a volume of the backend's, reserved for a claim. */
export function persistentVolume(
  name: string,
  volume: Volume,
  claim: Claim,
  storageClass: Partial<StorageClass>,
): PersistentVolume {
  const { namespace, uid } = claim.metadata;
  return {
    metadata: { name, annotations: { [provisionedBy]: driverName }, finalizers: [finalizer] },
    spec: {
      capacity: { storage: storageQuantity(volume.bytes) },
      accessModes: claim.spec?.accessModes ?? ["ReadWriteOnce"],
      claimRef: { apiVersion: "v1", kind: Claims.kind, name: claim.metadata.name, namespace, uid },
      storageClassName: storageClass.metadata?.name,
      persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
      mountOptions: storageClass.mountOptions,
      csi: {
        driver: driverName,
        volumeHandle: volume.id,
        fsType: "ext4",
        nodeStageSecretRef: { namespace: driverNamespace, name },
      },
    },
  };
}
