import { type Backup, Backups } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import { Providers } from "../../api/provider.js";
import { Damaged, storePlace } from "../../backups/index.js";
import type { VolumeTags } from "../../backups/volumes/repository.js";
import type { Transfer } from "../../controllers/snapshots.js";
import { ignore } from "../../kube/client/transport.js";
import { shortList } from "../../words.js";
import { backupsWithVolumes, findRepositories, listReadable, orDamage } from "./access.js";

export async function checkVolumes(context: Transfer, cluster: Cluster): Promise<void> {
  for (const { backup, damage } of await readVolumes(context, cluster, backupsWithVolumes(context, cluster)))
    if (damage !== backup.status?.volumes?.damage) await recordDamage(context, backup, damage);
}

/** Each block is read once. Only in a repository that fails that is each volume read, to learn which are hit. */
export async function readVolumes(
  context: Transfer,
  cluster: Cluster,
  all: Backup[],
): Promise<{ backup: Backup; damage?: string }[]> {
  const { store } = context;
  const backups = all.filter(({ status }) => status?.volumes?.finishedAt);
  const [sound, broken]: [VolumeTags[], VolumeTags[]] = [[], []];
  const found = await findRepositories(context, cluster, backups);
  for (const { repository } of found.filter((one) => one.repository.has("config"))) {
    const isWhole = !((await orDamage(repository, repository.verifyAll())) instanceof Damaged);
    if (isWhole) await repository.markWhole();
    for (const one of await listReadable(repository)) {
      const damage = isWhole ? undefined : await orDamage(repository, repository.verify(one));
      (damage ? broken : sound).push(one);
    }
  }
  // An earlier store that shows nothing may only be away.
  const present = store.get(Providers, { name: cluster.spec.provider })?.spec.backups;
  const answered = new Set([present, ...found.map(({ settings }) => settings)].map(storePlace));
  return backups
    .filter(({ status }) => answered.has(storePlace(status?.store)))
    .map((backup) => ({ backup, damage: describeDamage(backup, sound, broken) }));
}

export async function recordDamage({ store }: Transfer, backup: Backup, damage: string | undefined): Promise<void> {
  const patch = { metadata: { uid: backup.metadata.uid }, status: { volumes: { damage: damage ?? null } } };
  await store.patch(Backups, backup.metadata, patch, "status").catch(ignore(404));
  if (damage) store.record(backup, { type: "Warning", reason: "VolumesDamaged", message: damage });
}

export function describeDamage({ status }: Backup, sound: VolumeTags[], broken: VolumeTags[]): string | undefined {
  const isOwn = ({ backup }: VolumeTags): boolean => backup === status?.key;
  const readable = new Set(sound.filter(isOwn).map(({ volume }) => volume));
  const unreadable = broken.filter((one) => isOwn(one) && !readable.has(one.volume));
  if (unreadable.length > 0) return `${shortList(unreadable.map(({ claim, name }) => claim ?? name))} cannot be read`;
  const { saved = 0 } = status?.volumes ?? {};
  return readable.size < saved ? `the store has only ${readable.size} of the ${saved}` : undefined;
}
