// The next step for a PersistentVolume. The backend says which volumes there are, and which of them have been deleted.
// The PersistentVolumes are made to show that, so they tell the truth after a restore of etcd too.
import { hostedNamespacePrefix } from "../../../api/names.js";
import { isDeleting, namespacedName } from "../../../kube/objects/objects.js";
import type { Assignment, Volume } from "../../../providers/storage.js";
import { annotations, type Claim, driverName, type PersistentVolume, untilDeleted } from "../driver.js";
import { hasFinalizer } from "./context.js";
import { provisionedBy, volumeHandle } from "./decide.js";

export interface SeenVolume {
  volume: PersistentVolume;
  /** What the backend has under its handle. */
  held?: Volume;
  /** The claims that ask for it by name, or that it names. */
  claims: Claim[];
  attached: boolean;
  /** Another PersistentVolume has its handle, and is in use, waits to be, or was made by a person. */
  superseded: boolean;
}

export type VolumeStep =
  | { do: "delete" | "purge" | "remove" }
  | { do: "report-lost" | "bind"; claim: Claim }
  | { do: "assign"; to: Assignment }
  | { do: "annotate"; key: string; value: string | undefined };

export const isProvisioned = ({ metadata }: PersistentVolume): boolean =>
  metadata.annotations?.[provisionedBy] === driverName;

export function nextVolumeStep({ volume, held, claims, attached, superseded }: SeenVolume): VolumeStep | undefined {
  if (!volumeHandle(volume)) return undefined;
  const { spec, status } = volume;
  const owner = claims.find((claim) => claim.metadata.uid === spec?.claimRef?.uid);
  const released = status?.phase === "Released" && !owner;
  const ours = isProvisioned(volume);
  const disposable = ours && spec?.persistentVolumeReclaimPolicy === "Delete";

  if (!held && owner) return { do: "report-lost", claim: owner };
  if (released && ours && (!held || superseded)) return attached ? undefined : { do: "remove" };
  const heir = released && ours && !isDeleting(volume) && claims.find((claim) => mayInherit(claim, volume));
  if (heir) return { do: "bind", claim: heir };
  if (held && released && disposable) return attached ? undefined : nextDisposalStep(volume, held);
  // A volume that is deleted before its claim is released only when the claim goes. Its reclaim policy must still be
  // carried out then.
  const awaitsClaim = disposable && spec?.claimRef?.uid !== undefined;
  if (isDeleting(volume) && hasFinalizer(volume) && !awaitsClaim) return attached ? undefined : { do: "remove" };

  // Kubernetes has yet to say whether a new PersistentVolume is released.
  if (!held?.reclaimPolicy || (status?.phase === "Pending" && !owner)) return undefined;
  const claim = spec?.claimRef?.name ? namespacedName({ ...spec.claimRef, name: spec.claimRef.name }) : held.claim;
  const to: Assignment = { claim, reclaimPolicy: disposable ? "Delete" : "Retain" };
  const differs = held.keptUntil || held.claim !== claim || held.reclaimPolicy !== to.reclaimPolicy;
  // Two PersistentVolumes with one handle must not take turns to undo each other's word.
  if (differs && !(superseded && !held.keptUntil)) return { do: "assign", to };
  const ephemeral = owner && isEphemeral(owner) ? "true" : undefined;
  return (
    annotate(volume, annotations.keptUntil, undefined) ?? (owner && annotate(volume, annotations.ephemeral, ephemeral))
  );
}

function annotate({ metadata }: PersistentVolume, key: string, value: string | undefined): VolumeStep | undefined {
  return metadata.annotations?.[key] === value ? undefined : { do: "annotate", key, value };
}

/**
 * Pods' scratch volumes would soon fill the cluster's limit. A hosted etcd has backups, and a restore needs the room
 * that its old volumes took.
 */
function isEphemeral({ metadata }: Claim): boolean {
  const isOnePods = metadata.ownerReferences?.some(({ kind, controller }) => kind === "Pod" && controller);
  const isHostedEtcds = metadata.namespace?.startsWith(hostedNamespacePrefix);
  return isOnePods || isHostedEtcds || metadata.annotations?.[annotations.ephemeral] === "true";
}

/** Anyone can write a volume's name into a claim, so data goes back only to the namespace that it came from. */
function mayInherit(claim: Claim, { metadata, spec }: PersistentVolume): boolean {
  const asks = claim.spec?.volumeName === metadata.name && claim.spec.volumeMode !== "Block" && !isDeleting(claim);
  return asks && claim.metadata.namespace === spec?.claimRef?.namespace;
}

function nextDisposalStep(volume: PersistentVolume, { keptUntil }: Volume): VolumeStep | undefined {
  const said = volume.metadata.annotations ?? {};
  const isOrphan = said[annotations.keptUntil] === untilDeleted;
  if (!keptUntil) return isOrphan && !isDeleting(volume) ? undefined : { do: "delete" };
  if (said[annotations.ephemeral]) return { do: "purge" };
  // Only whoever deletes it while it says that it is kept has chosen to destroy the data. Otherwise it is made again.
  if (isDeleting(volume)) return { do: isOrphan || said[annotations.keptUntil] === keptUntil ? "purge" : "remove" };
  return annotate(volume, annotations.keptUntil, keptUntil);
}
