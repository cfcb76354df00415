import { type Backup, Backups } from "../../api/backup.js";
import { backupIntervalMs, canBackUp, scheduledBackup } from "../../domain/backups.js";
import { stalled } from "../../domain/reasons/index.js";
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
  const firstAt = createdAt(cluster) + Math.min(everyMs, graceMs);
  const dueAt = pending
    ? createdAt(pending) + graceMs
    : Math.max(firstAt, ...scheduled.map((backup) => createdAt(backup) + everyMs));
  if (now < dueAt) return rest({ ...idle, againMs: dueAt - now });
  if (!pending) return take(backUp(scheduledBackup(cluster, now)));
  return rest(stalled("BackupFailing", `the Backup ${pending.metadata.name}: ${currentCondition(pending).message}`));
}

/**
 * Each reason is counted by itself, so a day of upgrades pushes no daily backup out. Only complete backups count, so
 * neither does a run of failures.
 */
function expired({ cluster, backups }: SeenSchedule): Backup[] {
  const { spec, status } = cluster;
  const inUse = [spec.restore?.backup, status?.restore?.backup];
  const newestFirst = backups
    .filter((backup) => backup.status?.takenAt && !isDeleting(backup))
    .toSorted((a, b) => createdAt(b) - createdAt(a));
  const old = ["schedule", "upgrade", "restore"].flatMap((reason) =>
    newestFirst.filter((backup) => backup.spec.reason === reason).slice(spec.backup.keep),
  );
  return old.filter(({ metadata }) => !inUse.includes(metadata.name));
}
