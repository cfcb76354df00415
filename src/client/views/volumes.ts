import type { Backup } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import { volumeProblem } from "../../domain/volume-backups.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { formatSize } from "../../providers/storage.js";
import { counted, shortList } from "../../words.js";

/** What is amiss with the backups of its volumes, and which claims have lost theirs for good. */
export function* volumeNotices(cluster: Cluster): Iterable<[label: string, text: string]> {
  const { volumeBackupProblem, lastVolumeBackup, volumeBackups, volumeRestore } = cluster.status ?? {};
  if (volumeBackupProblem) {
    const last = lastVolumeBackup
      ? `The last backup of them all is from ${lastVolumeBackup}`
      : "No Backup has them all";
    yield ["Warning", `${volumeBackupProblem}. ${last}`];
  }
  const upkeep = currentCondition(cluster, volumeBackups);
  if (upkeep.state !== "ready" && upkeep.reason !== "Pending")
    yield ["Warning", `cannot check or tidy its volumes' backups: ${upkeep.message}`];
  if (volumeRestore?.lost)
    yield ["Warning", `claims whose volumes are gone, and in no Backup: ${shortList(volumeRestore.lost)}`];
}

/** `3 volumes (12Gi)`, for a Backup that is to hold some. */
export function heldVolumes(backup: Backup): string {
  const { saved = 0, bytes = 0, total, damage } = backup.status?.volumes ?? {};
  const held = total ? `${counted(saved, "volume")} (${formatSize(bytes)})` : "no volumes";
  if (damage) return `${held}, damaged`;
  return volumeProblem(backup) ? `${held}, not all` : held;
}
