import { isDeepStrictEqual } from "node:util";
import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { clusterRef, clusterSelector, finalizer, labels } from "../../api/names.js";
import { type BackupStoreSettings, Providers } from "../../api/provider.js";
import { healthyLeader } from "../../domain/quorum.js";
import { stalled, waiting } from "../../domain/reasons/index.js";
import { messageOf } from "../../errors.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { ready, released } from "../../kube/objects/conditions.js";
import { isDeleting, timestamp } from "../../kube/objects/objects.js";
import type { EtcdState } from "../../workload-cluster/workload-cluster.js";
import { askEtcd, type Context, requireProvider } from "../context.js";
import { checkKeysKept } from "../secrets.js";
import { copySnapshot, deleteSnapshot, saveSnapshot, type Transfer, transferDeadlineMs } from "../snapshots.js";
import { watchClusterBasics } from "../watches.js";

interface SeenBackup {
  backup: Backup;
  cluster?: Cluster;
  /** Its Provider's store. */
  settings?: BackupStoreSettings;
  /** Only until it is taken. */
  etcd?: EtcdState;
}

type BackupStep = { say?: string } & (
  | { do: "label" | "delete-file" }
  | { do: "choose-place" | "copy-file"; cluster: Cluster; settings: BackupStoreSettings }
  | { do: "take-snapshot"; cluster: Cluster; via: string }
);

/** Takes a Backup's snapshot once, and deletes its file with it. A paused cluster can still be backed up. */
export function backupController(context: Context): Reconciler<Backup, SeenBackup, BackupStep> {
  return {
    kind: Backups,
    finalizer,
    deadlineMs: transferDeadlineMs,
    watches: watchClusterBasics(context, (cluster) => context.store.list(Backups, clusterSelector(cluster))),
    observe: (backup) => observe(context, backup),
    decide,
    act: (step, { backup }, signal) => act({ ...context, signal }, step, backup),
  };
}

async function observe(context: Context, backup: Backup): Promise<SeenBackup> {
  const { store } = context;
  const cluster = store.get(Clusters, clusterRef(backup));
  if (!cluster || isDeleting(backup)) return { backup, cluster };
  checkKeysKept(store, cluster);
  if (backup.status?.takenAt)
    return { backup, cluster, settings: store.get(Providers, { name: cluster.spec.provider })?.spec.backups };
  const etcd = await askEtcd(context, cluster);
  return { backup, cluster, etcd, settings: requireProvider(store, cluster).spec.backups };
}

function decide({ backup, cluster, settings, etcd }: SeenBackup): Decision<BackupStep> {
  const { metadata, spec, status = {} } = backup;
  if (isDeleting(backup)) return status.key ? take({ do: "delete-file" }) : rest(released);
  if (metadata.labels?.[labels.cluster] !== spec.cluster) return take({ do: "label" });
  // A directory is lost with its host, and no manager that takes the fleet over can read it.
  if (status.takenAt && status.store?.directory && settings?.s3 && cluster && !isDeleting(cluster))
    return take({ do: "copy-file", cluster, settings, say: `copied it to the bucket ${settings.s3.bucket}` });
  if (status.takenAt) return rest(ready(`taken at ${status.takenAt}`));
  if (!cluster) return rest(stalled("NoCluster", `there is no Cluster "${spec.cluster}"`));
  if (!settings)
    return rest(stalled("NoStore", `the Provider ${cluster.spec.provider} has no store. Set its spec.backups.`));
  // The location is recorded before the file is written, so that deleting the Backup always finds it.
  if (!isDeepStrictEqual(status.store, settings)) return take({ do: "choose-place", cluster, settings });
  const leader = etcd && healthyLeader(etcd);
  if (!leader) return rest(waiting("NoQuorum", "waiting for etcd to have a leader", 5000));
  return take({ do: "take-snapshot", cluster, via: leader.address, say: "saved a snapshot of etcd" });
}

async function act(context: Transfer, step: BackupStep, backup: Backup): Promise<unknown> {
  const { store, workloadClusters, now } = context;
  const { metadata, spec } = backup;
  const record = (status: object): Promise<Backup> => store.patch(Backups, metadata, { status }, "status");
  switch (step.do) {
    case "label":
      return store.patch(Backups, metadata, { metadata: { labels: { [labels.cluster]: spec.cluster } } });
    case "choose-place": {
      const key = `${metadata.namespace}/${spec.cluster}/${metadata.name}.${metadata.uid}.backup`;
      return record({
        key,
        store: { directory: null, s3: null, ...step.settings },
        clusterId: clusterId(step.cluster),
      });
    }
    case "take-snapshot": {
      let bytes = 0;
      await (await workloadClusters.of(step.cluster)).etcd.snapshot(step.via, async (snapshot) => {
        bytes = await saveSnapshot(context, step.cluster, backup, snapshot);
      });
      const { apiVersion: version, restore } = step.cluster.status ?? {};
      return record({ bytes, takenAt: timestamp(now()), version, baseRevision: restore?.baseRevision });
    }
    case "copy-file":
      try {
        await copySnapshot(context, step.cluster, backup, step.settings);
      } catch (error) {
        // It can still be restored from where it is.
        return ready(`taken at ${backup.status?.takenAt}, but not copied to S3: ${messageOf(error)}`, 60_000);
      }
      return record({ store: { directory: null, ...step.settings }, formerStore: backup.status?.store });
    case "delete-file":
      await deleteSnapshot(context, backup);
      return record({ key: null });
  }
}
