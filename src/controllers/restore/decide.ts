import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, clusterId } from "../../api/cluster.js";
import { backupBefore, forgottenRestores, pendingRestore } from "../../domain/backups.js";
import { named } from "../../domain/parts.js";
import { electionMs } from "../../domain/quorum.js";
import { expecting, hasReason, stalled } from "../../domain/reasons/index.js";
import { type Decision, rest, take, unlessPaused } from "../../kube/controller/reconcile.js";
import { type Condition, currentCondition, idle } from "../../kube/objects/conditions.js";
import { createdAt, isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { ClusterParts } from "../context.js";
import { backUp, type Write } from "../writes.js";

export interface SeenRestore extends ClusterParts {
  /** Why it is paused, if it is. */
  paused?: string;
}

export type RestoreStep = { say?: string } & (
  | Write
  | { do: "verify-backup"; backup: Backup }
  | { do: "begin-restore" | "record-restore"; status: object }
);

/** How long a file that could not be read is left alone. */
const rereadMs = parseDuration("1m");

/** How long the backup before a restore may take before the Cluster says so. */
const patienceMs = parseDuration("5m");

/** A pause holds a new restore, but not the record of one that has happened already. */
export function decide(seen: SeenRestore): Decision<RestoreStep> {
  return recordForgotten(seen) ?? unlessPaused(seen.paused, begin(seen));
}

/** A restore that the manager does not know is newer than all that it does know, so its data is the present data. */
function recordForgotten({ cluster, machines, now }: SeenRestore): Decision<RestoreStep> | undefined {
  const ids = forgottenRestores(cluster, machines);
  const id = ids.at(-1);
  if (!id) return undefined;
  const { spec, status } = cluster;
  const backup = spec.restore?.id === id ? spec.restore.backup : "unknown";
  const restore = { id, backup, baseRevision: nextBaseRevision(cluster, now), revisionBump: null };
  const say = `found that it has had the restore ${id}, and kept that data`;
  return take({ do: "record-restore", status: { restore, restoreIds: [...(status?.restoreIds ?? []), ...ids] }, say });
}

/** Begins the restore that the spec asks for, once its file is known to be whole, and the present state is saved. */
function begin(seen: SeenRestore): Decision<RestoreStep> {
  const { cluster, backups, now } = seen;
  const wanted = pendingRestore(cluster);
  if (!wanted) return rest(idle);
  const { restoreIds = [], unreadableBackup } = cluster.status ?? {};
  const backup = backups.find(({ metadata }) => metadata.name === wanted.backup);
  if (!backup?.status?.takenAt || backup.status.clusterId !== clusterId(cluster) || isDeleting(backup))
    return rest(stalled("NoBackup", `${wanted.backup} is no complete Backup of this cluster. See: sendan get backups`));
  const rereadInMs = Date.parse(unreadableBackup?.triedAt ?? "") + rereadMs - now;
  if (unreadableBackup?.name === wanted.backup && rereadInMs > 0) return rest(badBackup(unreadableBackup, rereadInMs));

  const verify: RestoreStep = { do: "verify-backup", backup };
  const saving = wanted.skipBackup ? undefined : savePresentState(seen);
  if (saving) return saving.steps.length > 0 ? take(verify, ...saving.steps) : saving;
  // An unfinished backup from before the restore is deleted, since it would capture the restored state instead.
  const unfinished = backups.filter((one) => one.spec.reason === "restore" && !one.status?.takenAt && !isDeleting(one));
  const baseRevision = nextBaseRevision(cluster, now);
  const revisionBump = baseRevision - (backup.status.baseRevision ?? 0);
  const status = {
    restore: { backup: wanted.backup, id: wanted.id, baseRevision, revisionBump },
    restoreIds: [...restoreIds, wanted.id],
  };
  return take<RestoreStep>(verify, ...unfinished.map((object) => ({ do: "delete", kind: Backups, object }) as const), {
    do: "begin-restore",
    status,
    say: `restoring from ${wanted.backup}`,
  });
}

export function badBackup({ name, cause }: { name: string; cause: string }, againMs = rereadMs): Condition {
  const wayOut = "Nothing was changed. Restore from another, or remove spec.restore.";
  return stalled("BadBackup", `cannot read ${name}: ${cause}\n${wayOut}`, againMs);
}

/**
 * Backs up the present state, so that the restore can be undone. Returns nothing once that is done, or if etcd is lost.
 */
function savePresentState(seen: SeenRestore): Decision<RestoreStep> | undefined {
  const { cluster, provider, controlPlane, pools, backups, now } = seen;
  const command = `sendan restore ${cluster.metadata.name} --backup ${cluster.spec.restore?.backup} --skip-backup`;
  const wayOut = `To go on without a backup of its present state, run: ${command}`;
  if (controlPlane.asleep)
    return rest(stalled("CannotBackUp", `it must be awake to be backed up before a restore. ${wayOut}`));
  // Members that only fail their checks may be electing a leader, so they are asked until their pool gives up.
  const isLost = pools
    .map((pool) => currentCondition(pool))
    .some((condition) => condition.state === "stalled" && hasReason(condition, "NoQuorum"));
  if (!provider?.spec.backups || isLost) return undefined;
  const wanted = backupBefore("restore", cluster);
  const backup = named(backups, wanted);
  if (!backup) return take(backUp(wanted, "taking a backup before the restore"));
  if (backup.status?.takenAt) return undefined;

  const condition = currentCondition(backup);
  const lacksQuorum = hasReason(condition, "NoQuorum");
  const cause = `${backup.metadata.name}: ${condition.message}`;
  const leftMs = createdAt(backup) + (lacksQuorum ? electionMs : patienceMs) - now;
  if (leftMs > 0) return rest(expecting("BackingUp", cause, leftMs));
  return lacksQuorum ? undefined : rest(stalled("CannotBackUp", `${cause}\n${wayOut}`));
}

/** More writes than any etcd takes between two restores. */
const revisionsApart = 1e11;

/**
 * Clients keep their caches unless etcd's revision moves forward, so a restore starts above every revision that the
 * cluster has had, whichever backup it is from. The time in microseconds is such a number even for a manager that has
 * forgotten a restore, having been restored itself.
 */
function nextBaseRevision({ status }: Cluster, now: number): number {
  return Math.max(Math.floor(now) * 1000, (status?.restore?.baseRevision ?? 0) + revisionsApart);
}
