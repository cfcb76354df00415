import pLimit from "p-limit";
import { type Backup, Backups } from "../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../api/cluster.js";
import { clusterRef, clusterSelector } from "../api/names.js";
import { Damaged, NoSuchFile } from "../backups/index.js";
import type { Context } from "../controllers/context.js";
import { findKeys } from "../controllers/secrets.js";
import { type Transfer, transferDeadlineMs, verifySnapshot } from "../controllers/snapshots.js";
import { watchClusterBasics } from "../controllers/watches.js";
import { nextCheckAt } from "../domain/backups.js";
import { messageOf } from "../errors.js";
import { ignore } from "../kube/client/transport.js";
import { type Decision, type Reconciler, rest, take } from "../kube/controller/reconcile.js";
import { watch } from "../kube/controller/watches.js";
import { idle } from "../kube/objects/conditions.js";
import { isDeleting, timestamp } from "../kube/objects/objects.js";
import { parseDuration } from "../time.js";

interface SeenCheck {
  now: number;
  backup: Backup;
  /** Only if the Backup is of this cluster, and its keys are at hand. */
  cluster?: Cluster;
}

type CheckStep = { do: "check-file"; cluster: Cluster };

const checksAtOnce = 2;

/** Reads each stored backup through, once it is taken and then on a schedule, and records what it finds. */
export function backupChecker(context: Context): Reconciler<Backup, SeenCheck, CheckStep> {
  const { store, now } = context;
  const backupsOf = (cluster: Cluster["metadata"]): Backup[] => store.list(Backups, clusterSelector(cluster));
  const inTurn = pLimit(checksAtOnce);
  return {
    kind: Backups,
    statusField: "checking",
    // After an upgrade a whole fleet's backups are due at once. Each read has a deadline of its own.
    deadlineMs: parseDuration("1d"),
    watches: [
      ...watchClusterBasics(context, backupsOf),
      watch(Backups, { fields: ({ status }) => [status?.takenAt, status?.store], wakes: (backup) => backup }),
      watch(Clusters, { fields: ({ status }) => status?.unreadableBackup, wakes: (one) => backupsOf(one.metadata) }),
    ],
    observe(backup) {
      const cluster = store.get(Clusters, clusterRef(backup));
      const isOpen = cluster && clusterId(cluster) === backup.status?.clusterId && findKeys(store, cluster);
      return { now: now(), backup, cluster: isOpen ? cluster : undefined };
    },
    decide,
    act: ({ cluster }, { backup }) => inTurn(() => check(context, cluster, backup)),
  };
}

function decide({ now, backup, cluster }: SeenCheck): Decision<CheckStep> {
  if (!cluster || isDeleting(cluster) || !backup.status?.takenAt || isDeleting(backup)) return rest(idle);
  const dueAt = nextCheckAt(cluster, backup);
  return now < dueAt ? rest({ ...idle, againMs: dueAt - now }) : take({ do: "check-file", cluster });
}

/** Why the Backup's file is of no use, or null. A store that fails says nothing of the file, so that is an error. */
export function findDamage(context: Transfer, cluster: Cluster, backup: Backup): Promise<string | null> {
  return verifySnapshot(context, cluster, backup).then(
    () => null,
    (error) => {
      if (error instanceof NoSuchFile) return "its file is gone from the store";
      if (error instanceof Damaged) return messageOf(error);
      throw error;
    },
  );
}

async function check(context: Context, cluster: Cluster, { metadata }: Backup): Promise<void> {
  const { store, now } = context;
  const backup = store.get(Backups, metadata);
  if (!backup) return;
  const damage = await findDamage({ ...context, signal: AbortSignal.timeout(transferDeadlineMs) }, cluster, backup);
  // Its file may have gone with it meanwhile.
  const latest = store.get(Backups, metadata);
  if (!latest || isDeleting(latest)) return;
  const patch = { metadata: { uid: backup.metadata.uid }, status: { checkedAt: timestamp(now()), damage } };
  await store.patch(Backups, metadata, patch, "status").catch(ignore(404));
}
