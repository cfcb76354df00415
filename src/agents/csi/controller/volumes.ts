import { ignore } from "../../../kube/client/transport.js";
import { type PersistentVolume, PersistentVolumes, VolumeAttachments } from "../driver.js";
import { fenceStrayHolder } from "./attachments.js";
import { type Context, hasFinalizer, setFinalizer } from "./context.js";
import { nextVolumeStep, volumeHandle } from "./decide.js";

export async function reconcileVolume(context: Context, volume: PersistentVolume): Promise<undefined> {
  const { store, backend } = context;
  const attached = store
    .list(VolumeAttachments)
    .some(({ spec }) => spec.source.persistentVolumeName === volume.metadata.name);
  const [step, id] = [nextVolumeStep(volume, attached), volumeHandle(volume)];
  if (!step || !id) return;
  if (step === "destroy") {
    await fenceStrayHolder(context, id);
    await backend.delete(id);
  }
  if (hasFinalizer(volume)) await setFinalizer(context, PersistentVolumes, volume, false).catch(ignore(404));
  await store.delete(PersistentVolumes, volume);
}
