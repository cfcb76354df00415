// What a Backup holds of its cluster's volumes, and which Backup a restore takes them from.

import type { Backup } from "../api/backup.js";
import { type Cluster, clusterId } from "../api/cluster.js";
import { hostedNamespacePrefix } from "../api/names.js";
import type { Provider } from "../api/provider.js";
import { latest, type RestoreRequest } from "../api/restore.js";
import { lostBackendAnnotation, pinnedBackend, type StorageTenant } from "../api/storage-tenant.js";
import { type Condition, currentCondition, relayed } from "../kube/objects/conditions.js";
import { isDeleting } from "../kube/objects/objects.js";
import { parseDuration } from "../time.js";
import { counted } from "../words.js";
import { expecting, hasReason, stalled, waiting } from "./reasons/index.js";
import { pendingRestore } from "./restores.js";

/** How long a pass that carries volumes may take. The backend keeps their snapshots for a day. */
export const volumesDeadlineMs = parseDuration("23h");

export function backsUpVolumes(provider: Provider | undefined): boolean {
  return provider?.spec.storage !== undefined && provider.spec.storage.backUp !== false;
}

/** A hosted etcd is restored to the minute from its own files. An old copy of its volume would undo that in silence. */
export function isHostedEtcds(claim: string | undefined): boolean {
  return claim?.startsWith(hostedNamespacePrefix) ?? false;
}

/** Its volumes are still on their first way to the store. */
export function awaitsVolumes({ status }: Backup): boolean {
  return status?.volumes !== undefined && !status.volumes.finishedAt && !status.volumes.failure;
}

/** Why some of the volumes that it was to hold cannot be had from it, if so. */
export function volumeProblem({ status }: Backup): string | undefined {
  const { damage, failure, finishedAt } = status?.volumes ?? {};
  if (damage) return `some of its volumes are damaged: ${damage}`;
  return failure && `it lacks volumes${finishedAt ? "" : ", which are tried again"}: ${failure}`;
}

export function holdsAllVolumes(backup: Backup): boolean {
  return backup.status?.volumes?.finishedAt !== undefined && !volumeProblem(backup) && !isDeleting(backup);
}

const takenAt = ({ status }: Backup): number => Date.parse(String(status?.volumes?.takenAt ?? status?.takenAt));

const newestFirst = (backups: Backup[]): Backup[] =>
  backups.filter(({ status }) => status?.takenAt).sort((a, b) => takenAt(b) - takenAt(a));

export function lastVolumeBackup(backups: Backup[]): Backup | undefined {
  return newestFirst(backups).find(holdsAllVolumes);
}

/** The fields of a Cluster's status that sum up its Backups' volumes. */
export function volumeBackupStatus(backups: Backup[]): Cluster["status"] {
  const newest = newestFirst(backups).find((backup) => !awaitsVolumes(backup));
  const [problem, whole] = [newest && volumeProblem(newest), lastVolumeBackup(backups)];
  return {
    lastVolumeBackup: whole?.status?.volumes?.takenAt,
    volumeBackupProblem: problem && `${newest?.metadata.name}: ${problem}`,
  };
}

/** Whether a restore had undone, by the time `asOf`, what the volumes held at `time`. */
export function isUndone({ status }: Cluster, time: number, asOf = Infinity): boolean {
  const { after = "", before = "" } = status?.volumeRestore?.abandoned ?? {};
  return time > Date.parse(after) && time < Date.parse(before) && asOf >= Date.parse(before);
}

/** The Backup that `--volumes` takes living volumes back to, or why there is none. */
export function volumeSource(
  cluster: Cluster,
  backups: Backup[],
  { backup: name, at }: Pick<RestoreRequest, "backup" | "at">,
): Backup | Condition {
  const own = backups.filter(({ status }) => status?.clusterId === clusterId(cluster));
  if (at) {
    const asOf = at === latest ? Infinity : Date.parse(at);
    // The backup before a restore holds the very state that somebody wants to be rid of.
    const isInTime = (one: Backup) => (at === latest ? one.spec.reason !== "restore" : takenAt(one) <= asOf);
    const found = lastVolumeBackup(own.filter((one) => isInTime(one) && !isUndone(cluster, takenAt(one), asOf)));
    return found ?? stalled("NoBackup", `no Backup ${at === latest ? "" : `from before ${at} `}holds all its volumes`);
  }
  const backup = own.find(({ metadata }) => metadata.name === name);
  if (!backup?.status?.volumes || isDeleting(backup)) return stalled("NoBackup", `${name} holds no volumes`);
  if (awaitsVolumes(backup)) return expecting("BackingUp", `waiting for ${name} to have its volumes`);
  const problem = volumeProblem(backup);
  return problem ? stalled("BadBackup", `${name}: ${problem}`) : backup;
}

/** The Backup whose volumes have been read through for the pending restore, if they have. */
export function plannedVolumes(cluster: Cluster): string | undefined {
  const [pending, plan] = [pendingRestore(cluster), cluster.status?.volumeRestore?.plan];
  return pending?.volumes && plan?.id === pending.id && plan.asked === (pending.at ?? pending.backup)
    ? plan.backup
    : undefined;
}

/** What the pending restore has of its living volumes: nothing if it leaves them alone, their Backup, or its wait. */
export function volumesToTakeBack(cluster: Cluster, provider: Provider | undefined): string | Condition | undefined {
  if (!pendingRestore(cluster)?.volumes || !provider?.spec.storage) return undefined;
  return plannedVolumes(cluster) ?? preparing(cluster, "reading its volumes' backups through", volumesDeadlineMs);
}

/** The archiver's report on a restore's living volumes or, while it has nothing to report, what it is doing. */
export function preparing(cluster: Cluster, doing: string, progressDeadlineMs?: number): Condition {
  const report = cluster.status?.preparingVolumes;
  if (report?.observedGeneration === cluster.metadata.generation) return relayed(currentCondition(cluster, report));
  return { ...waiting("Restoring", `the archiver is ${doing}`), advice: "Check that it runs", progressDeadlineMs };
}

/** Living volumes are to go back, and have not been fenced yet. No API server may read the restored etcd before that. */
export function awaitsFencing({ status }: Cluster): boolean {
  return status?.restore?.volumes !== undefined && status.volumeRestore?.fenced !== status.restore.id;
}

/** A restore has begun, and it is not yet known that every volume which it needs is there. */
export function awaitsRestoredVolumes({ status }: Cluster): boolean {
  return status?.restore?.begunAt !== undefined && status.volumeRestore?.finished !== status.restore.id;
}

/** The ID of the backend that holds its volumes, if another answers in its place and it has not been given up. */
export function replacedBackend(storage: StorageTenant | undefined): string | undefined {
  return storage && hasReason(currentCondition(storage), "WrongBackend") ? pinnedBackend(storage) : undefined;
}

/** The ID of a backend that has been given up, until it is known that every volume which it had is on the new one. */
export function backendToRecover({ status }: Cluster, storage: StorageTenant | undefined): string | undefined {
  const lost = storage?.metadata.annotations?.[lostBackendAnnotation];
  return lost === status?.volumeRestore?.recovered ? undefined : lost;
}

/** Some of its volumes are on their way back from the store, so a backup would miss them. */
export function areVolumesAway(cluster: Cluster, storage: StorageTenant | undefined): boolean {
  const { restore, volumeRestore } = cluster.status ?? {};
  const isGoingBack = restore?.volumes !== undefined && awaitsRestoredVolumes(cluster);
  return Boolean(volumeRestore?.returning || isGoingBack || backendToRecover(cluster, storage));
}

/** What of its volumes' way back keeps a Cluster from being Ready. One whose API sleeps gets them when it wakes. */
export function volumesBlocker(
  cluster: Cluster,
  backups: Backup[],
  storage: StorageTenant | undefined,
): Condition | undefined {
  const { restoringVolumes, volumeRestore: { returning } = {} } = cluster.status ?? {};
  const isUnsure = awaitsRestoredVolumes(cluster) || backendToRecover(cluster, storage);
  const mayLack = isUnsure && backups.some(({ status }) => status?.volumes?.saved);
  if ((!mayLack && !returning) || cluster.status?.hosted?.asleep) return undefined;
  if (restoringVolumes) return relayed(currentCondition(cluster, restoringVolumes));
  if (returning) return expecting("Restoring", `bringing ${counted(returning, "volume")} back from the store`);
  return { ...waiting("Restoring", "waiting for the archiver to look for lost volumes"), advice: "Check that it runs" };
}
