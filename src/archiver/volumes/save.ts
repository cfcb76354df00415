// One attempt to get a Backup's volumes into the store. A later one goes on with what this one has left.
import pLimit from "p-limit";
import type { SavedVolumes } from "../../api/volume-backups.js";
import { Damaged } from "../../backups/index.js";
import { Repository, type VolumeBackup, type VolumeTags } from "../../backups/volumes/repository.js";
import type { ResticAccess } from "../../backups/volumes/restic.js";
import { KeyedMutex } from "../../concurrency.js";
import { isHostedEtcds } from "../../domain/volume-backups.js";
import { Failure, messageOf } from "../../errors.js";
import { CloudError } from "../../providers/drivers.js";
import { type Snapshot, usedBytes, type Volume } from "../../providers/storage.js";
import { pause } from "../../time.js";
import { shortList } from "../../words.js";
import { type Account, derivedId, orDamage } from "./access.js";

/** By cluster ID. Whatever writes to a cluster's repositories, or removes one, runs in here. */
export const writing = new KeyedMutex();

/** In the whole fleet, since each keeps a core busy. */
const uploads = pLimit(2);
const snapshotsAtOnce = 8;

/** How long a volume's snapshot may wait for word of whether the store has its data already. */
const listingPatienceMs = 20_000;

export interface Attempt {
  /** That of the Backup's snapshot of etcd. */
  key: string;
  account: Account;
  access: ResticAccess;
  /** What earlier attempts have stored, and their last report. */
  stored: VolumeTags[];
  before: SavedVolumes;
  /** Its snapshots are not kept for another attempt. */
  isLast(): boolean;
  record(progress: SavedVolumes): Promise<unknown>;
}

/** A volume at one instant. Its data is in a snapshot on the backend, or in an earlier backup. */
type Capture = { volume: Volume; tags: VolumeTags } & ({ snapshot: Snapshot } | { earlier: VolumeBackup });

/**
 * Captures every volume first, so that they show nearly the moment of etcd's snapshot, however long the uploads wait.
 * Those for which the backend has no room are captured once others have made way. Rejects if any volume is left out.
 */
export async function saveVolumes(attempt: Attempt): Promise<void> {
  const { account, access, stored, before, record } = attempt;
  const isStored = new Set(stored.map(({ volume }) => volume));
  let waiting = account.volumes.filter(
    ({ id, claim, keptUntil }) => !keptUntil && !isHostedEtcds(claim) && !isStored.has(id),
  );
  const { addedBytes = 0, unchanged = 0 } = before;
  const [total, saved] = [stored.length + waiting.length, stored.length];
  const progress = { total, saved, unchanged, bytes: usedBytes(stored), addedBytes };
  await record(progress);

  const capture = capturer(attempt);
  const failures = new Map<Volume, unknown>();
  const held = new Set<Capture>();
  const drop = async (one: Capture): Promise<void> => {
    held.delete(one);
    // The backend destroys it after a day in any case.
    if ("snapshot" in one) await account.service.deleteSnapshot(account.id, one.snapshot.id).catch(() => {});
  };
  const send = async (one: Capture): Promise<void> => {
    access.signal.throwIfAborted();
    const added = await store(attempt, one).catch((error) => void failures.set(one.volume, error));
    if (added === undefined) return;
    await drop(one);
    progress.saved++;
    if ("earlier" in one) progress.unchanged++;
    progress.bytes += one.tags.bytes;
    progress.addedBytes += added;
    await record(progress);
  };
  try {
    while (waiting.length > 0) {
      const [round, savedBefore]: [Capture[], number] = [[], progress.saved];
      await pLimit(snapshotsAtOnce).map(waiting, async (volume) => {
        failures.delete(volume);
        try {
          round.push(await capture(volume));
        } catch (error) {
          // A pod's scratch volume may be gone by now.
          if (isRefusal(error, "not-found")) progress.total--;
          else failures.set(volume, error);
        }
      });
      for (const one of round) held.add(one);
      // No snapshot keeps their instant for another attempt, so `takenAt` is not recorded before they are stored.
      for (const one of round) if ("earlier" in one) await send(one);
      const instants = round.map(({ tags }) => tags.takenAt).sort();
      const hasAll = [...failures.values()].every((error) => isRefusal(error, "quota"));
      await record({ ...progress, ...(hasAll && round.length > 0 && { takenAt: instants.at(-1) }) });
      for (const one of round) if ("snapshot" in one) await send(one);
      waiting =
        progress.saved > savedBefore ? waiting.filter((volume) => isRefusal(failures.get(volume), "quota")) : [];
    }
  } finally {
    if (attempt.isLast()) for (const one of held) await drop(one);
  }
  const names = [...failures.keys()].map(({ claim, name }) => claim ?? name);
  if (names.length > 0) throw new Failure(`${shortList(names)}: ${messageOf([...failures.values()][0])}`);
}

const isRefusal = (error: unknown, kind: CloudError["kind"]): boolean =>
  error instanceof CloudError && error.kind === kind;

/** A volume that has not been written to since an earlier backup needs no snapshot, and is not read. */
function capturer(attempt: Attempt): (volume: Volume) => Promise<Capture> {
  const { key, account, before } = attempt;
  let listing: Promise<VolumeBackup[]> | undefined;
  const findSame = async ({ id }: Volume): Promise<VolumeBackup | undefined> => {
    const fingerprint = await account.service.fingerprint(account.id, id);
    if (!fingerprint) return undefined;
    listing ??= listSound(attempt).catch(() => []);
    return (await listing).findLast((one) => one.volume === id && one.fingerprint === fingerprint);
  };
  return async (volume) => {
    const { id, name, claim, reclaimPolicy } = volume;
    const tags = { backup: key, volume: id, name, claim, reclaimPolicy };
    const now = new Date().toISOString();
    // An earlier attempt has left a snapshot, which shows the right instant.
    const earlier = before.takenAt ? undefined : await findSame(volume);
    if (earlier)
      return {
        volume,
        earlier,
        tags: { ...tags, bytes: earlier.bytes, fingerprint: earlier.fingerprint, takenAt: now },
      };
    const snapshot = await takeSnapshot(attempt, volume);
    const { bytes, fingerprint, takenAt = now } = snapshot;
    return { volume, snapshot, tags: { ...tags, bytes, fingerprint, takenAt } };
  };
}

async function listSound({ account, access }: Attempt): Promise<VolumeBackup[]> {
  const signal = AbortSignal.any([access.signal, AbortSignal.timeout(listingPatienceMs)]);
  return (await Repository.sound({ ...access, signal }, account.id))?.list() ?? [];
}

async function takeSnapshot({ key, account, access: { signal } }: Attempt, volume: Volume): Promise<Snapshot> {
  const request = { name: derivedId(key, volume.id), volume: volume.id };
  for (; ; await pause(250, signal)) {
    signal.throwIfAborted();
    const snapshot = await account.service.createSnapshot(account.id, request);
    if (snapshot.takenAt) return snapshot;
  }
}

/** Resolves to how much the store grew. */
function store({ account, access }: Attempt, capture: Capture): Promise<number> {
  return writing.run(account.id, async () => {
    const repository = await Repository.forWriting(access, account.id, Date.now());
    if ("earlier" in capture) return repository.saveAgain(capture.earlier, capture.tags);
    const open = () => account.service.readSnapshot(account.id, capture.snapshot.id);
    const added = await uploads(() => orDamage(repository, repository.save(capture.tags, open)));
    if (added instanceof Damaged) throw added;
    return added;
  });
}
