import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { Machines } from "../../api/machine.js";
import { MachinePools } from "../../api/machine-pool.js";
import { clusterRef } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { pendingRestore } from "../../domain/restores.js";
import { messageOf } from "../../errors.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { existence, watch } from "../../kube/controller/watches.js";
import type { Condition } from "../../kube/objects/conditions.js";
import { type Ref, timestamp } from "../../kube/objects/objects.js";
import { type Context, observeParts, unlessRunning, whyPaused } from "../context.js";
import { type Transfer, transferDeadlineMs, verifySnapshot } from "../snapshots.js";
import { watchClusterBasics, watchControlPlane } from "../watches.js";
import { write } from "../writes.js";
import { badBackup, decide, type RestoreStep, type SeenRestore } from "./decide.js";
import { confirmDataGone, findForgottenReplay } from "./disks.js";

/**
 * Begins a restore that a Cluster's `spec.restore` asks for, or one to the newest point when etcd's data is gone. It has
 * the files checked, and saves the present state. The pools and the archiver do the rest.
 */
export function restoreController(context: Context): Reconciler<Cluster, SeenRestore, RestoreStep> {
  const { store } = context;
  const ifRestoring = (ref: Ref): Cluster | undefined => {
    const cluster = store.get(Clusters, ref);
    return cluster && pendingRestore(cluster) && cluster;
  };
  return {
    kind: Clusters,
    statusField: "restoring",
    deadlineMs: transferDeadlineMs,
    watches: [
      ...watchClusterBasics(context),
      ...watchControlPlane(),
      watch(Clusters, {
        fields: ({ status }) => [
          status?.recovery,
          status?.restorePlan,
          status?.planning,
          status?.volumeRestore?.plan,
          status?.preparingVolumes,
        ],
        wakes: (cluster) => cluster,
      }),
      watch(Machines, { only: ({ spec }) => spec.adopted, fields: existence, wakes: clusterRef }),
      watch(Backups, { wakes: (backup) => ifRestoring(clusterRef(backup)) }),
      // An etcd that its pool has given up on has no present state to save.
      watch(MachinePools, { wakes: (pool) => ifRestoring(clusterRef(pool)) }),
    ],
    settled: (cluster) => unlessRunning(store, cluster),
    observe: (cluster) => observe(context, cluster),
    decide,
    async act(step, { cluster }, signal) {
      if (step.do === "verify-backup") return verify({ ...context, signal }, cluster, step.backup);
      if (!("status" in step)) return write(store, step);
      await store.patch(Clusters, cluster.metadata, { status: step.status }, "status");
      const reason = step.do === "begin-restore" ? "BadBackup" : "EtcdLost";
      return step.warn && store.record(cluster, { type: "Warning", reason, message: step.warn });
    },
  };
}

async function observe(context: Context, cluster: Cluster): Promise<SeenRestore> {
  const { store } = context;
  const provider = store.get(Providers, { name: cluster.spec.provider });
  const pending = pendingRestore(cluster);
  const mayRecover = provider?.spec.backups && cluster.status?.founded && cluster.spec.healing.enabled;
  const asking = mayRecover ? confirmDataGone(context, cluster, provider) : Promise.resolve(false);
  // A cloud that does not answer holds up no restore but the one that needs its word.
  const isDataGone = await (pending?.cause === "etcd-lost" ? asking : asking.catch(() => false));
  const parts = observeParts(context, cluster);
  const forgottenReplay = provider && (await findForgottenReplay(context, parts, provider));
  return { ...parts, paused: whyPaused(store, cluster), isDataGone, forgottenReplay };
}

/** A failure goes on record, so that not every pass reads the whole file again. */
async function verify(context: Transfer, cluster: Cluster, backup: Backup): Promise<Condition | undefined> {
  try {
    await verifySnapshot(context, cluster, backup);
    return undefined;
  } catch (error) {
    const unreadableBackup = { name: backup.metadata.name, cause: messageOf(error), triedAt: timestamp(context.now()) };
    await context.store.patch(Clusters, cluster.metadata, { status: { unreadableBackup } }, "status");
    return badBackup(unreadableBackup);
  }
}
