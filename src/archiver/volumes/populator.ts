import { provisioner, volumeNameFor, whyUnsupported } from "../../agents/csi/controller/decide.js";
import { persistentVolume } from "../../agents/csi/controller/persistent-volume.js";
import { type Claim, driverName, isFromBackup } from "../../agents/csi/driver.js";
import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { clusterSelector } from "../../api/names.js";
import { StorageTenants } from "../../api/storage-tenant.js";
import { sourceClaimAnnotation } from "../../api/volume-backups.js";
import { Damaged } from "../../backups/index.js";
import type { VolumeTags } from "../../backups/volumes/repository.js";
import { type Context, whyPaused } from "../../controllers/context.js";
import type { Transfer } from "../../controllers/snapshots.js";
import { watchClusterBasics, watchControlPlane } from "../../controllers/watches.js";
import { awaitsVolumes, volumeProblem } from "../../domain/volume-backups.js";
import { Failure, messageOf } from "../../errors.js";
import { type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { idle } from "../../kube/objects/conditions.js";
import { isDeleting, refOf } from "../../kube/objects/objects.js";
import { toBytes } from "../../kube/objects/quantity.js";
import { formatSize } from "../../providers/storage.js";
import { parseDuration } from "../../time.js";
import { chooseFrom } from "../../words.js";
import type { ClaimApi } from "../../workload-cluster/claims.js";
import { derivedId, listHeldBy, openAccount } from "./access.js";
import { writeVolume } from "./bring-back.js";
import { isFrom } from "./lost-volumes.js";
import { servesPresentData } from "./restorer.js";

interface SeenClaims {
  cluster: Cluster;
  /** Those that wait to be filled from a Backup, each with the time of its next attempt. */
  waiting: { claim: Claim; dueAt: number }[];
}

type FillStep = { do: "fill-claim"; claim: Claim };

const [soonestRetryMs, latestRetryMs] = [parseDuration("5s"), parseDuration("5m")];

/**
 * Kubernetes' volume populator for the kind Backup: it fills a new claim whose `dataSourceRef` names one. Whatever goes
 * wrong is an Event on that claim, and no concern of the Cluster's.
 */
export function volumePopulator(context: Context): Reconciler<Cluster, SeenClaims, FillStep> {
  const { store, workloadClusters, now } = context;
  // Only so that a claim which cannot be filled costs little. A claim that changes is another object.
  const attempts = new WeakMap<Claim, { dueAt: number; pauseMs: number }>();
  return {
    kind: Clusters,
    silent: true,
    gapMs: 1000,
    paused: (cluster) => whyPaused(store, cluster),
    watches: [
      ...watchClusterBasics(context),
      ...watchControlPlane(),
      watch(StorageTenants, { fields: ({ status }) => status?.backend, wakes: (tenant) => tenant }),
      workloadClusters.watch("claims"),
    ],
    settled: (cluster) => (servesPresentData(context, cluster) ? undefined : idle),
    async observe(cluster) {
      const claims = await (await workloadClusters.of(cluster)).claims.list().catch(() => []);
      const waiting = claims.filter(awaitsBackup).map((claim) => ({ claim, dueAt: attempts.get(claim)?.dueAt ?? 0 }));
      return { cluster, waiting };
    },
    decide({ waiting }) {
      const due = waiting.filter(({ dueAt }) => dueAt <= now());
      if (due.length > 0) return take(...due.map(({ claim }): FillStep => ({ do: "fill-claim", claim })));
      return rest({ ...idle, againMs: Math.min(...waiting.map(({ dueAt }) => dueAt - now())) });
    },
    async act({ claim }, { cluster }, signal) {
      const { claims } = await workloadClusters.of(cluster);
      const event = await fill({ ...context, signal }, cluster, claims, claim).then(
        (message) => ({ type: "Normal", reason: "ProvisioningSucceeded", message }) as const,
        (error) => ({ type: "Warning", reason: "ProvisioningFailed", message: messageOf(error) }) as const,
      );
      signal.throwIfAborted();
      const pauseMs = Math.min(2 * (attempts.get(claim)?.pauseMs ?? soonestRetryMs), latestRetryMs);
      attempts.set(claim, { dueAt: now() + pauseMs, pauseMs });
      await claims.record(claim, event);
    },
  };
}

/** Kubernetes names the provisioner once it is time to make the volume. */
function awaitsBackup(claim: Claim): boolean {
  const isOurs = claim.metadata.annotations?.[provisioner] === driverName;
  return isFromBackup(claim) && isOurs && !claim.spec?.volumeName && !isDeleting(claim);
}

async function fill(context: Transfer, cluster: Cluster, claims: ClaimApi, claim: Claim): Promise<string> {
  const { store } = context;
  const storageClass = await claims.storageClass(claim.spec?.storageClassName ?? "");
  if (storageClass?.provisioner !== driverName) throw new Failure(`its StorageClass is not one of ${driverName}.`);
  const unsupported = whyUnsupported(claim, storageClass);
  if (unsupported) throw new Failure(unsupported);
  const backup = namedBackup(cluster, store.list(Backups, clusterSelector(cluster.metadata)), claim);
  const account = await openAccount(context, cluster, store.get(StorageTenants, cluster.metadata)?.status?.backend);
  const stored = await listHeldBy(context, cluster, backup);
  const source = chooseSource(claim, backup, stored);

  const name = volumeNameFor(claim);
  const request = {
    id: derivedId(account.id, name),
    name,
    claim: `${claim.metadata.namespace}/${claim.metadata.name}`,
  };
  const made =
    account.volumes.find(({ id }) => id === request.id) ??
    (await writeVolume(account, { ...request, bytes: requestedBytes(claim), reclaimPolicy: "Delete" }, source));
  if (made instanceof Damaged) throw new Failure(`${source.claim} is damaged in ${backup.metadata.name}. Use another.`);
  await claims.addVolume(persistentVolume(name, made, claim, storageClass));
  return `made the volume ${name} from ${source.claim} as it was at ${source.takenAt}`;
}

const requestedBytes = ({ spec }: Claim): number => toBytes(spec?.resources?.requests?.storage ?? 0);

export function namedBackup(cluster: Cluster, backups: Backup[], { spec }: Claim): Backup {
  const name = spec?.dataSourceRef?.name;
  const own = backups.filter((one) => one.status?.clusterId === clusterId(cluster) && !isDeleting(one));
  const backup = own.find(({ metadata }) => metadata.name === name);
  if (backup && awaitsVolumes(backup)) throw new Failure(`waiting for the Backup ${name} to have its volumes.`);
  if (backup?.status?.volumes) return backup;
  const usable = own.filter(({ status }) => status?.volumes?.saved).map(({ metadata }) => metadata.name);
  throw new Failure(`this cluster has no Backup ${name} with volumes. ${chooseFrom(usable.sort().reverse())}`);
}

/** Only what was in the claim's own namespace can be had, or is even named. */
export function chooseSource<T extends VolumeTags>(claim: Claim, backup: Backup, stored: T[]): T {
  const { namespace, name, annotations } = claim.metadata;
  const wanted = annotations?.[sourceClaimAnnotation] ?? name;
  const claimName = (one: T): string => refOf(String(one.claim)).name;
  const own = stored.filter((one) => isFrom(namespace, one));
  const matching = own.filter((one) => [claimName(one), one.claim, one.name].includes(wanted));
  const [source] = matching;
  const wayOut = `Name it in the annotation ${sourceClaimAnnotation}.`;
  if (!source) {
    const cause = `${backup.metadata.name} holds no claim ${wanted} of this namespace`;
    const more = volumeProblem(backup) ? ", and is known to lack some" : "";
    throw new Failure(`${cause}${more}. ${wayOut} ${chooseFrom(own.map(claimName))}`);
  }
  if (matching.length > 1)
    throw new Failure(
      `several volumes were made for ${wanted}. ${wayOut} ${chooseFrom(matching.map((one) => one.name))}`,
    );
  // The backend rounds up to whole MiB, so a claim that asks for just what its source did is large enough.
  if (Math.ceil(requestedBytes(claim) / 2 ** 20) * 2 ** 20 >= source.bytes) return source;
  throw new Failure(`a claim cannot be smaller than its source. Ask for ${formatSize(source.bytes)} or more.`);
}
