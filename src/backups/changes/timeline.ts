// Which times the files in a store can reach, and by what way. It reads only their names.
import { groupBy } from "../../group-by.js";
import { type ArchivedFile, fileName, parseRun, type Span } from "./files.js";

/** A snapshot that a restore can start from: the archiver's own, or a Backup's. */
export interface Base extends Span {
  snapshot?: string;
  /** Set with `snapshot`. */
  run?: string;
  backup?: string;
  /** Whether the segments of this run can be replayed on it. */
  leadsInto(run: string): boolean;
}

export interface Point {
  at: number;
  base: Base;
  /** In order, and all of one run. The last may go on past `at`. */
  segments: ArchivedFile[];
}

export interface Interval {
  since: number;
  until: number;
}

export function ownBases(files: ArchivedFile[]): Base[] {
  return files
    .filter(({ kind }) => kind === "snapshot")
    .map((file) => ({ ...file, snapshot: fileName(file), leadsInto: (run) => run === file.run }));
}

/** A run that began later may be of an etcd that has gone back since, and has given the same revisions to other writes. */
export function backupBase(
  backup: string,
  time: Interval,
  position?: { etcdId: string; from: number; to: number },
): Base {
  const leadsInto = (run: string): boolean => {
    const { etcdId, startedAt } = parseRun(run);
    return etcdId === position?.etcdId && startedAt <= time.until;
  };
  return { backup, ...time, from: position?.from ?? 0, to: position?.to ?? 0, leadsInto };
}

/** The segments of each run, by their last revisions. Those of two archivers may overlap. */
function segmentsByRun(files: ArchivedFile[]): Map<string, ArchivedFile[]> {
  const segments = files.filter(({ kind }) => kind === "segment").sort((a, b) => a.to - b.to || a.until - b.until);
  return groupBy(segments, ({ run }) => run);
}

/** The segments that follow on from a revision with none missing between them, until `isEnough`. */
function chain(ordered: ArchivedFile[], after: number, isEnough?: (last: ArchivedFile) => boolean): ArchivedFile[] {
  const links: ArchivedFile[] = [];
  let revision = after;
  for (const segment of ordered) {
    if (segment.to < revision || segment.from > revision) continue;
    links.push(segment);
    revision = segment.to;
    if (isEnough?.(segment)) break;
  }
  return links;
}

/** The segments that hold every change after one revision and up to another, or nothing if some are missing. */
export function segmentsBetween(
  files: ArchivedFile[],
  { run, after, through }: { run: string; after: number; through: number },
): ArchivedFile[] | undefined {
  const links = chain(segmentsByRun(files).get(run) ?? [], after, ({ to }) => to >= through);
  return (links.at(-1)?.to ?? after) >= through ? links : undefined;
}

/**
 * How far a snapshot gets in each run. Its exact revision is not known, but replaying a change that it has already does
 * no harm, provided that the replay goes on to the last revision that it may have.
 */
function pointsFrom(base: Base, runs: Map<string, ArchivedFile[]>, target: number): Point[] {
  return [...runs].flatMap(([run, ordered]) => {
    if (!base.leadsInto(run)) return [];
    const begun = ordered.filter(({ since }) => since <= target);
    const segments = chain(begun, base.from, ({ to, until }) => to >= base.to && until >= target);
    const last = segments.at(-1);
    if (!last || last.to < base.to) return [];
    return { at: Math.max(Math.min(last.until, target), base.since), base, segments };
  });
}

/** The latest point that is not after the target. Of several ways to it, the one from the newest snapshot is taken. */
export function nearestPoint(bases: Base[], files: ArchivedFile[], target: number): Point | undefined {
  const runs = segmentsByRun(files);
  const usable = bases.filter(({ until }) => until <= target);
  const points = usable.flatMap((base) => [...pointsFrom(base, runs, target), { at: base.since, base, segments: [] }]);
  // A Backup's times are in whole seconds, so only revisions tell it from another point of the same second.
  const [best] = points.sort((a, b) => b.at - a.at || b.base.until - a.base.until || b.base.from - a.base.from);
  const { run, to = 0 } = best?.segments.at(-1) ?? best?.base ?? {};
  if (!best || !run) return best;
  const ahead = usable.filter((base) => best.at <= base.until && base.leadsInto(run) && base.from > to);
  const [newest] = ahead.sort((a, b) => b.from - a.from);
  return newest ? { at: best.at, base: newest, segments: [] } : best;
}

/** Whether the archiver's own files lead up to this revision of a run, so that the segments after it will be of use. */
export function reaches(files: ArchivedFile[], run: string, revision: number): boolean {
  const ordered = segmentsByRun(files).get(run) ?? [];
  return ownBases(files).some(
    (base) => base.leadsInto(run) && (chain(ordered, base.from).at(-1)?.to ?? base.from) >= revision,
  );
}

/** The times that can be reached, oldest first. A hole of at most `grainMs` is no gap. A Backup alone does not count. */
export function reachableTimes(bases: Base[], files: ArchivedFile[], grainMs: number): Interval[] {
  const runs = segmentsByRun(files);
  const pieces = bases.flatMap((base) => {
    const segments = pointsFrom(base, runs, Infinity).flatMap((point) => point.segments);
    const later = segments.filter(({ until }) => until >= base.until);
    const spans = later.map(({ since, until }) => ({ since: Math.max(since, base.until), until }));
    return merged(base.snapshot ? [{ since: base.until, until: base.until }, ...spans] : spans, grainMs);
  });
  return merged(pieces, grainMs);
}

function merged(pieces: Interval[], grainMs: number): Interval[] {
  const intervals: Interval[] = [];
  for (const { since, until } of pieces.toSorted((a, b) => a.since - b.since)) {
    const last = intervals.at(-1);
    if (last && since - last.until <= grainMs) last.until = Math.max(last.until, until);
    else intervals.push({ since, until });
  }
  return intervals;
}

/**
 * The files that no time from `since` on needs, oldest first. A run keeps all from its newest sound snapshot that is
 * that old, since two archivers' runs can cover the same times. One that ended before then goes whole.
 */
export function outdated(files: ArchivedFile[], sound: ArchivedFile[], since: number, present: string): ArchivedFile[] {
  const byTime = (a: Span, b: Span): number => a.until - b.until;
  const snapshots = sound.filter(({ kind, until }) => kind === "snapshot" && until <= since).sort(byTime);
  const old = [...groupBy(files, ({ run }) => run)].flatMap(([run, own]) => {
    if (run !== present && own.every(({ until }) => until < since)) return own;
    const first = snapshots.findLast((snapshot) => snapshot.run === run);
    return first ? own.filter(({ until, to }) => until < first.since && to <= first.from) : [];
  });
  return old.sort(byTime);
}
