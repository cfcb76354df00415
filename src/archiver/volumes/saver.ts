import { type Backup, Backups } from "../../api/backup.js";
import { Clusters, clusterId } from "../../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../../api/deleted-cluster.js";
import { clusterRef, clusterSelector } from "../../api/names.js";
import { type BackupStoreSettings, Providers } from "../../api/provider.js";
import { KeptVolumeSets, type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import type { SavedVolumes } from "../../api/volume-backups.js";
import type { Context } from "../../controllers/context.js";
import { findKeys } from "../../controllers/secrets.js";
import { describeSnapshot, type Transfer } from "../../controllers/snapshots.js";
import { watchClusterBasics } from "../../controllers/watches.js";
import { isBeingPurged } from "../../domain/deleted.js";
import { areVolumesAway, backsUpVolumes } from "../../domain/volume-backups.js";
import { Failure, messageOf } from "../../errors.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { existence, watch } from "../../kube/controller/watches.js";
import { isDeleting, type KubeObject, timestamp } from "../../kube/objects/objects.js";
import { listHeldBy, openAccount, repositoryAccess, whileWanted } from "./access.js";
import { decideSaving, hasVolumesToSave, lastAttemptAt, type SavingStep, type SeenSaving } from "./decide-saving.js";
import { saveVolumes } from "./save.js";

/** Where a Backup is on record: as an object of its own, or in a DeletedCluster. */
interface Holder {
  object: KubeObject;
  /** The ID of the backend that its volumes should be on. */
  backend?: string;
  /** Only a living cluster has one. */
  storage?: StorageTenant;
  /** The Backup as it is now, for as long as its volumes are wanted. */
  current(): Backup | undefined;
  record(patch: { [Field in keyof SavedVolumes]: SavedVolumes[Field] | null }): Promise<unknown>;
}

/** Adds a cluster's volumes to a Backup once its snapshot of etcd is taken. How that goes is in `status.volumes`. */
export function volumeSaver(context: Context): Reconciler<Backup, SeenSaving, SavingStep> {
  const { store, now } = context;
  const owner = (backup: Backup) => {
    const cluster = store.get(Clusters, clusterRef(backup));
    const isOpen = cluster && clusterId(cluster) === backup.status?.clusterId && findKeys(store, cluster);
    return isOpen && !isDeleting(cluster) && context.holds(cluster) ? cluster : undefined;
  };
  const holder = (backup: Backup): Holder => ({
    object: backup,
    backend: store.get(StorageTenants, clusterRef(backup))?.status?.backend,
    storage: store.get(StorageTenants, clusterRef(backup)),
    current() {
      const found = store.get(Backups, backup.metadata);
      return found && found.status?.key === backup.status?.key && !isDeleting(found) && owner(found)
        ? found
        : undefined;
    },
    record: (volumes) =>
      store.patch(Backups, backup.metadata, { metadata: { uid: backup.metadata.uid }, status: { volumes } }, "status"),
  });
  return {
    kind: Backups,
    silent: true,
    watches: [
      ...watchClusterBasics(context, (cluster) => store.list(Backups, clusterSelector(cluster))),
      watch(Backups, { fields: hasVolumesToSave, wakes: (backup) => backup }),
    ],
    observe: (backup) => ({ now: now(), backup, cluster: owner(backup) }),
    decide: decideSaving,
    act: (step, _, signal) => attempt({ ...context, signal }, step, holder(step.backup)),
  };
}

/** The same for a deleted cluster's last Backup. It waits until the machines are gone, so it has their last writes. */
export function keptVolumeSaver(context: Context): Reconciler<DeletedCluster, SeenSaving & KubeObject, SavingStep> {
  const { store, clusters, now } = context;
  const lastBackup = ({ name }: KubeObject["metadata"]): Backup | undefined => {
    const deleted = store.get(DeletedClusters, { name });
    if (!deleted || isBeingPurged(deleted)) return undefined;
    if (deleted.status?.undeletedAt || clusters.withId(deleted.spec.id)) return undefined;
    const [backup] = deleted.spec.backups;
    const { object } = deleted.spec;
    const isWanted =
      backup?.spec.reason === "delete" && backsUpVolumes(store.get(Providers, { name: object.spec.provider }));
    return isWanted && findKeys(store, object) ? { ...backup, status: { volumes: {}, ...backup.status } } : undefined;
  };
  const holder = (transfer: Transfer, { metadata }: KubeObject): Holder => ({
    object: store.get(DeletedClusters, metadata) ?? { metadata },
    backend: store.get(KeptVolumeSets, metadata)?.spec.backend,
    current: () => lastBackup(metadata),
    async record(volumes) {
      const [deleted, last] = [store.get(DeletedClusters, metadata), lastBackup(metadata)];
      if (!deleted || !last) throw new Failure("it is no longer wanted");
      const fields = Object.entries({ ...last.status?.volumes, ...volumes }).filter(([, value]) => value !== null);
      const backup = { ...last, status: { ...last.status, volumes: Object.fromEntries(fields) } };
      if (volumes.finishedAt) await describeSnapshot(transfer, backup).catch(() => {});
      await store.patch(DeletedClusters, metadata, { spec: { backups: deleted.spec.backups.with(0, backup) } });
    },
  });
  return {
    kind: DeletedClusters,
    silent: true,
    watches: [
      // A KeptVolumeSet has the name of its DeletedCluster.
      watch(KeptVolumeSets, { fields: existence, wakes: (kept) => kept }),
      watch(Clusters, { only: isDeleting, fields: existence, wakes: () => store.list(DeletedClusters) }),
    ],
    observe: ({ metadata, spec }) => ({
      metadata,
      now: now(),
      cluster: spec.object,
      backup: store.get(KeptVolumeSets, metadata) && lastBackup(metadata),
    }),
    decide: decideSaving,
    act: (step, deleted, signal) => attempt({ ...context, signal }, step, holder({ ...context, signal }, deleted)),
  };
}

async function attempt(context: Transfer, step: SavingStep, { object, backend, storage, current, record }: Holder) {
  const { store, now } = context;
  const { backup, cluster } = step;
  const failed = async (failure: string, finishedAt?: string): Promise<void> => {
    await record({ failure: failure.slice(0, 500), failedAt: timestamp(now()), finishedAt });
    if (backup.status?.volumes?.failure && !finishedAt) return;
    const message = `${finishedAt ? "gave up on" : "cannot back up"} its volumes: ${failure}`;
    store.record(object, { type: "Warning", reason: "VolumesNotBackedUp", message });
  };
  if (step.do === "give-up") return failed(step.cause, timestamp(now()));

  const { key, store: settings } = backup.status as { key: string; store: BackupStoreSettings };
  const before = backup.status?.volumes ?? {};
  const isLast = (): boolean => {
    const latest = current();
    return !latest || now() > lastAttemptAt(latest);
  };
  try {
    if (areVolumesAway(cluster, storage)) throw new Failure("some are still on their way back from the store");
    const account = await openAccount(context, cluster, backend);
    const isWanted = (): boolean => current() !== undefined;
    await whileWanted(context, isWanted, async (wanted) => {
      const stored = before.total === undefined ? [] : await listHeldBy(wanted, cluster, backup);
      const access = repositoryAccess(wanted, cluster, settings);
      const report = (progress: SavedVolumes) =>
        record({ ...progress, inDirectory: progress.total && settings.directory ? true : undefined });
      await saveVolumes({ key, account, access, stored, before, isLast, record: report });
    });
    await record({ finishedAt: timestamp(now()), failure: null, failedAt: null });
  } catch (error) {
    // The next archiver goes on with it.
    context.signal.throwIfAborted();
    if (current()) await failed(messageOf(error));
  }
}
