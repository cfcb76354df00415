import type { Backup } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { idle } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";

export interface SeenSaving {
  now: number;
  backup?: Backup;
  /** Only if the Backup is of this cluster, and its keys are at hand. */
  cluster?: Cluster;
}

export type SavingStep = { backup: Backup; cluster: Cluster } & (
  | { do: "save-volumes" }
  | { do: "give-up"; cause: string }
);

const firstRetryMs = 10_000;

export function hasVolumesToSave(backup: Backup): boolean {
  const { takenAt, volumes } = backup.status ?? {};
  return takenAt !== undefined && volumes !== undefined && !volumes.finishedAt && !isDeleting(backup);
}

/**
 * A Backup that was taken before some change must not come to hold the data from after it, so it soon takes no more
 * snapshots. For a scheduled one, late is better than never, and a deleted cluster's volumes do not change.
 */
export function lastAttemptAt({ spec, status }: Backup): number {
  const isUrgent = spec.reason !== "schedule" && spec.reason !== "delete" && !status?.volumes?.takenAt;
  return Date.parse(String(status?.takenAt)) + parseDuration(isUrgent ? "10m" : "12h");
}

export function decideSaving({ now, backup, cluster }: SeenSaving): Decision<SavingStep> {
  if (!backup || !cluster || !hasVolumesToSave(backup)) return rest(idle);
  const { takenAt, volumes: { failure, failedAt } = {} } = backup.status ?? {};
  const giveUp = (cause: string) => take<SavingStep>({ do: "give-up", backup, cluster, cause: failure ?? cause });
  const { volumes: takenBack, begunAt } = cluster.status?.restore ?? {};
  if (takenBack && Date.parse(String(begunAt)) > Date.parse(String(takenAt)))
    return giveUp("a restore took them back before they were saved");
  if (now > lastAttemptAt(backup)) return giveUp("the archiver did not run in time");
  const [failed, began] = [Date.parse(failedAt ?? ""), Date.parse(String(takenAt))];
  const dueAt = Math.min(failed + Math.max(firstRetryMs, (failed - began) / 2), lastAttemptAt(backup) + 1);
  return now < dueAt ? rest({ ...idle, againMs: dueAt - now }) : take({ do: "save-volumes", backup, cluster });
}
