// Puts a deleted cluster on record, and backs it up a last time. Until that is done, none of its parts goes.
import type { Backup } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../../api/deleted-cluster.js";
import type { BackupStoreSettings, Provider } from "../../api/provider.js";
import type { StorageLimits } from "../../api/storage-limits.js";
import type { ControlPlaneState } from "../../domain/control-plane/state.js";
import { deletedCluster, keepDeletedMs, lastBackup } from "../../domain/deleted.js";
import { electionMs } from "../../domain/quorum.js";
import { expecting, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { patchBetween } from "../../kube/objects/merge-patch.js";
import { createdAt, isDeleting, timestamp } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { Write } from "../writes.js";

export interface SeenDeleted {
  now: number;
  /** When this process began to work on the cluster. */
  attendedSince: number;
  cluster: Cluster;
  provider?: Provider;
  /** The ID of its Tenant. */
  tenant?: string;
  controlPlane: ControlPlaneState;
  /** The highest number that a machine of it has had. */
  lastOrdinal: number;
  backups: Backup[];
  storageLimits?: StorageLimits;
  deleted?: DeletedCluster;
  /** Where etcd's leader is, or why it cannot be found. Asked only while the last backup is still to be taken. */
  etcd?: { leader: string } | { problem: string };
}

export type SaveStep = { say?: string } & (
  | Write
  | { do: "take-last-backup"; backup: Backup; via: string; settings: BackupStoreSettings; isLastTry: boolean }
  | { do: "skip-last-backup"; cause: string }
  | { do: "keep-cluster" }
);

/** Long enough for a sleeping etcd to start, or for a store to come back. */
const patienceMs = parseDuration("5m");

export function decideSave(seen: SeenDeleted): Decision<SaveStep> {
  const { cluster, deleted } = seen;
  if (!deleted) return take({ do: "create", kind: DeletedClusters, object: wantedRecord(seen) });
  if (deleted.status?.undeletedAt)
    return rest(waiting("Deleting", "waiting for the record of its earlier deletion to go"));
  const spec = patchBetween(deleted.spec, wantedRecord(seen).spec);
  if (spec) return take({ do: "update", kind: DeletedClusters, object: deleted, patch: { spec } });
  if (needsLastBackup(seen)) return lastBackupStep(seen, deleted);
  const { name, namespace } = cluster.metadata;
  const say = `kept it until ${deleted.spec.keepUntil}. To bring it back, run: sendan undelete ${name} -n ${namespace}`;
  return take({ do: "keep-cluster", say: isDeleting(deleted) ? undefined : say });
}

/** `more` are Backups that are not in the API. What was decided when the record was made stays as it is. */
export function wantedRecord(seen: SeenDeleted, more: Backup[] = []): DeletedCluster {
  const { now, cluster, provider, tenant, storageLimits, deleted } = seen;
  const deletedAt = String(cluster.metadata.deletionTimestamp);
  // Its backups hold Nodes, and no new machine may have the name of one. The margin is for machines that left no trace.
  const lastOrdinal = 100 * Math.ceil((seen.lastOrdinal + 1) / 100);
  const first = { tenant, deletedAt, keepUntil: timestamp(now + keepDeletedMs(provider)), storageLimits };
  const decided = deleted?.spec.deletedAt === deletedAt ? deleted.spec : first;
  return deletedCluster({
    ...decided,
    cluster: { ...cluster, status: { ...cluster.status, lastOrdinal } },
    backups: [...(deleted?.spec.backups ?? []), ...seen.backups, ...more],
  });
}

/** A cluster takes writes a moment before it is on record as founded, above all one that has just been undeleted. */
export function needsLastBackup({ cluster: { status }, deleted }: SeenDeleted): boolean {
  const mayHoldData = status?.founded || status?.restore || deleted?.spec.backups[0];
  if (!mayHoldData || !deleted || isDeleting(deleted) || deleted.spec.noLastBackup) return false;
  return !deleted.spec.backups.some(({ metadata }) => metadata.name === lastBackup(deleted).metadata.name);
}

function lastBackupStep(seen: SeenDeleted, deleted: DeletedCluster): Decision<SaveStep> {
  const { now, attendedSince, cluster, provider, controlPlane, etcd = { problem: "etcd was not asked" } } = seen;
  const settings = provider?.spec.backups;
  if (!settings) return take({ do: "skip-last-backup", cause: `the Provider ${cluster.spec.provider} has no store` });
  // It may hold part of the changes that are replayed, which is a state that the cluster never had.
  if (controlPlane.isEtcdRestoring) return take({ do: "skip-last-backup", cause: "it was being restored" });
  // Nothing heals a deleted cluster's machines, so an etcd that was down already gets only the time for an election.
  const allowedMs = controlPlane.isEtcdUp || controlPlane.asleep ? patienceMs : electionMs;
  const leftMs = Math.max(createdAt(deleted), attendedSince) + allowedMs - now;
  if ("leader" in etcd) {
    const backup = lastBackup(deleted);
    return take({ do: "take-last-backup", backup, via: etcd.leader, settings, isLastTry: leftMs <= 0 });
  }
  if (leftMs <= 0) return take({ do: "skip-last-backup", cause: etcd.problem });
  return rest(expecting("BackingUp", `waiting to take its last backup: ${etcd.problem}`, Math.min(leftMs, 2000)));
}
