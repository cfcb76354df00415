import { provisioner } from "../../agents/csi/controller/decide.js";
import { annotations, type Claim, driverName } from "../../agents/csi/driver.js";
import { Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { clusterRef, clusterSelector } from "../../api/names.js";
import { pinnedBackend, type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import { type Context, findControlPlane, whyPaused } from "../../controllers/context.js";
import { findKeys } from "../../controllers/secrets.js";
import type { Transfer } from "../../controllers/snapshots.js";
import { watchClusterBasics, watchControlPlane } from "../../controllers/watches.js";
import { expecting, waiting } from "../../domain/reasons/index.js";
import { pendingRestore } from "../../domain/restores.js";
import { awaitsFencing, awaitsRestoredVolumes, backendToRecover, isHostedEtcds } from "../../domain/volume-backups.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { currentCondition, idle, NotYet } from "../../kube/objects/conditions.js";
import { patchBetween } from "../../kube/objects/merge-patch.js";
import { isDeleting, namespacedName } from "../../kube/objects/objects.js";
import { counted } from "../../words.js";
import type { ClaimApi } from "../../workload-cluster/claims.js";
import { type Account, listVolumeBackups, openAccount, whileWanted } from "./access.js";
import { bringBack } from "./bring-back.js";
import { bestFirst, bindings, claimName, type Loss, mayHave } from "./lost-volumes.js";

export interface SeenLosses {
  cluster: Cluster;
  losses: Loss[];
  /** Claims whose volumes are back, and that the CSI driver has yet to bind again. */
  unbound: Claim[];
  account?: Account;
  /** The ID of the backend that its volumes were lost with, until they are back. */
  lostBackend?: string;
}

type LossStep = { say?: string } & (
  | { do: "record"; patch: object; newlyLost: Claim[] }
  | { do: "bring-back-volumes"; losses: Loss[]; account: Account }
);

const mostNamed = 20;

/**
 * Brings back the volume of any claim that has lost it, as after a restore of etcd or the loss of the storage host. The
 * volume gets the ID that it had, which is all that its claim knows of it.
 */
export function volumeRestorer(context: Context): Reconciler<Cluster, SeenLosses, LossStep> {
  const { store, workloadClusters } = context;
  return {
    kind: Clusters,
    statusField: "restoringVolumes",
    gapMs: 1000,
    paused: (cluster) => whyPaused(store, cluster),
    watches: [
      ...watchClusterBasics(context),
      ...watchControlPlane(),
      watch(Clusters, {
        fields: (cluster) => [cluster.status?.founded, awaitsFencing(cluster)],
        wakes: (cluster) => cluster,
      }),
      watch(StorageTenants, {
        fields: ({ metadata, status }) => [metadata.annotations, status?.backend, status?.volumes],
        wakes: clusterRef,
      }),
      workloadClusters.watch("claims"),
    ],
    settled: (cluster) => (servesPresentData(context, cluster) ? undefined : idle),
    observe: (cluster, signal) => observe({ ...context, signal }, cluster),
    decide: decideLosses,
    async act(step, { cluster }, signal) {
      const { claims } = await workloadClusters.of(cluster);
      if (step.do === "record") return record(context, cluster, claims, step);
      const isWanted = (): boolean => {
        const now = store.get(Clusters, cluster.metadata);
        return now !== undefined && !isDeleting(now) && now.status?.restore?.id === cluster.status?.restore?.id;
      };
      const work = (wanted: Transfer) => bringBack(wanted, { cluster, claims, account: step.account }, step.losses);
      return whileWanted({ ...context, signal }, isWanted, work);
    },
  };
}

/** Whether it has storage, and no etcd is left but the one that it is to go on with. */
export function servesPresentData({ store }: Context, cluster: Cluster): boolean {
  if (isDeleting(cluster) || !store.get(StorageTenants, cluster.metadata) || !findKeys(store, cluster)) return false;
  const controlPlane = findControlPlane(store, cluster);
  const isPresent = cluster.status?.founded === true && controlPlane.isRestored("etcd", cluster.status.restore?.id);
  return isPresent && !controlPlane.asleep && !awaitsFencing(cluster);
}

/** A test from memory, so that a cluster at rest costs no call. An older CSI driver does not mark a claim as lost. */
function mayLackVolumes(claims: Claim[], { status }: StorageTenant): boolean {
  const served = new Set(status?.volumes?.flatMap(({ claim, keptUntil }) => (keptUntil ? [] : claim)));
  const isUnserved = ({ metadata, status }: Claim): boolean =>
    status?.phase === "Bound" &&
    metadata.annotations?.[provisioner] === driverName &&
    !served.has(namespacedName(metadata));
  return claims.some((claim) => claim.metadata.annotations?.[annotations.lostVolume] || isUnserved(claim));
}

async function observe(context: Transfer, cluster: Cluster): Promise<SeenLosses> {
  const { store, workloadClusters } = context;
  const tenant = store.get(StorageTenants, cluster.metadata) as StorageTenant;
  const { claims } = await workloadClusters.of(cluster);
  const { returning, lost } = cluster.status?.volumeRestore ?? {};
  const lostBackend = backendToRecover(cluster, tenant);
  if (!awaitsRestoredVolumes(cluster) && !lostBackend && !returning && !lost) {
    // The Cluster reports an API that is away, and the watch wakes this when it is back.
    const known = await claims.list().catch(() => []);
    if (!mayLackVolumes(known, tenant)) return { cluster, losses: [], unbound: [] };
  }
  const pinned = pinnedBackend(tenant);
  if (!pinned) throw new NotYet(expecting("WaitingForStorage", "waiting for its account on the storage backend"));
  // In this order, since a new volume is at the backend before its claim is bound.
  const bound = await claims
    .list()
    .then(claims.fetch)
    .then(bindings, () => undefined);
  if (!bound) throw new NotYet(expecting("Unreachable", "waiting for the cluster's API", 2000));
  const account = await openAccount(context, cluster, pinned);
  const present = new Set(account.volumes.map(({ id }) => id));
  const missing = bound.filter(({ id }) => !present.has(id));
  const backups = store.list(Backups, clusterSelector(cluster.metadata));
  const stored =
    missing.length > 0 ? bestFirst(await listVolumeBackups(context, cluster, backups), cluster, backups) : [];
  return {
    cluster,
    account,
    lostBackend,
    losses: missing.map((binding) => ({ ...binding, sources: stored.filter((one) => mayHave(binding, one)) })),
    unbound: bound.filter(({ id, volume }) => present.has(id) && !volume).map(({ claim }) => claim),
  };
}

export function decideLosses({ cluster, losses, unbound, account, lostBackend }: SeenLosses): Decision<LossStep> {
  const before = cluster.status?.volumeRestore ?? {};
  const canReturn = (loss: Loss): boolean => loss.sources.length > 0 || isHostedEtcds(claimName(loss));
  const [coming, lost] = [losses.filter(canReturn), losses.filter((loss) => !canReturn(loss))];
  const binding = before.returning || lostBackend || awaitsRestoredVolumes(cluster) ? unbound.length : 0;
  const named = lost.toSorted((a, b) => claimName(a).localeCompare(claimName(b))).slice(0, mostNamed);
  const returning = coming.length + binding;
  const patch = patchBetween(before, {
    ...before,
    returning: returning || undefined,
    lost: named.length > 0 ? named.map(claimName) : undefined,
    ...(awaitsRestoredVolumes(cluster) && returning === 0 && { finished: cluster.status?.restore?.id }),
    ...(lostBackend && returning === 0 && { recovered: lostBackend }),
  });
  const newlyLost = named.filter((loss) => !before.lost?.includes(claimName(loss))).map(({ claim }) => claim);
  const steps: LossStep[] = patch ? [{ do: "record", patch, newlyLost }] : [];
  // The restore that comes next may want other volumes, or these from another time.
  const isOvertaken =
    pendingRestore(cluster) && currentCondition(cluster, cluster.status?.restoring).state !== "stalled";
  if (account && coming.length > 0 && !isOvertaken) steps.push({ do: "bring-back-volumes", losses: coming, account });
  if (steps.length > 0) return take(...steps);
  if (coming.length > 0) return rest(expecting("Restoring", "waiting for the restore to begin", 10_000));
  if (binding === 0) return rest(idle);
  return rest(waiting("Restoring", `waiting for the CSI driver to bind ${counted(binding, "claim")} again`, 2000));
}

async function record(
  { store }: Context,
  cluster: Cluster,
  claims: ClaimApi,
  { patch, newlyLost }: LossStep & { do: "record" },
): Promise<void> {
  // Its last report would stand for as long as the volumes take.
  await store.patch(Clusters, cluster.metadata, { status: { volumeRestore: patch, restoringVolumes: null } }, "status");
  const warning = { type: "Warning", reason: "VolumeLost" } as const;
  for (const claim of newlyLost) {
    const message = "its volume is gone, and no Backup holds it. Delete the claim, and make it again";
    store.record(cluster, { ...warning, message: `the claim ${namespacedName(claim.metadata)}: ${message}` });
    await claims.record(claim, { ...warning, message });
  }
}
