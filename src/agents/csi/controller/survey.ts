// Compares all that the backend holds with what the cluster knows. They differ after a restore of etcd, and when the
// backend has destroyed a volume whose day is over, or has been given one back.
import type { CachedStore } from "../../../kube/client/store.js";
import { ignore } from "../../../kube/client/transport.js";
import { isDeleting, refOf } from "../../../kube/objects/objects.js";
import type { Snapshot, Volume } from "../../../providers/storage.js";
import {
  annotations,
  type Claim,
  Claims,
  driverName,
  type PersistentVolume,
  PersistentVolumes,
  StorageClasses,
  untilDeleted,
  VolumeSnapshotClasses,
  type VolumeSnapshotContent,
  VolumeSnapshotContents,
  VolumeSnapshots,
} from "../driver.js";
import { type Context, finalizer } from "./context.js";
import { volumeHandle, volumeNameFor } from "./decide.js";
import { heldFor, snapshotNameFor } from "./decide-snapshot.js";
import { nextVolumeStep } from "./decide-volume.js";
import { persistentVolume } from "./persistent-volume.js";
import { volumeObserver } from "./volumes.js";

/** What the backend holds, and the part of that whose ID or name `known` lacks. An object may come or go meanwhile. */
async function withOrphans<T extends Volume | Snapshot>(list: () => Promise<T[]>, known: () => (string | undefined)[]) {
  const before = known();
  const all = await list();
  const accounted = new Set([...before, ...known()]);
  return { all, orphans: all.filter(({ id, name }) => !accounted.has(id) && !accounted.has(name)) };
}

/** Gives every volume a PersistentVolume, and returns those that need a pass. */
export async function surveyVolumes({ store, backend }: Context): Promise<PersistentVolume[]> {
  const unbound = () => store.list(Claims).filter(({ spec }) => !spec?.volumeName);
  const known = () => [...store.list(PersistentVolumes).map(volumeHandle), ...unbound().map(volumeNameFor)];
  const { all, orphans } = await withOrphans(() => backend.list(), known);
  // One that cannot be made must not hold up the others.
  for (const orphan of orphans) await store.create(PersistentVolumes, adopted(store, orphan)).catch(store.onError);
  const observe = volumeObserver(store, all);
  return store.list(PersistentVolumes).filter((volume) => nextVolumeStep(observe(volume)));
}

/**
 * It goes to the claim that has lost it, or else is released. Unless it was deleted, it waits for a person, since nobody may
 * have chosen to lose its claim, and no Backup may hold it.
 */
function adopted(store: CachedStore, volume: Volume): PersistentVolume {
  // Only an administrator can take a volume whose namespace is not known.
  const { namespace = "kube-system", name } = refOf(volume.claim ?? volume.id);
  const hasLostIt = ({ metadata, spec }: Claim) =>
    spec?.volumeName && metadata.annotations?.[annotations.lostVolume] === volume.id;
  const lost = store.list(Claims, { namespace }).find((claim) => hasLostIt(claim) && !isDeleting(claim));
  const claim = lost ?? { metadata: { namespace, name, uid: volume.id } };
  const storageClass = store.get(StorageClasses, { name: lost?.spec?.storageClassName ?? "" });
  const reclaimPolicy = volume.reclaimPolicy ?? "Retain";
  const wanted = lost?.spec?.volumeName ?? (/^pvc-[-0-9a-f]+$/.test(volume.name) ? volume.name : `pvc-${volume.id}`);
  const isTaken = store.get(PersistentVolumes, { name: wanted }) !== undefined;
  const made = persistentVolume(isTaken ? `pvc-${volume.id}` : wanted, volume, claim, {
    ...storageClass,
    reclaimPolicy,
  });
  if (lost || volume.keptUntil || reclaimPolicy === "Retain") return made;
  const said = { ...made.metadata.annotations, [annotations.keptUntil]: untilDeleted };
  return { ...made, metadata: { ...made.metadata, annotations: said } };
}

/** Gives every snapshot that has an owner its objects back, and returns the contents that need a pass. */
export async function surveySnapshots({ store, snapshots }: Context): Promise<VolumeSnapshotContent[]> {
  const contents = () => store.list(VolumeSnapshotContents).filter(({ spec }) => spec.driver === driverName);
  const known = () => [
    ...contents().map(({ spec, status }) => spec.source.snapshotHandle ?? status?.snapshotHandle),
    ...contents().map(({ spec }) => snapshotNameFor(spec.volumeSnapshotRef.uid)),
    ...store.list(VolumeSnapshots).map(({ metadata }) => snapshotNameFor(metadata.uid)),
  ];
  const { all, orphans } = await withOrphans(() => snapshots.list(), known);
  for (const { id, owner, takenAt } of orphans) {
    if (owner && takenAt)
      await store.create(VolumeSnapshotContents, foundContent(store, id, owner)).catch(store.onError);
  }
  for (const { metadata, spec } of contents()) {
    const { namespace, name, uid } = spec.volumeSnapshotRef;
    if (uid || !metadata.name.startsWith(foundPrefix) || isDeleting({ metadata })) continue;
    const source = { volumeSnapshotContentName: metadata.name };
    // Its namespace may be gone too. It gets the snapshot if it is made again.
    await store
      .create(VolumeSnapshots, { metadata: { namespace, name }, spec: { source } })
      .catch(ignore(403, 404, 409));
  }
  return contents().filter((content) => (heldFor(content, all) !== undefined) !== content.status?.readyToUse);
}

const foundPrefix = "snapcontent-found-";

function foundContent(store: CachedStore, id: string, owner: string): VolumeSnapshotContent {
  const { namespace = "", name } = refOf(owner);
  const isTaken = store.get(VolumeSnapshots, { namespace, name }) !== undefined;
  // Its class is not known, so it is retained if any class would have it so.
  const mayRetain = store
    .list(VolumeSnapshotClasses)
    .some((one) => one.driver === driverName && one.deletionPolicy === "Retain");
  return {
    metadata: { name: foundPrefix + id, finalizers: [finalizer] },
    spec: {
      driver: driverName,
      deletionPolicy: mayRetain ? "Retain" : "Delete",
      source: { snapshotHandle: id },
      volumeSnapshotRef: { namespace, name: isTaken ? `${name.slice(0, 240)}-${id.slice(0, 8)}` : name },
    },
  };
}
