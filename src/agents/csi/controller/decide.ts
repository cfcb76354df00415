// The next step for a claim and for an attachment. Each step is safe to repeat.
import { isDeleting } from "../../../kube/objects/objects.js";
import { toBytes } from "../../../kube/objects/quantity.js";
import { formatSize } from "../../../providers/storage.js";
import {
  annotations,
  type Claim,
  driverName,
  isFromBackup,
  type PersistentVolume,
  type StorageClass,
  snapshotGroup,
  type VolumeAttachment,
} from "../driver.js";
import { hasFinalizer } from "./context.js";

/** Kubernetes sets it on a claim that no existing volume fits. */
export const provisioner = "volume.kubernetes.io/storage-provisioner";
export const provisionedBy = "pv.kubernetes.io/provisioned-by";
const fsTypeParameter = "csi.storage.k8s.io/fstype";

/** The name of the volume that is made for a claim, in the cluster and at the backend. */
export const volumeNameFor = (claim: Claim): string => `pvc-${claim.metadata.uid}`;

export const storageQuantity = (bytes: number): string => `${bytes / 2 ** 20}Mi`;

export function volumeHandle(volume?: PersistentVolume): string | undefined {
  return volume?.spec?.csi?.driver === driverName ? volume.spec.csi.volumeHandle : undefined;
}

export interface SeenClaim {
  claim: Claim;
  storageClass?: StorageClass;
  /** Whether the PersistentVolume for it has been made. */
  provisioned: boolean;
  bound?: PersistentVolume;
  /** The volume or the snapshot that it is to copy, once that can be copied. */
  source?: { id: string; bytes: number };
}

export type ClaimStep =
  | { do: "hold" | "let-go" | "discard" | "forget-loss" }
  | { do: "refuse"; why: string }
  | { do: "provision"; bytes: number; storageClass: StorageClass; source?: string }
  | { do: "expand"; bytes: number; id: string; volume: PersistentVolume };

export function nextClaimStep(seen: SeenClaim): ClaimStep | undefined {
  const { claim, storageClass, provisioned, bound } = seen;
  const bytes = toBytes(claim.spec?.resources?.requests?.storage ?? 0);
  const boundTo = claim.spec?.volumeName;
  if (hasFinalizer(claim) && (provisioned || boundTo === volumeNameFor(claim))) return { do: "let-go" };
  if (isDeleting(claim) || boundTo) {
    if (hasFinalizer(claim)) return { do: "discard" };
    const lost = !isDeleting(claim) && claim.metadata.annotations?.[annotations.lostVolume];
    if (lost && !bound) return { do: "refuse", why: whyLost(lost) };
    if (lost && bound && !isDeleting(bound)) return { do: "forget-loss" };
    const id = volumeHandle(bound);
    const outgrown = claim.status?.phase === "Bound" && bytes > toBytes(bound?.spec?.capacity?.storage ?? 0);
    return bound && id && outgrown && !isDeleting(claim) ? { do: "expand", bytes, id, volume: bound } : undefined;
  }
  if (provisioned || claim.metadata.annotations?.[provisioner] !== driverName) return undefined;
  if (storageClass?.provisioner !== driverName || isFromBackup(claim)) return undefined;
  const why = whyUnsupported(claim, storageClass) ?? whyCannotCopy(seen, bytes);
  if (why) return { do: "refuse", why };
  return hasFinalizer(claim) ? { do: "provision", bytes, storageClass, source: seen.source?.id } : { do: "hold" };
}

const whyLost = (id: string): string =>
  `the storage backend does not have its volume, ${id}. ` +
  "Sendan brings it back if a Backup holds it. Otherwise delete the claim, and make it again.";

export function whyUnsupported({ spec = {} }: Claim, { metadata, parameters = {} }: StorageClass): string | undefined {
  const shared = spec.accessModes?.find((mode) => !mode.startsWith("ReadWriteOnce"));
  if (shared) return `${shared} is not offered, since a volume is on one node at a time. Ask for ReadWriteOnce.`;
  if (spec.volumeMode === "Block") return "raw block volumes are not offered. Ask for volumeMode Filesystem.";
  if (spec.selector) return "a new volume has no labels for a selector to match. Remove the selector.";
  if (spec.volumeAttributesClassName) return "volumes have no attributes to choose. Remove volumeAttributesClassName.";
  const unknown = Object.entries(parameters).find(([key, value]) => key !== fsTypeParameter || value !== "ext4");
  return unknown && `the StorageClass ${metadata.name} sets ${unknown.join(": ")}, which is not offered. Remove it.`;
}

function whyCannotCopy({ claim, source }: SeenClaim, bytes: number): string | undefined {
  const from = claim.spec?.dataSourceRef;
  if (!from) return undefined;
  const kind = sourceKind(claim);
  if (!kind) {
    const wayOut = "Name a PersistentVolumeClaim or a VolumeSnapshot of the same namespace, or a Backup of sendan.dev.";
    return `a volume cannot be made from this ${from.kind}. ${wayOut}`;
  }
  if (!source && kind === "snapshot") return `waiting for the VolumeSnapshot ${from.name} to be ready to use.`;
  if (!source) return `waiting for the claim ${from.name} to be bound to a volume of ${driverName}.`;
  // The backend rounds up to whole MiB, so a copy that asks for just what its source did is large enough.
  const tooSmall = Math.ceil(bytes / 2 ** 20) * 2 ** 20 < source.bytes;
  return tooSmall
    ? `a copy cannot be smaller than ${from.name}. Ask for ${formatSize(source.bytes)} or more.`
    : undefined;
}

/** What a claim is to be a copy of, if that is something which can be copied. */
export function sourceKind({ spec }: Claim): "claim" | "snapshot" | undefined {
  const { apiGroup = "", kind, namespace } = spec?.dataSourceRef ?? {};
  if (namespace) return undefined;
  if (!apiGroup) return kind === "PersistentVolumeClaim" ? "claim" : undefined;
  return apiGroup === snapshotGroup && kind === "VolumeSnapshot" ? "snapshot" : undefined;
}

export function nextAttachmentStep(
  attachment: VolumeAttachment,
  nodeExists: boolean,
): "hold" | "attach" | "abandon" | "detach" | undefined {
  if (isDeleting(attachment)) return hasFinalizer(attachment) ? "detach" : undefined;
  // No kubelet will ever say that it has unmounted, and Kubernetes would wait six minutes for that.
  if (!nodeExists) return "abandon";
  return hasFinalizer(attachment) ? "attach" : "hold";
}
