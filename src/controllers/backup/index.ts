import { isDeepStrictEqual } from "node:util";
import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { clusterRef, clusterSelector, finalizer, labels } from "../../api/names.js";
import { type BackupStoreSettings, Providers } from "../../api/provider.js";
import { descriptorDigest } from "../../backups/descriptor.js";
import { snapshotKey } from "../../backups/layout.js";
import { healthyLeader } from "../../domain/quorum.js";
import { expecting, stalled, waiting } from "../../domain/reasons/index.js";
import { awaitsReplay } from "../../domain/restores.js";
import { awaitsVolumes, backsUpVolumes, volumeProblem } from "../../domain/volume-backups.js";
import { messageOf } from "../../errors.js";
import type { Store } from "../../kube/client/store.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { type Condition, NotYet, ready, released } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { EtcdState } from "../../workload-cluster/workload-cluster.js";
import { askEtcd, type Context, findControlPlane, isKept, requireProvider, waitUntilSaved } from "../context.js";
import { checkKeysKept } from "../secrets.js";
import {
  deleteSnapshot,
  describeSnapshot,
  findOrCopySnapshot,
  type Transfer,
  takeSnapshot,
  transferDeadlineMs,
} from "../snapshots.js";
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
  | { do: "describe-file"; isLast: boolean }
  | { do: "choose-place" | "copy-file" | "find-file"; cluster: Cluster; settings: BackupStoreSettings }
  | { do: "take-snapshot"; cluster: Cluster; via: string }
);

/** Takes a Backup's snapshot once, and deletes its file with it. A paused cluster can still be backed up. */
export function backupController(context: Context): Reconciler<Backup, SeenBackup, BackupStep> {
  return {
    kind: Backups,
    finalizer,
    deadlineMs: transferDeadlineMs,
    watches: [
      ...watchClusterBasics(context, (cluster) => context.store.list(Backups, clusterSelector(cluster))),
      // The archiver writes to the status too.
      watch(Backups, {
        only: ({ status }) => status?.takenAt,
        fields: ({ status }) => ({ ...status, conditions: undefined, checkedAt: undefined, checking: undefined }),
        wakes: (backup) => backup,
      }),
    ],
    settled: (backup) => (isDeleting(backup) ? keepFile(context.store, backup) : undefined),
    observe: (backup) => observe(context, backup),
    decide,
    act: (step, { backup }, signal) => act({ ...context, signal }, step, backup),
  };
}

/** A Backup that goes with its cluster leaves its file to the DeletedCluster. */
function keepFile(store: Store, backup: Backup): Condition | undefined {
  return waitUntilSaved(store, backup) ?? (isKept(store, backup) ? released : undefined);
}

async function observe(context: Context, backup: Backup): Promise<SeenBackup> {
  const { store } = context;
  const cluster = store.get(Clusters, clusterRef(backup));
  // Its cluster wakes it by its label, so it must not begin to wait without one.
  if (!cluster || isDeleting(backup) || !isLabelled(backup)) return { backup, cluster };
  checkKeysKept(store, cluster);
  if (backup.status?.takenAt)
    return { backup, cluster, settings: store.get(Providers, { name: cluster.spec.provider })?.spec.backups };
  if (awaitsReplay(cluster, findControlPlane(store, cluster)))
    throw new NotYet(waiting("NoQuorum", "waiting for etcd to be restored", 5000));
  const etcd = await askEtcd(context, cluster);
  return { backup, cluster, etcd, settings: requireProvider(store, cluster).spec.backups };
}

function isLabelled({ metadata, spec }: Backup): boolean {
  return metadata.labels?.[labels.cluster] === spec.cluster;
}

function decide({ backup, cluster, settings, etcd }: SeenBackup): Decision<BackupStep> {
  const { spec, status = {} } = backup;
  if (isDeleting(backup)) return status.key ? take({ do: "delete-file" }) : rest(released);
  if (!isLabelled(backup)) return take({ do: "label" });
  if (status.takenAt) return lookAfter({ backup, cluster, settings });
  if (!cluster) return rest(stalled("NoCluster", `there is no Cluster "${spec.cluster}"`));
  if (!settings)
    return rest(stalled("NoStore", `the Provider ${cluster.spec.provider} has no store. Set its spec.backups.`));
  // The location is recorded before the file is written, so that deleting the Backup always finds it.
  if (!isDeepStrictEqual(status.store, settings)) return take({ do: "choose-place", cluster, settings });
  const leader = etcd && healthyLeader(etcd);
  if (!leader) return rest(waiting("NoQuorum", "waiting for etcd to have a leader", 5000));
  return take({ do: "take-snapshot", cluster, via: leader.address, say: "saved a snapshot of etcd" });
}

/** Keeps the descriptor of a Backup that has been taken current, and has the Backup follow its Provider's store. */
function lookAfter({ backup, cluster, settings }: SeenBackup): Decision<BackupStep> {
  const { store, descriptor, clusterId: id } = backup.status ?? {};
  const moves: BackupStep[] = [];
  if (settings && cluster && !isDeleting(cluster) && !isDeepStrictEqual(store, settings)) {
    // A directory is lost with its host, and no manager that takes the fleet over can read it.
    const bucket = store?.directory && settings.s3?.bucket;
    const say = bucket ? `copied it to the bucket ${bucket}` : "found it in its Provider's present store";
    moves.push({ do: bucket ? "copy-file" : "find-file", cluster, settings, say });
  }
  if (id && descriptor !== descriptorDigest(backup))
    return take({ do: "describe-file", isLast: moves.length === 0 }, ...moves);
  return moves.length > 0 ? take(...moves) : rest(taken(backup));
}

/** What fails after the snapshot is only noted, since the Backup can still be restored. */
function taken(backup: Backup, failure?: string): Condition {
  const { status } = backup;
  const againMs = failure ? 60_000 : undefined;
  if (status?.damage) return stalled("BadBackup", `it is passed over: ${status.damage}`, againMs);
  if (awaitsVolumes(backup)) return { ...savingVolumes(backup), againMs };
  const flaws = [failure, volumeProblem(backup)].filter(Boolean).join(", and ");
  return ready(`taken at ${status?.takenAt}${flaws && `, but ${flaws}`}`, againMs);
}

function savingVolumes({ status }: Backup): Condition {
  const { saved, total } = status?.volumes ?? {};
  if (total !== undefined) return expecting("BackingUp", `etcd is saved, and ${saved} of ${total} volumes`);
  return { ...waiting("BackingUp", "etcd is saved. Its volumes wait for the archiver"), advice: "Check that it runs" };
}

/** A merge patch that leaves nothing of the store before. */
function replacing({ directory, s3 }: BackupStoreSettings): object {
  return { directory: directory ?? null, s3: s3 ? { addressing: null, ...s3 } : null };
}

async function act(context: Transfer, step: BackupStep, backup: Backup): Promise<unknown> {
  const { store } = context;
  const { metadata, spec, status } = backup;
  const record = (fields?: object): Promise<Backup> => store.patch(Backups, metadata, { status: fields }, "status");
  switch (step.do) {
    case "label":
      return store.patch(Backups, metadata, { metadata: { labels: { [labels.cluster]: spec.cluster } } });
    case "choose-place": {
      const place = { key: snapshotKey(backup), store: replacing(step.settings), clusterId: clusterId(step.cluster) };
      // The archiver fills this in, once the snapshot is taken.
      return record({ ...place, volumes: backsUpVolumes(requireProvider(store, step.cluster)) ? {} : undefined });
    }
    case "take-snapshot":
      return record(await takeSnapshot(context, step.cluster, backup, step.via));
    case "describe-file":
      return describeSnapshot(context, backup).then(
        (descriptor) => record({ descriptor }),
        (error) => step.isLast && taken(backup, `it has no descriptor: ${messageOf(error)}`),
      );
    case "copy-file":
    case "find-file": {
      const mayCopy = step.do === "copy-file";
      return findOrCopySnapshot(context, step.cluster, backup, { to: step.settings, mayCopy }).then(
        () => record({ store: replacing(step.settings), damage: null, ...(mayCopy && { formerStore: status?.store }) }),
        (error) => taken(backup, mayCopy ? `not copied to S3: ${messageOf(error)}` : undefined),
      );
    }
    case "delete-file":
      if (!(await deleteSnapshot(context, backup))) {
        const message = `the store would not let ${status?.key} go. It stays until the bucket's own rules remove it`;
        store.record(backup, { type: "Warning", reason: "FileLocked", message });
      }
      return record({ key: null });
  }
}
