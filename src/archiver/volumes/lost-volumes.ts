// Which claims have lost their volumes, and which backup of each is the best to bring back.
import { volumeHandle } from "../../agents/csi/controller/decide.js";
import { annotations, type Claim, type PersistentVolume } from "../../agents/csi/driver.js";
import type { Backup } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import type { VolumeBackup, VolumeTags } from "../../backups/volumes/repository.js";
import { awaitsRestoredVolumes, isUndone } from "../../domain/volume-backups.js";
import { isDeleting, namespacedName, refOf } from "../../kube/objects/objects.js";

/** A claim, and the ID of the volume that it was bound to. */
export interface Binding {
  claim: Claim;
  id: string;
  /** It is missing once the CSI driver has found the volume gone. */
  volume?: PersistentVolume;
}

/** A claim whose volume the backend does not have, with the backups of that, best first. */
export interface Loss extends Binding {
  sources: VolumeBackup[];
}

export const claimName = ({ claim }: Binding): string => namespacedName(claim.metadata);

export function bindings({ claims, volumes }: { claims: Claim[]; volumes: PersistentVolume[] }): Binding[] {
  const byClaim = new Map(volumes.map((volume) => [volume.spec?.claimRef?.uid, volume]));
  return claims.flatMap((claim) => {
    const { metadata, spec, status } = claim;
    const named = byClaim.get(metadata.uid);
    const volume = named?.metadata.name === spec?.volumeName ? named : undefined;
    // Anyone can write the annotation, but only Kubernetes says that a claim has had a volume.
    const hadOne = status?.phase === "Lost" || status?.phase === "Bound";
    const id = volume ? volumeHandle(volume) : hadOne && metadata.annotations?.[annotations.lostVolume];
    return id && !isDeleting(claim) ? { claim, id, volume } : [];
  });
}

/** Data goes back only to the namespace that it came from, unless a PersistentVolume, which no owner writes, says so. */
export function mayHave({ claim, id, volume }: Binding, stored: VolumeTags): boolean {
  return stored.volume === id && (volume !== undefined || isFrom(claim.metadata.namespace, stored));
}

export function isFrom(namespace: string | undefined, { claim }: VolumeTags): boolean {
  return claim !== undefined && refOf(claim).namespace === namespace;
}

/**
 * A volume's backups, best first. In a restore that a person asked for, that is the one of its Backup, then the newest from
 * before its time, and last the oldest from after. Otherwise it is the newest. Those that a restore had undone come last.
 */
export function bestFirst<T extends VolumeTags>(stored: T[], cluster: Cluster, backups: Backup[]): T[] {
  const { restore } = cluster.status ?? {};
  const asked = awaitsRestoredVolumes(cluster) && !restore?.cause ? restore : undefined;
  const name = asked?.volumes ?? (asked?.at ? undefined : asked?.backup);
  const source = backups.find(({ metadata }) => metadata.name === name)?.status;
  const goal = source?.volumes?.takenAt ?? source?.takenAt ?? asked?.at;
  const asOf = goal ? Date.parse(goal) : Infinity;
  const time = ({ takenAt }: T): number => Date.parse(takenAt);
  const isTooLate = (one: T): boolean => time(one) > asOf || isUndone(cluster, time(one), asOf);
  const rank = (one: T): number => (one.backup === source?.key ? 0 : isTooLate(one) ? 2 : 1);
  return stored.toSorted((a, b) => rank(a) - rank(b) || (time(b) - time(a)) * (rank(a) === 2 ? -1 : 1));
}
