import { groupBy } from "../../../group-by.js";
import type { CachedStore } from "../../../kube/client/store.js";
import { ignore } from "../../../kube/client/transport.js";
import { isDeleting } from "../../../kube/objects/objects.js";
import type { Volume } from "../../../providers/storage.js";
import {
  annotations,
  type Claim,
  Claims,
  type PersistentVolume,
  PersistentVolumes,
  VolumeAttachments,
} from "../driver.js";
import { fenceStrayHolder } from "./attachments.js";
import { type Context, hasFinalizer, setFinalizer } from "./context.js";
import { volumeHandle } from "./decide.js";
import { isProvisioned, nextVolumeStep, type SeenVolume } from "./decide-volume.js";

/** Indexes what the cluster and the backend have now, and returns a way to look at any PersistentVolume. */
export function volumeObserver(store: CachedStore, atBackend: Volume[]): (volume: PersistentVolume) => SeenVolume {
  const held = new Map(atBackend.map((volume) => [volume.id, volume]));
  const asking = groupBy(store.list(Claims), ({ spec }) => spec?.volumeName);
  const attached = new Set(store.list(VolumeAttachments).map(({ spec }) => spec.source.persistentVolumeName));
  const isActive = (volume: PersistentVolume) => volume.status?.phase !== "Released" || !isProvisioned(volume);
  const sharing = groupBy(store.list(PersistentVolumes).filter(isActive), volumeHandle);
  return (volume) => {
    const [{ name }, id = ""] = [volume.metadata, volumeHandle(volume)];
    const named = store.get(Claims, { name: "", ...volume.spec?.claimRef });
    return {
      volume,
      held: held.get(id),
      claims: [...(asking.get(name) ?? []), ...(named ? [named] : [])],
      attached: attached.has(name),
      superseded: sharing.get(id)?.some(({ metadata }) => metadata.name !== name) ?? false,
    };
  };
}

/** Takes one step, and asks for another pass. */
export async function reconcileVolume(context: Context, volume: PersistentVolume): Promise<number | undefined> {
  const { store, backend } = context;
  const id = volumeHandle(volume);
  if (!id) return undefined;
  const step = nextVolumeStep(volumeObserver(store, await backend.list())(volume));
  // The backend's answer is newer than the object, which may have changed meanwhile.
  if (store.get(PersistentVolumes, volume.metadata) !== volume) return 0;
  const change = (metadata: object, spec?: object) =>
    store.patch(PersistentVolumes, volume.metadata, {
      metadata: { resourceVersion: volume.metadata.resourceVersion, ...metadata },
      spec,
    });
  switch (step?.do) {
    case undefined:
      return undefined;
    case "delete":
      await fenceStrayHolder(context, id);
      await backend.delete(id);
      break;
    case "purge":
      await backend.purge(id);
      break;
    case "assign":
      await backend.assign(id, step.to);
      break;
    case "annotate":
      await change({ annotations: { [step.key]: step.value ?? null } });
      break;
    case "bind": {
      const { name, uid } = step.claim.metadata;
      const spec = {
        claimRef: { name, uid, resourceVersion: null },
        storageClassName: step.claim.spec?.storageClassName,
      };
      await change({ annotations: { [annotations.keptUntil]: null, [annotations.ephemeral]: null } }, spec);
      store.record(step.claim, {
        type: "Normal",
        reason: "VolumeRecovered",
        message: `took back ${volume.metadata.name}`,
      });
      break;
    }
    case "remove":
      if (hasFinalizer(volume)) await setFinalizer(context, PersistentVolumes, volume, false).catch(ignore(404));
      await store.delete(PersistentVolumes, volume);
      return undefined;
    case "report-lost":
      await reportLost(store, volume, step.claim, id);
      return undefined;
  }
  return 0;
}

/** Kubernetes turns a claim `Lost` when its PersistentVolume goes, and `Bound` again if that comes back. */
async function reportLost(store: CachedStore, volume: PersistentVolume, claim: Claim, id: string): Promise<void> {
  if (!isDeleting(volume)) await store.delete(PersistentVolumes, volume);
  await store.patch(Claims, claim.metadata, { metadata: { annotations: { [annotations.lostVolume]: id } } });
  // Kubernetes' own finalizer would hold it for as long as the claim is there.
  await store.client.patch(PersistentVolumes, volume.metadata, { metadata: { finalizers: null } }).catch(ignore(404));
}
