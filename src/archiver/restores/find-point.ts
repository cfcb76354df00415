// Finds the way to a time, and reads every file on it, so that no restore begins that cannot end.
import pLimit from "p-limit";
import { Backups } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import { latest, type RestorePlan, restoreGrainMs } from "../../api/restore.js";
import { type Archive, isLost } from "../../backups/changes/archive.js";
import { type ArchivedFile, fileName } from "../../backups/changes/files.js";
import { type Base, nearestPoint, ownBases, type Point, reachableTimes } from "../../backups/changes/timeline.js";
import { openArchive, type Transfer, verifySnapshot } from "../../controllers/snapshots.js";
import { Failure, messageOf } from "../../errors.js";
import { formatDuration } from "../../time.js";
import { shortList } from "../../words.js";
import { backupBases, exactTime } from "../changes/context.js";

export type Way = Omit<RestorePlan, "id" | "asked">;

/** No way leads there. It is not the store's doing, so trying again soon is of no use. */
export class OutOfReach extends Failure {}

interface Search {
  context: Transfer;
  cluster: Cluster;
  archive: Archive;
  files: ArchivedFile[];
  /** By the name of a file or a Backup: why it cannot be used. */
  lost: Map<string, string>;
  /** By the same names: those that are sound, each with the last revision that was heard of by the target time. */
  read: Map<string, number>;
}

/** `savedUntil` is how far the changes are known to have been saved, which the store may no longer show. */
export async function findWay(context: Transfer, cluster: Cluster, asked: string, savedUntil = 0): Promise<Way> {
  const archive = openArchive(context, cluster);
  const files = await archive.list();
  const search: Search = { context, cluster, archive, files, lost: new Map(), read: new Map() };
  const point = asked === latest ? await newestPoint(search) : await pointAt(search, Date.parse(asked));
  const { base, segments, at } = point;
  const [last, previous] = [segments.at(-1), segments.at(-2)];
  const heard = last && (last.until <= at ? last.to : search.read.get(fileName(last)));
  const through = Math.max(base.to, previous?.to ?? 0, heard ?? 0);
  const without = [...search.lost.keys()].filter((name) => name.endsWith(".segment"));
  const hoped = asked === latest ? lastSaved(search, savedUntil) : 0;
  const backup = base.backup && context.store.get(Backups, { ...cluster.metadata, name: base.backup });
  return {
    backup: base.backup,
    snapshot: base.snapshot,
    revision: backup && !backup.status?.position ? (backup.status?.baseRevision ?? 0) : base.from,
    changes: last && through > base.from ? { run: last.run, after: base.from, through, without } : undefined,
    at: exactTime(at),
    warning: [...damage(search), ...shortfall(hoped - at)].join(". ") || undefined,
  };
}

/** The end of the present history's last segment, or nothing if it has none. */
function lastSaved({ cluster, files }: Search, savedUntil: number): number {
  const ends = files.flatMap(({ kind, until }) => (kind === "segment" ? until : []));
  const end = ends.reduce((a, b) => Math.max(a, b), savedUntil);
  // The etcd that a restore replaces is heard for a moment longer.
  return end > Date.parse(cluster.status?.restore?.begunAt ?? "1970") + restoreGrainMs ? end : 0;
}

function shortfall(milliseconds: number): string[] {
  return milliseconds >= 1000
    ? [`It ends ${formatDuration(milliseconds)} before the last changes that were saved`]
    : [];
}

function damage({ lost }: Search): string[] {
  const causes = [...lost].map(([name, cause]) => `${name} (${cause})`);
  return causes.length > 0 ? [`Passed over: ${shortList(causes, 3)}`] : [];
}

/**
 * The newest point of the cluster's present history. If nothing has been saved since its last restore, that is where the
 * restore led, and not the end of the history that was given up for it.
 */
async function newestPoint(search: Search): Promise<Point> {
  const { begunAt, at, backup } = search.cluster.status?.restore ?? {};
  const since = begunAt ? Date.parse(begunAt) : -Infinity;
  const restoredTo = at ? Date.parse(at) : bases(search).find((base) => backup && base.backup === backup)?.until;
  const point =
    (await soundPoint(search, Infinity, (base) => base.since >= since)) ??
    (await soundPoint(search, restoredTo ?? Infinity));
  if (point) return point;
  throw new OutOfReach(["the store has no sound snapshot of it", ...damage(search)].join(". "));
}

async function pointAt(search: Search, target: number): Promise<Point> {
  if (Number.isNaN(target)) throw new OutOfReach("there is no such time");
  const point = await soundPoint(search, target, () => true, target - restoreGrainMs);
  if (point) return point;
  const [all, files] = [bases(search), soundFiles(search)];
  const before = nearestPoint(all, files, target)?.at;
  const after = reachableTimes(all, files, restoreGrainMs).find(({ since }) => since > target)?.since;
  const near = [before, after].flatMap((time) => (time === undefined ? [] : exactTime(time)));
  const choices = near.length > 0 ? [`The nearest that can be reached: ${near.join(" and ")}`] : [];
  throw new OutOfReach(
    [`nothing that was saved leads to ${exactTime(target)}`, ...damage(search), ...choices].join(". "),
  );
}

/** Takes the best way, and the next best each time that a file on it proves to be lost. */
async function soundPoint(
  search: Search,
  target: number,
  isAllowed: (base: Base) => boolean = () => true,
  notBefore = -Infinity,
): Promise<Point | undefined> {
  search.read.clear();
  for (;;) {
    const point = nearestPoint(bases(search).filter(isAllowed), soundFiles(search), target);
    if (!point || point.at < notBefore) return undefined;
    if (await isSound(search, point, target)) return point;
  }
}

function soundFiles({ files, lost }: Search): ArchivedFile[] {
  return files.filter((file) => !lost.has(fileName(file)));
}

function bases(search: Search): Base[] {
  const backups = backupBases(search.context.store, search.cluster);
  return [...ownBases(soundFiles(search)), ...backups.filter(({ backup = "" }) => !search.lost.has(backup))];
}

async function isSound(search: Search, { base, segments }: Point, target: number): Promise<boolean> {
  const { context, archive, lost, read } = search;
  const lostBefore = lost.size;
  const check = async (name: string, work: () => Promise<number>): Promise<void> => {
    context.signal.throwIfAborted();
    try {
      if (!read.has(name)) read.set(name, await work());
    } catch (error) {
      if (!isLost(error)) throw error;
      lost.set(name, messageOf(error));
    }
  };
  const lastHeard = async (file: ArchivedFile): Promise<number> =>
    (await archive.readSegment(file)).findLast(({ at }) => at <= target)?.revision ?? file.from;
  await pLimit(4).map(segments, (file) => check(fileName(file), () => lastHeard(file)));
  if (lost.size === lostBefore) await check(base.backup ?? String(base.snapshot), () => readBase(search, base));
  return lost.size === lostBefore;
}

async function readBase({ context, cluster, archive, files }: Search, base: Base): Promise<number> {
  const file = files.find((one) => fileName(one) === base.snapshot);
  const backup = context.store.get(Backups, { ...cluster.metadata, name: String(base.backup) });
  if (file) await archive.verify(file);
  else if (backup) await verifySnapshot(context, cluster, backup);
  else throw new Failure(`the Backup ${base.backup} has just been deleted`);
  return base.to;
}
