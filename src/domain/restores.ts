// Which restore a cluster waits for, and what it can be restored to.
import type { Cluster } from "../api/cluster.js";
import { type BegunRestore, begunRestore, latest, type RestorePlan, type RestoreRequest } from "../api/restore.js";
import type { ControlPlaneState } from "./control-plane/state.js";

export type PendingRestore = RestoreRequest & Pick<BegunRestore, "cause">;

/** The restore that is to begin next: the one in the spec, or else the one that Sendan has decided on. */
export function pendingRestore({ spec, status }: Cluster): PendingRestore | undefined {
  const isPending = (id: string): boolean => !status?.restoreIds?.includes(id);
  const recovery = status?.recovery && isPending(status.recovery.id) ? status.recovery : undefined;
  if (spec.restore && isPending(spec.restore.id) && spec.restore.id !== recovery?.overrides) return spec.restore;
  return recovery && { id: recovery.id, cause: recovery.cause, at: latest, skipBackup: true };
}

/** The archiver's plan, if it is for the restore that is pending now. */
export function currentPlan(cluster: Cluster): RestorePlan | undefined {
  const [pending, plan] = [pendingRestore(cluster), cluster.status?.restorePlan];
  return plan && plan.id === pending?.id && plan.asked === pending.at ? plan : undefined;
}

/** Whether the present etcd may still lack changes, so that its data is a state that the cluster never had. */
export function awaitsReplay({ status }: Cluster, controlPlane: ControlPlaneState): boolean {
  return status?.restore?.changes !== undefined && controlPlane.isEtcdRestoring;
}

const replay = begunRestore.pick({ at: true, baseRevision: true, changes: true });
export type Replay = Pick<BegunRestore, "at" | "baseRevision" | "changes">;

/** For a restored etcd's servers, so that a manager which has forgotten the restore can still end its replay. */
export function replayTag({ status }: Cluster): { replay?: string } {
  const { at, baseRevision, changes } = status?.restore ?? {};
  // A tag holds 255 characters, so the names of damaged segments are left out.
  return changes ? { replay: JSON.stringify({ at, baseRevision, changes: { ...changes, without: undefined } }) } : {};
}

export function replayInTags(tags: { replay?: string }): Replay | undefined {
  return tags.replay === undefined ? undefined : replay.parse(JSON.parse(tags.replay));
}

/** The latest time that it can be restored to. While the archiver keeps up, that is within a minute of `now`. */
export function newestRestorePoint({ status }: Cluster, now: number): number | undefined {
  if (status?.archive && !status.archive.problem) return now;
  const times = [status?.archive?.newest, status?.lastBackup].flatMap((time) => (time ? Date.parse(time) : []));
  return times.length > 0 ? Math.max(...times) : undefined;
}
