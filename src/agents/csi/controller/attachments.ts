import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { sealedSecret } from "../../../bootstrap/sealed-secrets.js";
import { Failure, messageOf } from "../../../errors.js";
import { Nodes, Secrets, secretWith } from "../../../kube/objects/kinds.js";
import { timestamp } from "../../../kube/objects/objects.js";
import { CloudError } from "../../../providers/drivers.js";
import { type Attachment, initiatorName } from "../../../providers/storage.js";
import {
  chapPurpose,
  driverName,
  driverNamespace,
  type PersistentVolume,
  PersistentVolumes,
  type Route,
  type VolumeAttachment,
  VolumeAttachments,
} from "../driver.js";
import { type Context, setFinalizer } from "./context.js";
import { nextAttachmentStep, volumeHandle } from "./decide.js";

/** On a VolumeAttachment: the backend's ID of its volume, since the PersistentVolume may go first. */
const volumeIdAnnotation = `${driverName}/volume`;
const annotatedVolumeId = ({ metadata }: VolumeAttachment): string => metadata.annotations?.[volumeIdAnnotation] ?? "";

const checkEveryMs = 30_000;

export async function reconcileAttachment(context: Context, attachment: VolumeAttachment): Promise<number | undefined> {
  const { store, backend, account } = context;
  const { attacher, nodeName, source } = attachment.spec;
  if (attacher !== driverName) return undefined;
  const step = nextAttachmentStep(attachment, (await store.client.get(Nodes, { name: nodeName })) !== undefined);
  if (step === "abandon") await store.delete(VolumeAttachments, attachment);
  if (step === "detach") {
    const detached = backend
      .detach(annotatedVolumeId(attachment), initiatorName(account, nodeName))
      .catch(unless("not-found"));
    await reportingErrors(context, attachment, "detachError", detached);
    await setFinalizer(context, VolumeAttachments, attachment, false);
  }
  if (step !== "hold" && step !== "attach") return undefined;

  const volume = store.get(PersistentVolumes, { name: source.persistentVolumeName ?? "" });
  const id = volumeHandle(volume);
  if (!volume || !id) throw new Failure(`waiting for the PersistentVolume ${source.persistentVolumeName}`);
  if (step === "hold") await setFinalizer(context, VolumeAttachments, attachment, true, { [volumeIdAnnotation]: id });
  else if (attachment.status?.attached) await attach(context, attachment, volume);
  else await reportingErrors(context, attachment, "attachError", attach(context, attachment, volume));
  return checkEveryMs;
}

const unless =
  (kind: CloudError["kind"]) =>
  (error: unknown): undefined => {
    if (!(error instanceof CloudError && error.kind === kind)) throw error;
  };

/** Kubernetes passes an error in the status on to the pod's Events. */
async function reportingErrors(
  { store }: Context,
  { metadata, status }: VolumeAttachment,
  field: "attachError" | "detachError",
  work: Promise<unknown>,
): Promise<void> {
  try {
    await work;
  } catch (error) {
    const problem = { message: messageOf(error).slice(0, 1000), time: timestamp(Date.now()) };
    if (status?.[field]?.message !== problem.message) {
      await store.patch(VolumeAttachments, metadata, { status: { [field]: problem } }, "status");
    }
    throw error;
  }
}

/** Fences an initiator that has the volume though no VolumeAttachment says so, as after a restore of etcd. */
export async function fenceStrayHolder({ store, backend, account }: Context, id: string): Promise<void> {
  const holder = (await backend.list()).find((volume) => volume.id === id)?.attachedTo;
  const explains = (attachment: VolumeAttachment): boolean =>
    annotatedVolumeId(attachment) === id && initiatorName(account, attachment.spec.nodeName) === holder;
  if (holder && !store.list(VolumeAttachments).some(explains)) await backend.detach(id, holder);
}

async function attach(context: Context, attachment: VolumeAttachment, volume: PersistentVolume): Promise<void> {
  const { store, backend, account } = context;
  const [id, initiator] = [annotatedVolumeId(attachment), initiatorName(account, attachment.spec.nodeName)];
  let granted = await backend.attach(id, initiator).catch(unless("conflict"));
  if (!granted) {
    await fenceStrayHolder(context, id);
    granted = await backend.attach(id, initiator);
  }
  await writeChapSecret(context, volume, granted);
  const { portal, target, lun, chap } = granted;
  const grant = createHash("sha256").update(`${chap.user} ${chap.secret}`).digest("hex").slice(0, 12);
  const route: Route = { portal, target, lun: String(lun), initiator, grant };
  const before = attachment.status?.attachmentMetadata;
  if (attachment.status?.attached && isDeepStrictEqual(before, route)) return;
  const status = { attached: true, attachmentMetadata: route, attachError: null };
  await store.patch(VolumeAttachments, attachment.metadata, { status }, "status");
  if (before && before.grant !== grant) {
    const message = `the backend had cut off ${attachment.spec.nodeName}. Stop the pods that use the volume, then start them again`;
    store.record(volume, { type: "Warning", reason: "VolumeFenced", message });
  }
}

/**
 * Seals the CHAP secret, and puts it where the kubelet will read it, which it may only while a pod on its node uses the
 * volume. The PersistentVolume owns the Secret, so both are deleted together.
 */
async function writeChapSecret(
  { store, keys }: Context,
  volume: PersistentVolume,
  { chap }: Attachment,
): Promise<void> {
  const { name, namespace } = volume.spec?.csi?.nodeStageSecretRef ?? {};
  if (!name || namespace !== driverNamespace) {
    const wanted = `{namespace: ${driverNamespace}, name: ${volume.metadata.name}}`;
    throw new Failure(
      `the PersistentVolume has no place for its CHAP secret. Make it with nodeStageSecretRef: ${wanted}`,
    );
  }
  const owner = { apiVersion: "v1", kind: PersistentVolumes.kind, name: volume.metadata.name };
  const metadata = { name, namespace, ownerReferences: [{ ...owner, uid: volume.metadata.uid ?? "" }] };
  await store.client.apply(Secrets, sealedSecret(keys, "worker", secretWith(metadata, chap), chapPurpose));
}
