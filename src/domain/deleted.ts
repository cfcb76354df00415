// What is kept of a deleted cluster, and whose it is.

import type { Backup } from "../api/backup.js";
import { type Cluster, clusterId } from "../api/cluster.js";
import type { DeletedCluster } from "../api/deleted-cluster.js";
import { finalizer, labels, partName } from "../api/names.js";
import { defaultKeepDeletedFor, type Provider } from "../api/provider.js";
import { keptName } from "../api/storage-tenant.js";
import { type Tenant, tenantId } from "../api/tenant.js";
import { createdAt, firstCreated, isDeleting, type KubeObject, timestamp } from "../kube/objects/objects.js";
import { parseDuration } from "../time.js";
import { shortList } from "../words.js";
import { newBackup, timeInName } from "./backups.js";

/** etcd takes no object of over 1.5 MiB. This leaves room for the Cluster, and holds about 1,500 Backups. */
const backupsMaxBytes = 900_000;

/** A cluster that has no release was never begun, so there is nothing to keep of it. */
export function awaitsSaving({ status }: Cluster): boolean {
  return status?.release !== undefined && !status.deletion?.saved;
}

/** It has been deleted, and all that is kept of it is safe, so its machines and pods may go. */
export function isBeingTornDown(cluster: Cluster): boolean {
  return isDeleting(cluster) && !awaitsSaving(cluster);
}

export function keepDeletedMs(provider: Provider | undefined): number {
  return parseDuration(provider?.spec.keepDeletedFor ?? defaultKeepDeletedFor);
}

/** Whether its volumes are destroyed when what is kept of it expires. */
export function volumesExpire({ spec, status }: Cluster, onDelete = spec.storage.onDelete): boolean {
  return onDelete === "keep" && Boolean(status?.volumesExpire);
}

type Contents = Pick<DeletedCluster["spec"], "tenant" | "deletedAt" | "keepUntil" | "backups" | "storageLimits"> & {
  cluster: Cluster;
};

export function deletedCluster({ cluster, backups, ...rest }: Contents): DeletedCluster {
  const { name, namespace = "default" } = cluster.metadata;
  const id = clusterId(cluster);
  const {
    release,
    defaultReplicas,
    apiVersion,
    lastOrdinal,
    loadedImages,
    volumesExpire = false,
  } = cluster.status ?? {};
  // A restore that had not begun by the deletion must not take the place of the undelete's.
  const restoreIds = [...new Set([cluster.status?.restoreIds ?? [], cluster.spec.restore?.id ?? []].flat())];
  const { abandoned } = cluster.status?.volumeRestore ?? {};
  const volumeRestore = abandoned && { abandoned };
  const object: Cluster = {
    metadata: lastingMetadata(cluster),
    spec: cluster.spec,
    status: {
      id,
      release,
      defaultReplicas,
      apiVersion,
      restoreIds,
      lastOrdinal,
      volumesExpire,
      volumeRestore,
      loadedImages,
    },
  };
  return {
    metadata: {
      name: keptName(cluster.metadata, id),
      labels: { [labels.namespace]: namespace, [labels.cluster]: name },
      finalizers: [finalizer],
    },
    spec: { ...rest, namespace, cluster: name, id, object, backups: backupsToKeep(id, backups) },
  };
}

function lastingMetadata(object: KubeObject): KubeObject["metadata"] {
  const { name, namespace, labels, annotations } = object.metadata;
  return { name, namespace, labels, annotations: { ...annotations, [firstCreated]: timestamp(createdAt(object)) } };
}

function backupsToKeep(id: string, backups: Backup[]): Backup[] {
  const byFile = new Map(backups.filter(({ status }) => status?.clusterId === id).map((one) => [one.status?.key, one]));
  // Times are in whole seconds, and of two in one second the deletion's is the later.
  const order = ({ spec, status }: Backup): string => `${status?.takenAt} ${Number(spec.reason === "delete")}`;
  let bytes = 0;
  return [...byFile.values()]
    .filter(({ status }) => status?.key && status.takenAt)
    .sort((a, b) => order(b).localeCompare(order(a)))
    .map((backup) => ({
      metadata: lastingMetadata(backup),
      spec: backup.spec,
      status: { ...backup.status, conditions: undefined, observedGeneration: undefined, checking: undefined },
    }))
    .filter((backup) => {
      bytes += JSON.stringify(backup).length;
      return bytes <= backupsMaxBytes;
    });
}

/**
 * The Backup that is taken at the deletion. It is no object in the API, since a namespace that is being deleted takes no
 * new one. Its file's name follows from the record, so a purge finds it even if it was never noted as taken.
 */
export function lastBackup({ spec: { id, cluster, deletedAt, object } }: DeletedCluster): Backup {
  const backup = newBackup(object, partName(cluster, `delete-${timeInName(Date.parse(deletedAt))}`), "delete");
  return { ...backup, metadata: { ...backup.metadata, uid: id, creationTimestamp: deletedAt } };
}

/** The names of the Backups whose snapshots are known to be damaged. */
function keptDamage({ spec, status }: DeletedCluster): string[] {
  return (
    status?.damagedBackups ?? spec.backups.flatMap((backup) => (backup.status?.damage ? backup.metadata.name : []))
  );
}

export function newestGoodBackup(deleted: DeletedCluster): Backup | undefined {
  const damaged = keptDamage(deleted);
  return deleted.spec.backups.find(({ metadata }) => !damaged.includes(metadata.name));
}

export function describeKeptDamage(deleted: DeletedCluster): string | undefined {
  const volumes = deleted.status?.damagedVolumes?.map((name) => `the volumes in ${name}`) ?? [];
  const damaged = [...keptDamage(deleted), ...volumes];
  return damaged.length > 0 ? `damaged in the store: ${shortList(damaged)}` : undefined;
}

/** It goes by the Tenant's ID, so a later Tenant of the same name gets nothing. */
export function belongsTo({ spec }: { spec: { namespace: string; tenant?: string } }, tenant: Tenant): boolean {
  return spec.namespace === tenant.metadata.name && spec.tenant === tenantId(tenant);
}

/** The Tenant's deleted clusters, the last deleted first. One that is coming back is a Cluster again. */
export function deletedFrom(tenant: Tenant, all: DeletedCluster[]): DeletedCluster[] {
  return newestFirst(all.filter((deleted) => belongsTo(deleted, tenant) && !deleted.status?.undeletedAt));
}

export function newestFirst(deleted: DeletedCluster[]): DeletedCluster[] {
  return deleted.toSorted((a, b) => b.spec.deletedAt.localeCompare(a.spec.deletedAt));
}

/** Nothing can bring it back any more. */
export function isBeingPurged(deleted: DeletedCluster): boolean {
  return (isDeleting(deleted) || Boolean(deleted.status?.expired)) && !deleted.status?.undeletedAt;
}

/** Whether the cloud still runs the cluster of this ID, as when it was undeleted after the manager's last backup. */
export function stillRuns(id: string, provider: Provider | undefined): boolean {
  return provider?.status?.unknownClusters?.some((unknown) => unknown.id === id) ?? false;
}
