import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, clusterId } from "../../api/cluster.js";
import { type BegunRestore, latest } from "../../api/restore.js";
import { backupBefore, forgottenRestores } from "../../domain/backups.js";
import { named } from "../../domain/parts.js";
import { electionMs } from "../../domain/quorum.js";
import { expecting, hasReason, stalled, waiting } from "../../domain/reasons/index.js";
import { currentPlan, type PendingRestore, pendingRestore, type Replay } from "../../domain/restores.js";
import { awaitsVolumes, volumesToTakeBack } from "../../domain/volume-backups.js";
import { type Decision, rest, take, unlessPaused } from "../../kube/controller/reconcile.js";
import { type Condition, currentCondition, idle, isCondition, relayed } from "../../kube/objects/conditions.js";
import { patchBetween } from "../../kube/objects/merge-patch.js";
import { createdAt, isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { ClusterParts } from "../context.js";
import { backUp, type Write } from "../writes.js";

export interface SeenRestore extends ClusterParts {
  /** Why it is paused, if it is. */
  paused?: string;
  /** Its etcd's data is confirmed to be gone from every disk, and Sendan may heal that. */
  isDataGone: boolean;
  /** What the servers of a restore that the manager has forgotten say of its changes. */
  forgottenReplay?: Replay;
}

export type RestoreStep = { say?: string } & (
  | Write
  | { do: "verify-backup"; backup: Backup }
  | {
      do: "begin-restore" | "record-restore" | "decide-to-recover" | "call-off-recovery";
      status: object;
      warn?: string;
    }
);

/** How long a file that could not be read is left alone. */
const rereadMs = parseDuration("1m");

/** How long the backup before a restore may take before the Cluster says so. */
const patienceMs = parseDuration("5m");

/** How often it is asked whether the last disk of an etcd that is down has gone. */
const diskPollMs = parseDuration("10s");

/** A pause holds a new restore, but not the record of one that has happened already. */
export function decide(seen: SeenRestore): Decision<RestoreStep> {
  const { steps, condition } = recordForgotten(seen) ?? unlessPaused(seen.paused, recover(seen) ?? begin(seen));
  if (steps.length > 0 || !seen.controlPlane.seemsEtcdLost) return { steps, condition };
  return rest({ ...condition, againMs: Math.min(condition.againMs ?? Infinity, diskPollMs) });
}

/** A restore that the manager does not know is newer than all that it does know, so its data is the present data. */
function recordForgotten({ cluster, machines, now, forgottenReplay }: SeenRestore): Decision<RestoreStep> | undefined {
  const ids = forgottenRestores(cluster, machines);
  const id = ids.at(-1);
  if (!id) return undefined;
  const { restore: asked } = cluster.spec;
  const backup = (asked?.id === id && asked.backup) || "unknown";
  const restore = { id, backup, baseRevision: nextBaseRevision(cluster, now), ...forgottenReplay };
  const status = statusAfter(cluster, restore, ids);
  return take({ do: "record-restore", status, say: `found that it has had the restore ${id}, and kept that data` });
}

/** The merge patch that leaves nothing of the last restore, or of the way to this one. */
function statusAfter({ status }: Cluster, restore: BegunRestore, ids = [restore.id]): object {
  return {
    restore: patchBetween(status?.restore ?? {}, restore),
    restoreIds: [...(status?.restoreIds ?? []), ...ids],
    recovery: null,
    restorePlan: null,
  };
}

/**
 * Decides on a restore to the newest point once no disk has the data, and calls it off should one turn up. A restore that
 * a person has asked for goes first, unless it cannot begin.
 */
function recover({ cluster, isDataGone, now }: SeenRestore): Decision<RestoreStep> | undefined {
  const pending = pendingRestore(cluster);
  if (pending?.cause === "etcd-lost" && !isDataGone) {
    const say = "called the restore off, since its etcd's data may still be there";
    return take({ do: "call-off-recovery", status: { recovery: null }, say });
  }
  const isRefused = currentCondition(cluster, cluster.status?.restoring).state === "stalled";
  if (!isDataGone || pending?.cause || (pending && !isRefused)) return undefined;
  const recovery = { id: `recovery-${Math.floor(now)}`, cause: "etcd-lost", overrides: pending?.id ?? null };
  const warn = "no disk has its etcd's data any more, so it is restored to the newest point that was saved";
  return take({ do: "decide-to-recover", status: { recovery }, warn });
}

/** What a restore is made from, and the steps that show it to be sound. */
interface Source {
  fields: Omit<BegunRestore, "id">;
  /** Its snapshot's revision is no lower than this. */
  revision: number;
  checks: RestoreStep[];
  say: string;
}

/** Begins the pending restore, once its files are known to be whole, and the present state is saved. */
function begin(seen: SeenRestore): Decision<RestoreStep> {
  const { cluster, backups, isDataGone, now } = seen;
  const wanted = pendingRestore(cluster);
  if (!wanted) return rest(idle);
  const source = wanted.at ? plannedSource(seen, wanted) : namedSource(seen, String(wanted.backup));
  if (isCondition(source)) return rest(source);
  const volumes = volumesToTakeBack(cluster, seen.provider);
  if (isCondition(volumes)) return rest(volumes);

  const saving = wanted.skipBackup || isDataGone ? undefined : savePresentState(seen, wanted);
  if (saving) return saving.steps.length > 0 ? take(...source.checks, ...saving.steps) : saving;
  // An unfinished backup from before the restore is deleted, since it would capture the restored state instead.
  const unfinished = backups.filter((one) => one.spec.reason === "restore" && !one.status?.takenAt && !isDeleting(one));
  const baseRevision = nextBaseRevision(cluster, now);
  const revisions = { baseRevision, revisionBump: baseRevision - source.revision };
  const begun = { id: wanted.id, cause: wanted.cause, volumes, begunAt: new Date(now).toISOString() };
  const status = statusAfter(cluster, { ...begun, ...source.fields, ...revisions });
  return take<RestoreStep>(
    ...source.checks,
    ...unfinished.map((object) => ({ do: "delete", kind: Backups, object }) as const),
    { do: "begin-restore", status, say: source.say, warn: source.fields.warning },
  );
}

function namedSource({ cluster, backups, now }: SeenRestore, name: string): Source | Condition {
  const { unreadableBackup } = cluster.status ?? {};
  const backup = backups.find(({ metadata }) => metadata.name === name);
  if (!backup?.status?.takenAt || backup.status.clusterId !== clusterId(cluster) || isDeleting(backup))
    return stalled("NoBackup", `${name} is no complete Backup of this cluster. See: sendan get backups`);
  const rereadInMs = Date.parse(unreadableBackup?.triedAt ?? "") + rereadMs - now;
  if (unreadableBackup?.name === name && rereadInMs > 0) return badBackup(unreadableBackup, rereadInMs);
  const revision = backup.status.baseRevision ?? 0;
  return {
    fields: { backup: name },
    revision,
    checks: [{ do: "verify-backup", backup }],
    say: `restoring from ${name}`,
  };
}

/** The archiver finds the way to a time, and reads the files on it. */
function plannedSource({ cluster }: SeenRestore, { at }: PendingRestore): Source | Condition {
  const plan = currentPlan(cluster);
  if (plan) {
    const { id: _, asked: __, revision, ...fields } = plan;
    return { fields, revision, checks: [], say: `restoring to ${plan.at}` };
  }
  const { planning } = cluster.status ?? {};
  if (planning?.observedGeneration === cluster.metadata.generation) return relayed(currentCondition(cluster, planning));
  const goal = at === latest ? "its newest point" : at;
  return {
    ...waiting("Restoring", `waiting for the archiver to find the way to ${goal}`),
    advice: "Check that it runs",
  };
}

export function badBackup({ name, cause }: { name: string; cause: string }, againMs = rereadMs): Condition {
  const wayOut = "Nothing was changed. Restore from another, or remove spec.restore.";
  return stalled("BadBackup", `cannot read ${name}: ${cause}\n${wayOut}`, againMs);
}

/**
 * Backs up the present state, so that the restore can be undone. Returns nothing once that is done, or if etcd is lost.
 */
function savePresentState(seen: SeenRestore, request: PendingRestore): Decision<RestoreStep> | undefined {
  const { at, backup: name, volumes } = request;
  const { cluster, provider, controlPlane, pools, backups, now } = seen;
  const command = `sendan restore ${cluster.metadata.name} ${at ? `--at ${at}` : `--backup ${name}`}${volumes ? " --volumes" : ""} --skip-backup`;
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
  const condition = currentCondition(backup);
  const cause = `${backup.metadata.name}: ${condition.message}`;
  // Volumes that fail to be saved hold nothing up, since those that are replaced are kept for a day.
  if (backup.status?.takenAt && !(volumes && awaitsVolumes(backup))) return undefined;
  if (backup.status?.takenAt)
    return rest(
      condition.state === "stalled" ? stalled("CannotBackUp", `${cause}\n${wayOut}`) : expecting("BackingUp", cause),
    );

  const lacksQuorum = hasReason(condition, "NoQuorum");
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
