import type { LimitFunction } from "p-limit";
import { Backups } from "../../api/backup.js";
import { type Cluster, clusterId } from "../../api/cluster.js";
import { clusterSelector } from "../../api/names.js";
import { type Base, backupBase } from "../../backups/changes/timeline.js";
import type { Context } from "../../controllers/context.js";
import { isGood } from "../../domain/backups.js";
import type { Store } from "../../kube/client/store.js";
import { createdAt } from "../../kube/objects/objects.js";
import type { Clock } from "../../time.js";

/** What the followers of all clusters share. */
export interface FollowerContext extends Context {
  clock: Clock;
  /** So that a fleet whose archiver has just started does not take or read all of its snapshots at once. */
  limits: Record<"lists" | "snapshots" | "reads", LimitFunction>;
  /** Whether all of them together hold too much that they could not save. */
  isOverfull(): boolean;
}

/** The cluster's Backups, as snapshots to start from. A status has whole seconds. */
export function backupBases(store: Store, cluster: Cluster): Base[] {
  return store
    .list(Backups, clusterSelector(cluster.metadata))
    .filter((backup) => isGood(backup) && backup.status?.clusterId === clusterId(cluster))
    .map((backup) => {
      const takenAt = Date.parse(String(backup.status?.takenAt));
      const time = { since: Math.min(createdAt(backup), takenAt), until: takenAt + 1000 };
      return backupBase(backup.metadata.name, time, backup.status?.position);
    });
}

/** A time for a status, to the millisecond. */
export function exactTime(time: number): string {
  return new Date(time).toISOString();
}
