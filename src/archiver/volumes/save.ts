// One attempt to get a Backup's volumes into the store. A later one goes on with what this one has left.
import pLimit from "p-limit";
import type { Backup } from "../../api/backup.js";
import { type Cluster, clusterId } from "../../api/cluster.js";
import type { BackupStoreSettings } from "../../api/provider.js";
import type { SavedVolumes } from "../../api/volume-backups.js";
import { Damaged } from "../../backups/index.js";
import { Repository } from "../../backups/volumes/repository.js";
import { KeyedMutex } from "../../concurrency.js";
import type { Transfer } from "../../controllers/snapshots.js";
import { isHostedEtcds } from "../../domain/volume-backups.js";
import { Failure, messageOf } from "../../errors.js";
import { CloudError } from "../../providers/drivers.js";
import { type Snapshot, usedBytes, type Volume } from "../../providers/storage.js";
import { pause } from "../../time.js";
import { shortList } from "../../words.js";
import { type Account, derivedId, listHeldBy, orDamage, repositoryAccess } from "./access.js";

/** By cluster ID. Whatever writes to a cluster's repositories, or removes one, runs in here. */
export const writing = new KeyedMutex();

/** In the whole fleet, since each keeps a core busy. */
const uploads = pLimit(2);
const snapshotsAtOnce = 8;

export interface Attempt {
  cluster: Cluster;
  backup: Backup;
  account: Account;
  /** Its snapshots are not kept for another attempt. */
  isLast(): boolean;
  record(progress: SavedVolumes): Promise<unknown>;
}

type Taken = { volume: Volume; snapshot: Snapshot };

/**
 * Takes every snapshot first, so that they show nearly the moment of etcd's, however long the uploads wait. Those for
 * which the backend has no room are taken once others have made way. Rejects if any volume is left out.
 */
export async function saveVolumes(context: Transfer, attempt: Attempt): Promise<void> {
  const { cluster, backup, account, record } = attempt;
  const { store, volumes: before = {} } = backup.status ?? {};
  const stored = before.total === undefined ? [] : await listHeldBy(context, cluster, backup);
  const isStored = new Set(stored.map(({ volume }) => volume));
  let waiting = account.volumes.filter(
    ({ id, claim, keptUntil }) => !keptUntil && !isHostedEtcds(claim) && !isStored.has(id),
  );
  const total = stored.length + waiting.length;
  const progress = { total, saved: stored.length, bytes: usedBytes(stored), addedBytes: before.addedBytes ?? 0 };
  await record({ ...progress, ...(total > 0 && store?.directory && { inDirectory: true }) });

  const failures = new Map<Volume, unknown>();
  const held = new Set<Taken>();
  const drop = async (taken: Taken): Promise<void> => {
    held.delete(taken);
    // The backend destroys it after a day in any case.
    await account.service.deleteSnapshot(account.id, taken.snapshot.id).catch(() => {});
  };
  try {
    while (waiting.length > 0) {
      const round: Taken[] = [];
      await pLimit(snapshotsAtOnce).map(waiting, async (volume) => {
        failures.delete(volume);
        try {
          round.push({ volume, snapshot: await takeSnapshot(context, attempt, volume) });
        } catch (error) {
          // A pod's scratch volume may be gone by now.
          if (isRefusal(error, "not-found")) progress.total--;
          else failures.set(volume, error);
        }
      });
      for (const taken of round) held.add(taken);
      const instants = round.map(({ snapshot }) => String(snapshot.takenAt)).sort();
      const hasAll = [...failures.values()].every((error) => isRefusal(error, "quota"));
      await record({ ...progress, ...(hasAll && round.length > 0 && { takenAt: instants.at(-1) }) });
      const savedBefore = progress.saved;
      for (const taken of round) {
        context.signal.throwIfAborted();
        const added = await upload(context, attempt, taken).catch((error) => void failures.set(taken.volume, error));
        if (added === undefined) continue;
        await drop(taken);
        progress.saved++;
        progress.bytes += taken.snapshot.bytes;
        progress.addedBytes += added;
        await record(progress);
      }
      waiting =
        progress.saved > savedBefore ? waiting.filter((volume) => isRefusal(failures.get(volume), "quota")) : [];
    }
  } finally {
    if (attempt.isLast()) for (const taken of held) await drop(taken);
  }
  const names = [...failures.keys()].map(({ claim, name }) => claim ?? name);
  if (names.length > 0) throw new Failure(`${shortList(names)}: ${messageOf([...failures.values()][0])}`);
}

const isRefusal = (error: unknown, kind: CloudError["kind"]): boolean =>
  error instanceof CloudError && error.kind === kind;

async function takeSnapshot({ signal }: Transfer, { account, backup }: Attempt, volume: Volume): Promise<Snapshot> {
  const request = { name: derivedId(backup.status?.key, volume.id), volume: volume.id };
  for (; ; await pause(250, signal)) {
    signal.throwIfAborted();
    const snapshot = await account.service.createSnapshot(account.id, request);
    if (snapshot.takenAt) return snapshot;
  }
}

/** Resolves to how much the store grew. */
function upload(
  context: Transfer,
  { cluster, backup, account }: Attempt,
  { volume, snapshot }: Taken,
): Promise<number> {
  const { key, store } = backup.status as { key: string; store: BackupStoreSettings };
  const { id, name, claim, reclaimPolicy } = volume;
  const { bytes, takenAt = "" } = snapshot;
  const tags = { backup: key, volume: id, name, claim, reclaimPolicy, bytes, takenAt };
  const open = () => account.service.readSnapshot(account.id, snapshot.id);
  const save = async (): Promise<number> => {
    const access = repositoryAccess(context, cluster, store);
    const repository = await Repository.forWriting(access, clusterId(cluster), context.now());
    const added = await orDamage(repository, repository.save(tags, open));
    if (added instanceof Damaged) throw added;
    return added;
  };
  return writing.run(clusterId(cluster), () => uploads(save));
}
