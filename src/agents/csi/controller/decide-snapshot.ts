// The next step for a VolumeSnapshot and for its content. Owners write the first, and only the second says whose data it is.
import { isDeleting, type KubeObject, timestamp } from "../../../kube/objects/objects.js";
import type { Snapshot } from "../../../providers/storage.js";
import {
  driverName,
  type PersistentVolume,
  type VolumeSnapshot,
  type VolumeSnapshotClass,
  type VolumeSnapshotContent,
} from "../driver.js";
import { hasFinalizer } from "./context.js";
import { storageQuantity, volumeHandle } from "./decide.js";

const defaultClass = "snapshot.storage.kubernetes.io/is-default-class";

/** The name at the backend of the snapshot that is taken for the VolumeSnapshot with this UID. */
export const snapshotNameFor = (uid: string | undefined): string => `snapshot-${uid}`;

export function contentNameFor({ metadata, spec }: VolumeSnapshot): string {
  return spec.source.volumeSnapshotContentName ?? `snapcontent-${metadata.uid}`;
}

export function isBoundTo({ spec }: VolumeSnapshotContent, { metadata }: KubeObject): boolean {
  const { namespace, name, uid } = spec.volumeSnapshotRef;
  return namespace === metadata.namespace && name === metadata.name && uid === metadata.uid;
}

/** What a content stands for among the backend's snapshots. */
export function heldFor({ spec, status }: VolumeSnapshotContent, snapshots: Snapshot[]): Snapshot | undefined {
  const handle = spec.source.snapshotHandle ?? status?.snapshotHandle;
  return snapshots.find(({ id, name }) =>
    handle ? id === handle : name === snapshotNameFor(spec.volumeSnapshotRef.uid),
  );
}

export interface SeenSnapshot {
  snapshot: VolumeSnapshot;
  classes: VolumeSnapshotClass[];
  /** The one with the name that it asks for, whoever that belongs to. */
  content?: VolumeSnapshotContent;
  /** The volume of the claim that it is to be taken of. */
  source?: PersistentVolume;
  /** The name of a claim that is being made from it. */
  neededBy?: string;
}

export type SnapshotStep =
  | { do: "refuse"; why: string }
  | { do: "wait" | "let-go" | "discard" }
  | { do: "hold"; className?: string }
  | { do: "take"; snapshotClass: VolumeSnapshotClass; volume?: string }
  | { do: "bind" | "delete-content"; content: VolumeSnapshotContent }
  | { do: "report"; status: VolumeSnapshot["status"] };

export function nextSnapshotStep(seen: SeenSnapshot): SnapshotStep | undefined {
  const { snapshot, content, neededBy } = seen;
  const own = content && isBoundTo(content, snapshot) ? content : undefined;
  if (isDeleting(snapshot)) {
    if (!hasFinalizer(snapshot)) return undefined;
    if (neededBy) return { do: "refuse", why: `it goes once the claim ${neededBy} has been made from it, or deleted.` };
    if (!own) return { do: snapshot.spec.source.volumeSnapshotContentName ? "let-go" : "discard" };
    if (own.spec.deletionPolicy === "Retain") return { do: "let-go" };
    return isDeleting(own) ? { do: "wait" } : { do: "delete-content", content: own };
  }
  if (content && content.spec.driver !== driverName) return undefined;
  if (own) return hasFinalizer(snapshot) ? { do: "report", status: snapshotStatus(own) } : { do: "hold" };
  const taken = snapshot.spec.source.volumeSnapshotContentName ?? snapshot.status?.boundVolumeSnapshotContentName;
  return taken || content ? nextBindingStep(seen) : nextTakingStep(seen);
}

function nextBindingStep({ snapshot, content }: SeenSnapshot): SnapshotStep {
  const name = contentNameFor(snapshot);
  if (!content) return { do: "refuse", why: `there is no VolumeSnapshotContent ${name}.` };
  const isReserved = isBoundTo(content, { metadata: { ...snapshot.metadata, uid: undefined } });
  return isReserved
    ? { do: "bind", content }
    : { do: "refuse", why: `the VolumeSnapshotContent ${name} belongs to another VolumeSnapshot.` };
}

function nextTakingStep({ snapshot, classes, source }: SeenSnapshot): SnapshotStep | undefined {
  const asked = snapshot.spec.volumeSnapshotClassName;
  const isDefault = ({ driver, metadata }: VolumeSnapshotClass) =>
    driver === driverName && metadata.annotations?.[defaultClass] === "true";
  const byAge = (a: KubeObject, b: KubeObject) =>
    String(a.metadata.creationTimestamp).localeCompare(String(b.metadata.creationTimestamp));
  // Of several defaults the newest counts, as with StorageClasses.
  const snapshotClass = classes
    .toSorted(byAge)
    .findLast((one) => (asked ? one.metadata.name === asked : isDefault(one)));
  const volume = volumeHandle(source);
  const isAnotherDrivers = asked ? snapshotClass && snapshotClass.driver !== driverName : source && !volume;
  if (isAnotherDrivers) return undefined;
  if (!snapshotClass) {
    const why = `there is no ${asked ? `VolumeSnapshotClass ${asked}` : "default VolumeSnapshotClass"}.`;
    return { do: "refuse", why: `${why} Name one of: kubectl get volumesnapshotclasses` };
  }
  const [parameter] = Object.keys(snapshotClass.parameters ?? {});
  if (parameter) {
    const why = `the VolumeSnapshotClass ${snapshotClass.metadata.name} sets ${parameter}, which is not offered. Remove it.`;
    return { do: "refuse", why };
  }
  return hasFinalizer(snapshot) && asked
    ? { do: "take", snapshotClass, volume }
    : { do: "hold", className: snapshotClass.metadata.name };
}

function snapshotStatus({ metadata, status = {} }: VolumeSnapshotContent): VolumeSnapshot["status"] {
  const { readyToUse = false, creationTime, restoreSize, error } = status;
  return {
    boundVolumeSnapshotContentName: metadata.name,
    readyToUse,
    // Dividing nanoseconds is not exact, and must not fall short of a whole second.
    creationTime: creationTime === undefined ? undefined : timestamp(Math.round(creationTime / 1e6)),
    restoreSize: restoreSize === undefined ? undefined : storageQuantity(restoreSize),
    error,
  };
}

export interface SeenContent {
  content: VolumeSnapshotContent;
  /** The VolumeSnapshot that has the name which it names. */
  snapshot?: VolumeSnapshot;
  held?: Snapshot;
}

export type ContentStep =
  | { do: "hold" | "abandon" }
  | { do: "let-go"; first?: "delete" | "disown" }
  | { do: "refuse"; why: string }
  | { do: "report"; status: VolumeSnapshotContent["status"] };

export function nextContentStep({ content, snapshot, held }: SeenContent): ContentStep | undefined {
  const { deletionPolicy, volumeSnapshotRef } = content.spec;
  const owner = snapshot && isBoundTo(content, snapshot) ? snapshot : undefined;
  if (isDeleting(content) && (!owner || isDeleting(owner))) {
    if (!hasFinalizer(content)) return undefined;
    return { do: "let-go", first: held && (deletionPolicy === "Delete" ? "delete" : "disown") };
  }
  if (!hasFinalizer(content) && !isDeleting(content)) return { do: "hold" };
  if (volumeSnapshotRef.uid && !owner && deletionPolicy === "Delete") return { do: "abandon" };
  if (!held?.takenAt) return { do: "refuse", why: "the storage backend does not have this snapshot. Delete it." };
  const creationTime = Date.parse(held.takenAt) * 1e6;
  return { do: "report", status: { snapshotHandle: held.id, readyToUse: true, creationTime, restoreSize: held.bytes } };
}
