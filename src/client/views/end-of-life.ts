import type { Cluster } from "../../api/cluster.js";
import { endsOfLife, minorName } from "../../api/versions.js";
import { parseDuration } from "../../time.js";
import { typedName } from "../session.js";

/** Long enough to plan an upgrade. */
const noticeMs = parseDuration("60d");

const runningMinor = ({ spec, status }: Cluster): string => minorName(status?.version ?? spec.version);

/** The last day on which its oldest machine's version gets fixes, if anybody has said. */
export function endOfLife(cluster: Cluster): string | undefined {
  return cluster.status?.endOfLife ?? endsOfLife[runningMinor(cluster)];
}

export function isPast(day: string | undefined, now: number): boolean {
  return day !== undefined && now >= Date.parse(day) + parseDuration("1d");
}

export function* endOfLifeNotices(cluster: Cluster, now: number): Iterable<[label: string, text: string]> {
  const day = endOfLife(cluster);
  if (!day || !isPast(day, now + noticeMs)) return;
  const minor = runningMinor(cluster);
  const fact = isPast(day, now)
    ? `Kubernetes ${minor} is past its end of life, and has had no security fixes since ${day}`
    : `Kubernetes ${minor} gets no security fixes after ${day}`;
  const isLeaving = minorName(cluster.spec.version) !== minor;
  yield ["End of life", isLeaving ? fact : `${fact}. Run: sendan upgrade ${typedName(cluster)} --to VERSION`];
}
