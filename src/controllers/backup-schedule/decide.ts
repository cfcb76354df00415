import { type Backup, Backups } from "../../api/backup.js";
import { backupIntervalMs, canBackUp, isGood, scheduledBackup } from "../../domain/backups.js";
import { named } from "../../domain/parts.js";
import { stalled } from "../../domain/reasons/index.js";
import { lastVolumeBackup, plannedVolumes, volumesBlocker } from "../../domain/volume-backups.js";
import { type Decision, heldBy, rest, take } from "../../kube/controller/reconcile.js";
import { currentCondition, idle } from "../../kube/objects/conditions.js";
import { createdAt, isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { ClusterParts } from "../context.js";
import { backUp, type Write } from "../writes.js";

export interface SeenSchedule extends ClusterParts {
  /** Why its Provider is paused, if it is. */
  paused?: string;
}

/**
 * How long a cluster that is never Ready goes without a backup, and how long one may fail before the Cluster says so.
 * It is also the least time between a damaged one and the next, so that a store that spoils every file is not filled.
 */
const graceMs = parseDuration("30m");

/** A paused cluster is still backed up. Under a paused Provider, no Backup is deleted. */
export function decide(seen: SeenSchedule): Decision<Write> {
  const { steps, condition } = schedule(seen);
  const deletions = expired(seen).map((object): Write => ({ do: "delete", kind: Backups, object }));
  const all = seen.paused ? steps : [...steps, ...deletions];
  if (all.length > 0) return take(...all);
  const held = seen.paused && deletions[0] && condition.state === "idle" && heldBy(seen.paused, deletions[0]);
  return rest(held ? { ...held, againMs: condition.againMs } : condition);
}

function schedule(seen: SeenSchedule): Decision<Write> {
  const { cluster, backups, now } = seen;
  if (!canBackUp(seen)) return rest(idle);
  const scheduled = backups.filter(({ spec }) => spec.reason === "schedule");
  // One that is not yet taken keeps trying by itself.
  const pending = scheduled.find(({ status }) => !status?.takenAt);
  const everyMs = backupIntervalMs(cluster);
  const soonMs = Math.min(everyMs, graceMs);
  const isDamaged = ({ status }: Backup) => status?.damage ?? status?.volumes?.damage;
  const nextAt = (backup: Backup): number => createdAt(backup) + (isDamaged(backup) ? soonMs : everyMs);
  const dueAt = pending
    ? createdAt(pending) + graceMs
    : Math.max(createdAt(cluster) + soonMs, ...scheduled.map(nextAt));
  if (now < dueAt) return rest({ ...idle, againMs: dueAt - now });
  const regular = scheduledBackup(cluster, now);
  if (!pending) return take(backUp(named(backups, regular) ? scheduledBackup(cluster, now, soonMs) : regular));
  return rest(stalled("BackupFailing", `the Backup ${pending.metadata.name}: ${currentCondition(pending).message}`));
}

/**
 * Each reason is counted by itself, so a day of upgrades pushes no daily backup out. Only good backups count, so
 * neither does a run of failures. As many damaged ones stay among them, since their files may be put back.
 */
function expired({ cluster, backups, storage }: SeenSchedule): Backup[] {
  const { spec, status } = cluster;
  const inUse = [
    spec.restore?.backup,
    status?.restorePlan?.backup,
    status?.restore?.backup,
    status?.restore?.volumes,
    plannedVolumes(cluster),
  ];
  const newestFirst = backups
    .filter((backup) => backup.status?.takenAt && !isDeleting(backup))
    .toSorted((a, b) => createdAt(b) - createdAt(a));
  const old = ["schedule", "upgrade", "restore", "delete"].flatMap((reason) => {
    const ofReason = newestFirst.filter((backup) => backup.spec.reason === reason);
    const [good, damaged] = [ofReason.filter(isGood), ofReason.filter((backup) => !isGood(backup))];
    const lastKept = good[spec.backup.keep - 1];
    const beyondGood = lastKept ? ofReason.slice(ofReason.indexOf(lastKept) + 1) : [];
    return [...new Set([...beyondGood, ...damaged.slice(spec.backup.keep)])];
  });
  // A newer one may yet fail its first check.
  const lastChecked = newestFirst.find((backup) => isGood(backup) && backup.status?.checkedAt);
  // Nor does a run of Backups that lack volumes push out the last that has them all.
  const needed = [lastChecked, lastVolumeBackup(backups)];
  // A Backup that was taken while volumes were gone holds all that there were, and must not take the place of theirs.
  if (volumesBlocker(cluster, backups, storage))
    needed.push(...backups.filter((backup) => backup.status?.volumes?.saved));
  return old.filter((backup) => !needed.includes(backup) && !inUse.includes(backup.metadata.name));
}
