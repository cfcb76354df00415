// The Backups that Sendan takes unasked.

import type { Backup } from "../api/backup.js";
import type { Cluster } from "../api/cluster.js";
import { atLeast, floors } from "../api/durations.js";
import type { Machine } from "../api/machine.js";
import { clusterSelector, finalizer, partName } from "../api/names.js";
import type { Provider } from "../api/provider.js";
import { firstCreated, isDeleting, timestamp } from "../kube/objects/objects.js";
import { parseDuration } from "../time.js";
import type { ControlPlaneState } from "./control-plane/state.js";

export function canBackUp(seen: { provider?: Provider; controlPlane: ControlPlaneState }): boolean {
  return seen.provider?.spec.backups !== undefined && seen.controlPlane.isEtcdUp;
}

export function backupIntervalMs({ spec }: Cluster): number {
  return parseDuration(atLeast(floors.backupEvery, spec.backup.every));
}

/** Whether a Backup can be counted on: it is complete, and no check has found it damaged. */
export function isGood(backup: Backup): boolean {
  return Boolean(backup.status?.takenAt) && !backup.status?.damage && !isDeleting(backup);
}

export function checkIntervalMs({ spec }: Cluster): number {
  return parseDuration(spec.backup.checkEvery ?? "24h");
}

/** A damaged file is read again within the hour, since a store that was only in part away may be whole again. */
export function nextCheckAt(cluster: Cluster, backup: Backup): number {
  const { status } = cluster;
  const { checkedAt, damage } = backup.status ?? {};
  const failedRestore = status?.unreadableBackup?.name === backup.metadata.name ? status.unreadableBackup : undefined;
  if (!checkedAt || (!damage && failedRestore && failedRestore.triedAt > checkedAt)) return 0;
  const everyMs = checkIntervalMs(cluster);
  return Date.parse(checkedAt) + (damage ? Math.min(everyMs, parseDuration("1h")) : everyMs);
}

export function noStoreWarning(provider: string): string {
  return `nothing is backed up, since the Provider ${provider} has no store. An administrator must set its spec.backups`;
}

/** What an administrator should hear of a Provider. Simulated clusters hold nothing that could be lost. */
export function storeWarning({ metadata, spec }: Provider): string | undefined {
  return spec.backups || spec.type === "sim" ? undefined : noStoreWarning(metadata.name);
}

export function newBackup({ metadata }: Cluster, name: string, reason: Backup["spec"]["reason"]): Backup {
  return {
    metadata: { name, ...clusterSelector(metadata), finalizers: [finalizer] },
    spec: { cluster: metadata.name, reason },
  };
}

/** Such as `20260301-120000`. */
export function timeInName(time: number): string {
  return timestamp(time).replace(/[-:Z]/g, "").replace("T", "-");
}

/** It is named after the interval that it falls in, so that two passes cannot make two. */
export function scheduledBackup(cluster: Cluster, now: number, intervalMs = backupIntervalMs(cluster)): Backup {
  const slot = timeInName(now - (now % intervalMs));
  return newBackup(cluster, partName(cluster.metadata.name, slot), "schedule");
}

/** The Backup that is taken before the present spec's upgrade or restore. */
export function backupBefore(reason: "upgrade" | "restore", cluster: Cluster, detail = ""): Backup {
  const { name, generation, annotations, uid } = cluster.metadata;
  // A move starts the generations again, and brings the old Backups along.
  const moved = annotations?.[firstCreated] ? `-${uid?.slice(0, 8)}` : "";
  return newBackup(cluster, partName(name, `${reason}-${generation}${detail}${moved}`), reason);
}

/**
 * The restores that the cluster has had and its manager does not know of, as after the manager was itself restored.
 * Adopted machines carry their IDs. The one whose data is in use comes last.
 */
export function forgottenRestores({ status }: Cluster, machines: Machine[]): string[] {
  const isEtcd = ({ spec }: Machine): number => Number(spec.role === "etcd");
  const ids = machines
    .filter(({ spec }) => spec.adopted)
    .sort((a, b) => isEtcd(a) - isEtcd(b) || a.metadata.name.localeCompare(b.metadata.name, "en", { numeric: true }))
    .flatMap(({ spec }) => spec.template.restore ?? [])
    .filter((id) => !status?.restoreIds?.includes(id));
  return ids.filter((id, index) => index === ids.lastIndexOf(id));
}
