import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { DeletedClusters } from "../../api/deleted-cluster.js";
import { MachinePools } from "../../api/machine-pool.js";
import { clusterSelector } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { StorageTenants } from "../../api/storage-tenant.js";
import { Tenants, tenantId } from "../../api/tenant.js";
import { snapshotKey } from "../../backups/layout.js";
import { awaitsSaving } from "../../domain/deleted.js";
import { ordinalIn } from "../../domain/pool/machine-state.js";
import { healthyLeader } from "../../domain/quorum.js";
import { expecting } from "../../domain/reasons/index.js";
import { wantedUndelete } from "../../domain/undelete.js";
import { messageOf } from "../../errors.js";
import type { Store } from "../../kube/client/store.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { type Condition, idle, ready } from "../../kube/objects/conditions.js";
import { isDeleting, timestamp } from "../../kube/objects/objects.js";
import {
  admittingTenant,
  askEtcd,
  type Context,
  findControlPlane,
  findDeleted,
  listMachines,
  whyProviderPaused,
} from "../context.js";
import { findKeys } from "../secrets.js";
import { type Transfer, takeSnapshot, transferDeadlineMs } from "../snapshots.js";
import { keepLedger } from "../token-ledger.js";
import { watchClusterBasics } from "../watches.js";
import { write } from "../writes.js";
import { decideSave, needsLastBackup, type SaveStep, type SeenDeleted, wantedRecord } from "./save.js";
import { decideUndelete, type SeenReturning, type UndeleteStep } from "./undelete.js";

type Seen = SeenDeleted | SeenReturning;

/** Turns a deleted Cluster into a DeletedCluster, and back. */
export function deletionController(context: Context): Reconciler<Cluster, Seen, SaveStep | UndeleteStep> {
  const { store, clusters } = context;
  return {
    kind: Clusters,
    statusField: "deletion",
    deadlineMs: transferDeadlineMs,
    paused: ({ spec }) => whyProviderPaused(store, spec.provider),
    watches: [
      ...watchClusterBasics(context),
      watch(Clusters, { only: isDeleting, fields: awaitsSaving, wakes: (cluster) => cluster }),
      watch(DeletedClusters, { wakes: ({ spec }) => spec.object }),
      watch(Tenants, { wakes: ({ metadata }) => clusters.inNamespace(metadata.name).filter(wantedUndelete) }),
    ],
    settled: (cluster) => settled(store, cluster),
    observe: (cluster) => (isDeleting(cluster) ? observeDeleted(context, cluster) : observeReturning(context, cluster)),
    decide: (seen) => ("wanted" in seen ? decideUndelete(seen) : decideSave(seen)),
    act: (step, seen, signal) =>
      "wanted" in seen
        ? undelete(store, step as UndeleteStep, seen)
        : save({ ...context, signal }, step as SaveStep, seen),
  };
}

function settled(store: Store, cluster: Cluster): Condition | undefined {
  if (isDeleting(cluster)) return awaitsSaving(cluster) ? undefined : ready("its parts may go");
  const outdated = findDeleted(store, cluster.metadata, cluster.status?.id);
  return wantedUndelete(cluster) !== undefined || (outdated && !outdated.status?.undeletedAt) ? undefined : idle;
}

async function observeDeleted(context: Context, cluster: Cluster): Promise<SeenDeleted> {
  const { store } = context;
  const parts = clusterSelector(cluster.metadata);
  const tenant = admittingTenant(context, cluster.metadata);
  const deleted = findDeleted(store, cluster.metadata, clusterId(cluster));
  const seen: SeenDeleted = {
    now: context.now(),
    attendedSince: context.attendedSince(cluster),
    cluster,
    deleted,
    provider: store.get(Providers, { name: cluster.spec.provider }),
    tenant: tenant && tenantId(tenant),
    controlPlane: findControlPlane(store, cluster),
    lastOrdinal: Math.max(
      cluster.status?.lastOrdinal ?? 0,
      ...store.list(MachinePools, parts).map(({ status }) => status?.lastOrdinal ?? 0),
      ...listMachines(store, cluster).map(({ metadata }) => ordinalIn(metadata.name)),
    ),
    backups: store.list(Backups, parts),
    storageLimits: store.get(StorageTenants, cluster.metadata)?.spec.limits,
  };
  if (!needsLastBackup(seen) || !seen.provider?.spec.backups) return seen;
  try {
    const leader = healthyLeader(await askEtcd(context, cluster))?.address;
    return { ...seen, etcd: leader ? { leader } : { problem: "etcd has no leader" } };
  } catch (error) {
    return { ...seen, etcd: { problem: messageOf(error) } };
  }
}

async function save(context: Transfer, step: SaveStep, seen: SeenDeleted): Promise<unknown> {
  const { store } = context;
  const { cluster } = seen;
  switch (step.do) {
    case "take-last-backup":
      return takeLastBackup(context, step, seen);
    case "skip-last-backup":
      return skipLastBackup(store, seen, step.cause);
    case "keep-cluster":
      await keepLedger(store, cluster);
      return store.patch(Clusters, cluster.metadata, { status: { deletion: { saved: true } } }, "status");
    default:
      return write(store, step);
  }
}

async function takeLastBackup(
  context: Transfer,
  { backup, via, settings, isLastTry }: SaveStep & { do: "take-last-backup" },
  seen: SeenDeleted,
): Promise<unknown> {
  const { store } = context;
  const { cluster } = seen;
  const placed = { ...backup, status: { key: snapshotKey(backup), store: settings, clusterId: clusterId(cluster) } };
  let status: Backup["status"];
  try {
    status = { ...placed.status, ...(await takeSnapshot(context, cluster, placed, via)) };
  } catch (error) {
    if (isLastTry) return skipLastBackup(store, seen, messageOf(error));
    return expecting("BackingUp", `trying again to take its last backup: ${messageOf(error)}`, 5000);
  }
  const { metadata, spec } = wantedRecord(seen, [{ ...placed, status }]);
  return store.patch(DeletedClusters, metadata, { spec: { backups: spec.backups } });
}

async function skipLastBackup(store: Store, seen: SeenDeleted, cause: string): Promise<void> {
  await store.patch(DeletedClusters, wantedRecord(seen).metadata, { spec: { noLastBackup: cause } });
  store.record(seen.cluster, { type: "Warning", reason: "NoLastBackup", message: `took no last backup: ${cause}` });
}

function observeReturning({ store, clusters, now }: Context, cluster: Cluster): SeenReturning {
  const { namespace = "" } = cluster.metadata;
  const wanted = wantedUndelete(cluster) ?? clusterId(cluster);
  const deleted = findDeleted(store, cluster.metadata, wanted);
  return {
    now: now(),
    cluster,
    wanted,
    deleted,
    hasKeys: deleted !== undefined && findKeys(store, deleted.spec.object) !== undefined,
    provider: store.get(Providers, { name: cluster.spec.provider }),
    tenant: store.get(Tenants, { name: namespace }),
    neighbours: clusters.inNamespace(namespace),
    backups: store.list(Backups, { namespace }),
    hasStorageTenant: store.get(StorageTenants, cluster.metadata) !== undefined,
  };
}

/** The resource versions make a step fail if the DeletedCluster or the Cluster has been deleted since it was seen. */
function undelete(store: Store, step: UndeleteStep, { cluster, now }: SeenReturning): Promise<unknown> {
  switch (step.do) {
    case "claim": {
      const { name, resourceVersion } = step.deleted.metadata;
      const patch = { metadata: { resourceVersion }, status: { undeletedAt: timestamp(now) } };
      return store.patch(DeletedClusters, { name }, patch, "status");
    }
    case "describe-backup":
      return store.patch(Backups, step.backup.metadata, { status: step.backup.status }, "status");
    case "undelete": {
      const { resourceVersion } = cluster.metadata;
      return store.patch(Clusters, cluster.metadata, { metadata: { resourceVersion }, status: step.status }, "status");
    }
    default:
      return write(store, step);
  }
}
