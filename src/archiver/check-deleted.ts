import pLimit from "p-limit";
import { Clusters, clusterId } from "../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../api/deleted-cluster.js";
import { type Context, findDeleted } from "../controllers/context.js";
import { findKeys } from "../controllers/secrets.js";
import type { Transfer } from "../controllers/snapshots.js";
import { checkIntervalMs } from "../domain/backups.js";
import { describeKeptDamage, isBeingPurged } from "../domain/deleted.js";
import { type Decision, type Reconciler, rest, take } from "../kube/controller/reconcile.js";
import { existence, watch } from "../kube/controller/watches.js";
import { idle } from "../kube/objects/conditions.js";
import { timestamp } from "../kube/objects/objects.js";
import { parseDuration } from "../time.js";
import { findDamage } from "./check-backups.js";
import { whileWanted } from "./volumes/access.js";
import { readVolumes } from "./volumes/check.js";

interface SeenKept {
  now: number;
  deleted: DeletedCluster;
}

type CheckStep = { do: "check-kept-files" };

/** Reads a deleted cluster's backups through, once its Cluster is gone and then as often as while it lived. */
export function deletedChecker(context: Context): Reconciler<DeletedCluster, SeenKept, CheckStep> {
  const { store, clusters, now } = context;
  const inTurn = pLimit(1);
  const isKept = ({ metadata }: DeletedCluster): boolean => {
    const deleted = store.get(DeletedClusters, metadata);
    if (!deleted || isBeingPurged(deleted) || deleted.status?.undeletedAt) return false;
    return !clusters.withId(deleted.spec.id) && findKeys(store, deleted.spec.object) !== undefined;
  };
  return {
    kind: DeletedClusters,
    statusField: "checking",
    deadlineMs: parseDuration("1d"),
    watches: [watch(Clusters, { fields: existence, wakes: (one) => findDeleted(store, one.metadata, clusterId(one)) })],
    settled: (deleted) => (isKept(deleted) && deleted.spec.backups.length > 0 ? undefined : idle),
    observe: (deleted) => ({ now: now(), deleted }),
    decide,
    act(_, { deleted }, signal) {
      const isWanted = (): boolean => isKept(deleted);
      const work = (wanted: Transfer) => inTurn(() => check(wanted, deleted));
      return whileWanted({ ...context, signal }, isWanted, work).catch((error) => isWanted() && Promise.reject(error));
    },
  };
}

function decide({ now, deleted: { spec, status } }: SeenKept): Decision<CheckStep> {
  const dueAt = status?.checkedAt ? Date.parse(status.checkedAt) + checkIntervalMs(spec.object) : now;
  return now < dueAt ? rest({ ...idle, againMs: dueAt - now }) : take({ do: "check-kept-files" });
}

async function check(context: Transfer, deleted: DeletedCluster): Promise<void> {
  const { store, now } = context;
  const { object, backups } = deleted.spec;
  const damagedBackups: string[] = [];
  for (const backup of backups)
    if (await findDamage(context, object, backup)) damagedBackups.push(backup.metadata.name);
  // At the first check, the last Backup's volumes are still on their way to the store.
  const readsVolumes = deleted.status?.checkedAt && backups.some(({ status }) => status?.volumes?.saved);
  const volumes = readsVolumes ? await readVolumes(context, object, backups) : [];
  const damagedVolumes = volumes.flatMap(({ backup, damage }) => (damage ? backup.metadata.name : []));
  const status = { checkedAt: timestamp(now()), damagedBackups, damagedVolumes };
  const patch = { metadata: { uid: deleted.metadata.uid }, status };
  const message = describeKeptDamage(await store.patch(DeletedClusters, deleted.metadata, patch, "status"));
  if (message) store.record(deleted, { type: "Warning", reason: "BadBackup", message });
}
