import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { clusterRef, clusterSelector } from "../../api/names.js";
import type { BegunRestore } from "../../api/restore.js";
import { lostBackendAnnotation, type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import type { VolumeBackup } from "../../backups/volumes/repository.js";
import { type Context, findControlPlane, whyPaused } from "../../controllers/context.js";
import type { Transfer } from "../../controllers/snapshots.js";
import { watchClusterBasics, watchControlPlane } from "../../controllers/watches.js";
import { stalled } from "../../domain/reasons/index.js";
import { pendingRestore } from "../../domain/restores.js";
import {
  awaitsFencing,
  awaitsRestoredVolumes,
  plannedVolumes,
  replacedBackend,
  volumeSource,
} from "../../domain/volume-backups.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { type Condition, currentCondition, idle, isCondition } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { formatSize, usedBytes } from "../../providers/storage.js";
import { parseDuration } from "../../time.js";
import { derivedId, listHeldBy, openAccount, orDamage, whileWanted } from "./access.js";
import { describeDamage, recordDamage } from "./check.js";

export interface SeenPreparing {
  now: number;
  /** No API server has read the restored etcd yet. */
  isEtcdRestoring: boolean;
  cluster: Cluster;
  tenant?: StorageTenant;
  backups: Backup[];
}

type PreparingStep = { say?: string } & (
  | { do: "accept-backend"; lost: string }
  | { do: "read-volumes"; backup: Backup; id: string; asked: string }
  | { do: "fence-volumes"; backup: Backup; id: string }
  | { do: "record-fencing"; id: string; abandoned?: { after?: string; before?: string } }
);

/** Fencing is safe to repeat only while the backend keeps what it has set aside, which is for a day. */
const fencingLimitMs = parseDuration("12h");

const wayOut = "Nothing was changed. Restore from another Backup or without --volumes, or remove spec.restore.";

/**
 * For a restore that takes living volumes back. Before it begins, their backups are read through. Once it has, they are
 * fenced and set aside, and so come back as any volume does that is gone.
 */
export function volumePreparer(context: Context): Reconciler<Cluster, SeenPreparing, PreparingStep> {
  const { store } = context;
  return {
    kind: Clusters,
    statusField: "preparingVolumes",
    paused: (cluster) => whyPaused(store, cluster),
    watches: [
      ...watchClusterBasics(context),
      ...watchControlPlane(),
      watch(Backups, { fields: ({ status }) => status?.volumes, wakes: clusterRef }),
      watch(StorageTenants, {
        fields: (tenant) => [currentCondition(tenant).reason, tenant.status?.backend],
        wakes: clusterRef,
      }),
    ],
    settled: ({ metadata }) => (store.get(StorageTenants, metadata) ? undefined : idle),
    observe: (cluster) => ({
      now: context.now(),
      isEtcdRestoring: findControlPlane(store, cluster).isEtcdRestoring,
      cluster,
      tenant: store.get(StorageTenants, cluster.metadata),
      backups: store.list(Backups, clusterSelector(cluster.metadata)),
    }),
    decide: decidePreparing,
    act(step, seen, signal) {
      const { metadata } = seen.cluster;
      if (step.do === "accept-backend")
        return store.patch(StorageTenants, metadata, {
          metadata: { annotations: { [lostBackendAnnotation]: step.lost } },
        });
      if (step.do === "record-fencing")
        return store.patch(
          Clusters,
          metadata,
          { status: { volumeRestore: { fenced: step.id, abandoned: step.abandoned } } },
          "status",
        );
      if (step.do === "fence-volumes") return fence({ ...context, signal }, seen, step);
      const isWanted = (): boolean => store.get(Clusters, metadata)?.spec.restore?.id === step.id;
      return whileWanted({ ...context, signal }, isWanted, (wanted) => read(wanted, seen, step));
    },
  };
}

export function decidePreparing(seen: SeenPreparing): Decision<PreparingStep> {
  const { cluster, tenant, backups } = seen;
  if (isDeleting(cluster)) return rest(idle);
  const [pending, begun] = [pendingRestore(cluster), cluster.status?.restore];
  // Only a person can say that the old backend's data is to be given up.
  const underWay = pending ?? (awaitsRestoredVolumes(cluster) ? begun : undefined);
  const [asked, lost] = [cluster.spec.restore, replacedBackend(tenant)];
  if (lost && asked?.lostBackend === lost && asked.id === underWay?.id)
    return take({
      do: "accept-backend",
      lost,
      say: "took the new storage backend for its own, to restore its volumes there",
    });

  if (pending?.volumes && !plannedVolumes(cluster)) {
    const backup = volumeSource(cluster, backups, pending);
    if (!isCondition(backup))
      return take({ do: "read-volumes", backup, id: pending.id, asked: String(pending.at ?? pending.backup) });
    return rest(backup.state === "stalled" ? { ...backup, message: `${backup.message}\n${wayOut}` } : backup);
  }
  return begun && awaitsFencing(cluster) ? decideFencing(seen, begun) : rest(idle);
}

/** A manager that was itself restored may have forgotten that it has fenced, and must not take the volumes back again. */
function decideFencing({ now, isEtcdRestoring, backups }: SeenPreparing, begun: BegunRestore): Decision<PreparingStep> {
  if (!isEtcdRestoring) return take({ do: "record-fencing", id: begun.id });
  if (now > Date.parse(String(begun.begunAt)) + fencingLimitMs) {
    const message =
      "its volumes were to go back half a day ago, and may have been used since. Run sendan restore again.";
    return rest(stalled("RestoreOverdue", message));
  }
  const backup = backups.find(({ metadata }) => metadata.name === begun.volumes);
  if (!backup) return rest(stalled("NoBackup", `the Backup ${begun.volumes} is gone. Restore from another.`));
  const say = `fenced the volumes that go back to ${begun.volumes}. Their present data is kept for a day`;
  const after = backup.status?.volumes?.takenAt;
  return take<PreparingStep>(
    { do: "fence-volumes", backup, id: begun.id, say },
    { do: "record-fencing", id: begun.id, abandoned: after ? { after, before: begun.begunAt } : undefined },
  );
}

async function read(
  context: Transfer,
  { cluster, tenant }: SeenPreparing,
  { backup, id, asked }: PreparingStep & { do: "read-volumes" },
): Promise<Condition | undefined> {
  const { store } = context;
  const { freeBytes } = await openAccount(context, cluster, tenant?.status?.backend);
  const held = await listHeldBy(context, cluster, backup);
  if (usedBytes(held) > freeBytes) {
    const amounts = `${formatSize(usedBytes(held))} beside the present ones, and has ${formatSize(freeBytes)} free`;
    return stalled("NoRoom", `the storage backend must hold volumes of ${amounts}\n${wayOut}`, 60_000);
  }
  // Its last report would stand for as long as the volumes take.
  await store.patch(Clusters, cluster.metadata, { status: { preparingVolumes: null } }, "status");
  const [sound, broken]: [VolumeBackup[], VolumeBackup[]] = [[], []];
  for (const one of held) ((await orDamage(one.repository, one.repository.verify(one))) ? broken : sound).push(one);
  const [damage, plan] = [describeDamage(backup, sound, broken), { id, asked, backup: backup.metadata.name }];
  if (damage) await recordDamage(context, backup, damage);
  else await store.patch(Clusters, cluster.metadata, { status: { volumeRestore: { plan } } }, "status");
  return undefined;
}

async function fence(
  context: Transfer,
  { cluster, tenant }: SeenPreparing,
  { backup, id }: PreparingStep & { do: "fence-volumes" },
): Promise<void> {
  const account = await openAccount(context, cluster, tenant?.status?.backend);
  for (const { volume } of await listHeldBy(context, cluster, backup))
    await account.service.setAside(account.id, volume, derivedId(clusterId(cluster), id, volume));
}
