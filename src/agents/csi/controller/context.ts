import type { SealKeys } from "../../../bootstrap/seal.js";
import type { CachedStore } from "../../../kube/client/store.js";
import type { Kind, KubeObject } from "../../../kube/objects/objects.js";
import type { SnapshotService, VolumeService } from "../../../providers/storage.js";
import { type Claim, driverName, type PersistentVolume, PersistentVolumes } from "../driver.js";

/** What one pass works with. */
export interface Context {
  store: CachedStore;
  backend: VolumeService;
  snapshots: SnapshotService;
  /** The cluster's account at the backend. */
  account: string;
  keys: SealKeys;
}

/** Anyone can write another's volume into a claim. Only the volume says whose it is. */
export function boundVolume(store: CachedStore, claim?: Claim): PersistentVolume | undefined {
  const volume = store.get(PersistentVolumes, { name: claim?.spec?.volumeName ?? "" });
  return volume?.spec?.claimRef?.uid === claim?.metadata.uid ? volume : undefined;
}

/** Keeps an object for as long as the backend may hold something that only this object points to. */
export const finalizer = `${driverName}/backend`;

export function hasFinalizer({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(finalizer) ?? false;
}

/** Finalizers are one list that others write too, so the patch holds only for the version that was read. */
export function setFinalizer<T extends KubeObject>(
  { store }: Context,
  kind: Kind<T>,
  { metadata }: T,
  held: boolean,
  annotations?: Record<string, string>,
): Promise<T> {
  const finalizers = [
    ...(metadata.finalizers ?? []).filter((name) => name !== finalizer),
    ...(held ? [finalizer] : []),
  ];
  return store.patch(kind, metadata, {
    metadata: { resourceVersion: metadata.resourceVersion, finalizers, annotations },
  });
}
