import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, clusterId } from "../../api/cluster.js";
import { type Condition, currentCondition, expecting, stalled } from "../../kube/objects/conditions.js";
import { createdAt, isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import { blipMs } from "../../domain/quorum.js";
import { nameBefore } from "./backups.js";
import type { SeenCluster } from "./observe.js";
import type { ClusterStep, Need } from "./steps.js";

/** How long a file that could not be read is left alone. The cluster's other concerns get their turn meanwhile. */
const rereadMs = parseDuration("1m");

/** How long the backup before a restore may take before the Cluster says so. */
const patienceMs = parseDuration("5m");

/** Begins the restore that the spec asks for, once its file is known to be whole, and the present state is saved. */
export function restore(seen: SeenCluster): Need {
  const { cluster, backups, now } = seen;
  const wanted = cluster.spec.restore;
  const { restoreIds = [], unreadableBackup } = cluster.status ?? {};
  if (!wanted || restoreIds.includes(wanted.id)) return {};
  const backup = backups.find(({ metadata }) => metadata.name === wanted.backup);
  if (!backup?.status?.takenAt || backup.status.clusterId !== clusterId(cluster) || isDeleting(backup)) {
    return {
      blocker: stalled("NoBackup", `${wanted.backup} is no complete Backup of this cluster. See: sendan get backups`),
    };
  }
  const rereadAt = Date.parse(unreadableBackup?.triedAt ?? "") + rereadMs;
  if (unreadableBackup?.name === wanted.backup && now < rereadAt)
    return { blocker: badBackup(unreadableBackup), dueAt: rereadAt };

  const verify: ClusterStep = { do: "verify-backup", backup };
  const saving = wanted.skipBackup ? undefined : savePresentState(seen);
  if (saving) return saving.steps ? { steps: [verify, ...saving.steps] } : saving;
  // One that was completed after this would hold the restored state.
  const unfinished = backups.filter((one) => one.spec.reason === "restore" && !one.status?.takenAt && !isDeleting(one));
  const status = {
    restore: { backup: wanted.backup, id: wanted.id, ...revisionsAfter(cluster, backup, now) },
    restoreIds: [...restoreIds, wanted.id],
  };
  return {
    steps: [
      verify,
      ...unfinished.map((object) => ({ do: "delete", kind: Backups, object }) as const),
      { do: "begin-restore", status, say: `restoring from ${wanted.backup}` },
    ],
  };
}

export function badBackup({ name, cause }: { name: string; cause: string }): Condition {
  const wayOut = "Nothing was changed. Restore from another, or remove spec.restore.";
  return stalled("BadBackup", `cannot read ${name}: ${cause}\n${wayOut}`);
}

/** Answers with nothing once there is a way back from the restore, or etcd is lost and there is nothing to save. */
function savePresentState(seen: SeenCluster): Need | undefined {
  const { cluster, provider, pools, backups, now } = seen;
  const command = `sendan restore ${cluster.metadata.name} --backup ${cluster.spec.restore?.backup} --skip-backup`;
  const wayOut = `To go on without a backup of its present state, run: ${command}`;
  if (cluster.status?.hosted?.asleep)
    return { blocker: stalled("CannotBackUp", `it must be awake to be backed up before a restore. ${wayOut}`) };
  // Members that only fail their checks may be electing a leader, so they are asked until their pool gives up.
  const isLost = pools
    .map((pool) => currentCondition(pool))
    .some(({ state, reason }) => state === "stalled" && reason === "NoQuorum");
  if (!provider?.spec.backups || isLost) return undefined;
  const name = nameBefore("restore", cluster);
  const backup = backups.find(({ metadata }) => metadata.name === name);
  if (!backup)
    return { steps: [{ do: "back-up", name, reason: "restore", say: "taking a backup before the restore" }] };
  if (backup.status?.takenAt) return undefined;

  const { reason, message } = currentCondition(backup);
  const dueAt = createdAt(backup) + (reason === "NoQuorum" ? blipMs : patienceMs);
  if (now < dueAt) return { blocker: expecting("BackingUp", `${name}: ${message}`), dueAt };
  return reason === "NoQuorum" ? undefined : { blocker: stalled("CannotBackUp", `${name}: ${message}\n${wayOut}`) };
}

/** More writes than any etcd takes between two restores. */
const revisionsApart = 1e11;

/**
 * Clients keep their caches unless etcd's revision moves forward, so a restore starts above every revision that the
 * cluster has had, whichever backup it is from. The time in microseconds is such a number even for a manager that has
 * forgotten a restore, having been restored itself.
 */
export function revisionsAfter(
  { status }: Cluster,
  backup: Backup,
  now: number,
): { baseRevision: number; revisionBump: number } {
  const baseRevision = Math.max(Math.floor(now) * 1000, (status?.restore?.baseRevision ?? 0) + revisionsApart);
  return { baseRevision, revisionBump: baseRevision - (backup.status?.baseRevision ?? 0) };
}
