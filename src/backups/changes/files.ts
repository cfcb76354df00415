// The archiver's files of one cluster. Their names say what they hold, so a listing is enough to plan a restore.
import { changesPrefix, keyTime, timeInKey } from "../layout.js";

/**
 * A segment has the changes after the revision `from` up to `to`, and tells etcd's state at any time from `since` to
 * `until`. A snapshot has the state at one revision and one time between those bounds.
 */
export interface Span {
  from: number;
  to: number;
  since: number;
  until: number;
}

export interface ArchivedFile extends Span {
  kind: "snapshot" | "segment";
  /** One unbroken stretch of following one etcd. Revisions of different runs are never mixed. */
  run: string;
}

export function runName(startedAt: number, etcdId: string): string {
  return `${keyTime(startedAt)}-${etcdId}`;
}

export function parseRun(run: string): { startedAt: number; etcdId: string } {
  return { startedAt: timeInKey(run), etcdId: run.slice(run.indexOf("-") + 1) };
}

/** Its name below the cluster's folder of changes. */
export function fileName({ run, since, until, from, to, kind }: ArchivedFile): string {
  return `${run}/${keyTime(since)}-${keyTime(until)}-${from}-${to}.${kind}`;
}

export function fileKey(clusterId: string, name: string): string {
  return changesPrefix(clusterId) + name;
}

/** Nothing for a file that is not the archiver's. */
export function parseFileName(name: string): ArchivedFile | undefined {
  const [, run, since = "", until = "", from, to, kind] =
    /^([^/]+)\/([^/-]+)-([^/-]+)-(\d+)-(\d+)\.(snapshot|segment)$/.exec(name) ?? [];
  const span = { from: Number(from), to: Number(to), since: timeInKey(since), until: timeInKey(until) };
  return run && !Number.isNaN(span.since + span.until)
    ? { ...span, run, kind: kind as ArchivedFile["kind"] }
    : undefined;
}
