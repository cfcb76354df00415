import { formatSize, type Limits, usedBytes, type Volume } from "../storage.js";
import { mostVolumes } from "./requests.js";

/** tgtd cannot throttle a volume, and keeps one copy of it. */
export const enforces: (keyof Limits)[] = ["capacity", "volumes", "snapshots", "snapshotCapacity"];

/** For an account whose limits do not say. */
const defaultSnapshots = 32;

const orRaise = "or ask the storage administrator to raise the limit on the StorageTenant.";

/** Why an account that holds these volumes cannot have so much more, if it cannot. */
export function overLimit(
  limits: Limits,
  held: Pick<Volume, "bytes" | "keptUntil">[],
  more: { bytes: number; volumes: 0 | 1 },
): string | undefined {
  const kept = held.filter(({ keptUntil }) => keptUntil);
  const wayOut =
    kept.length > 0
      ? `${formatSize(usedBytes(kept))} is kept for deleted claims. Delete a Released PersistentVolume, ${orRaise}`
      : `Delete a claim and then its PersistentVolume, ${orRaise}`;
  const { capacity = Infinity, volumes = mostVolumes } = limits;
  const [used, most] = [usedBytes(held), Math.min(volumes, mostVolumes)];
  if (used + more.bytes > capacity) {
    const amounts = `${formatSize(more.bytes)} more would pass the cluster's capacity limit of ${formatSize(capacity)}`;
    return `${amounts}, of which ${formatSize(used)} is in use. ${wayOut}`;
  }
  if (more.volumes > 0 && held.length >= most) return `the cluster is at its limit of ${most} volumes. ${wayOut}`;
  return undefined;
}

/** Why a tenant whose accounts hold these volumes cannot have so many bytes more, if it cannot. */
export function overTenantCapacity(held: { bytes: number }[], bytes: number, capacity = Infinity): string | undefined {
  const used = usedBytes(held);
  if (used + bytes <= capacity) return undefined;
  const amounts = `${formatSize(bytes)} more would pass the Tenant's storage quota of ${formatSize(capacity)}`;
  const wayOut = "Free some, purge a deleted cluster, or ask an administrator for more.";
  return `${amounts}, of which its clusters, with the deleted ones, use ${formatSize(used)}. ${wayOut}`;
}

/**
 * Why an account that holds these snapshots cannot have one more of this size, if it cannot. Each counts in full, which
 * is what it takes once its volume has been overwritten.
 */
export function overSnapshotLimit(limits: Limits, held: { bytes: number }[], bytes: number): string | undefined {
  const wayOut = `Delete a VolumeSnapshot, ${orRaise}`;
  const { snapshots = defaultSnapshots, snapshotCapacity = limits.capacity ?? Infinity } = limits;
  const [used, most] = [usedBytes(held), Math.min(snapshots, mostVolumes)];
  if (held.length >= most) return `the cluster is at its limit of ${most} snapshots. ${wayOut}`;
  if (used + bytes <= snapshotCapacity) return undefined;
  const amounts = `${formatSize(bytes)} more would pass the cluster's snapshotCapacity limit of ${formatSize(snapshotCapacity)}`;
  return `${amounts}, of which ${formatSize(used)} is in use. ${wayOut}`;
}
