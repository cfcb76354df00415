import type { Cluster } from "../../api/cluster.js";
import { newestRestorePoint } from "../../domain/restores.js";
import { timestamp } from "../../kube/objects/objects.js";
import { formatDuration } from "../../time.js";
import { counted, shortList } from "../../words.js";

const causes = { "etcd-lost": ", since its etcd's disks were lost", undeleted: ", when it was undeleted" };

/** To the second. The start of a span is rounded up, so that the time that is shown can be reached. */
const shown = (time: string, round = Math.floor): string => timestamp(round(Date.parse(time) / 1000) * 1000);

/** Which times it can be restored to, and where its last restore to a time led. */
export function* restoreNotices(cluster: Cluster, now: number): Iterable<[label: string, text: string]> {
  const { archive = {}, restore } = cluster.status ?? {};
  const { oldest, gaps = [], problem, damaged } = archive;
  const newest = newestRestorePoint(cluster, now);
  if (oldest) {
    const holes = gaps.map(({ after, before }) => `${shown(after)} and ${shown(before, Math.ceil)}`).reverse();
    const end = problem && newest ? timestamp(newest) : "under a minute ago";
    const except = holes.length > 0 ? `, but not between ${shortList(holes, 3)}` : "";
    yield ["Restorable", `to any minute from ${shown(oldest, Math.ceil)} to ${end}${except}`];
  }
  if (problem) {
    const reach = newest
      ? `its newest restorable point is ${formatDuration(now - newest)} old`
      : "it has no restorable point";
    yield ["Warning", `${reach}: ${problem}`];
  }
  if (damaged)
    yield ["Warning", `${counted(damaged.length, "file")} of its saved changes found damaged, and passed over`];
  if (restore?.at && restore.begunAt) {
    const cause = restore.cause ? causes[restore.cause] : "";
    const warning = restore.warning ? `. ${restore.warning}` : "";
    yield ["Restored", `at ${shown(restore.begunAt)} to ${shown(restore.at)}${cause}${warning}`];
  }
}
