import { type Cluster, Clusters } from "../../api/cluster.js";
import type { BegunRestore } from "../../api/restore.js";
import { type Archive, isLost } from "../../backups/changes/archive.js";
import { type ArchivedFile, fileName } from "../../backups/changes/files.js";
import { segmentsBetween } from "../../backups/changes/timeline.js";
import { NoSuchFile } from "../../backups/index.js";
import { askEtcd, type Context, findControlPlane } from "../../controllers/context.js";
import { openArchive, type Transfer, transferDeadlineMs } from "../../controllers/snapshots.js";
import { watchControlPlane } from "../../controllers/watches.js";
import { healthyLeader } from "../../domain/quorum.js";
import { stalled } from "../../domain/reasons/index.js";
import { awaitsReplay } from "../../domain/restores.js";
import { messageOf } from "../../errors.js";
import { type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { type Condition, idle } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { Change } from "../../workload-cluster/changes.js";

interface SeenReplay {
  cluster: Cluster;
  /** The leader of the restored etcd, while that lacks its changes. */
  via?: string;
}

type ReplayStep = { do: "replay-changes"; via: string; say: string };
type Changes = NonNullable<BegunRestore["changes"]>;

/** How many segments are fetched at a time. */
const readAhead = 4;

/** Replays a restore's changes into its new etcd. The controllers let no API server in until etcd says that is done. */
export function replayer(context: Context): Reconciler<Cluster, SeenReplay, ReplayStep> {
  const isDue = (cluster: Cluster): boolean =>
    cluster.status?.restore?.changes !== undefined &&
    !isDeleting(cluster) &&
    awaitsReplay(cluster, findControlPlane(context.store, cluster));
  return {
    kind: Clusters,
    statusField: "replaying",
    deadlineMs: transferDeadlineMs,
    watches: [
      // An undeleted cluster begins its restore before it has addresses.
      watch(Clusters, { fields: ({ status }) => [status?.restore, status?.endpoints], wakes: (cluster) => cluster }),
      ...watchControlPlane(),
    ],
    settled: (cluster) => (isDue(cluster) ? undefined : idle),
    async observe(cluster) {
      const via = healthyLeader(await askEtcd(context, cluster))?.address;
      const { etcd } = await context.workloadClusters.of(cluster);
      return {
        cluster,
        via: via && !(await etcd.isReplayed(via, String(cluster.status?.restore?.id))) ? via : undefined,
      };
    },
    // It goes on looking, since a new etcd that fails is replaced by another. The Cluster's own report tells of the wait.
    decide: ({ cluster, via }) =>
      via
        ? take({ do: "replay-changes", via, say: `replayed its changes up to ${cluster.status?.restore?.at}` })
        : rest({ ...idle, againMs: 1000 }),
    act: ({ via }, { cluster }, signal) => replay({ ...context, signal }, cluster, via),
  };
}

async function replay(context: Transfer, cluster: Cluster, via: string): Promise<Condition | undefined> {
  const { restore } = cluster.status ?? {};
  if (!restore?.changes) return undefined;
  const { changes } = restore;
  const archive = openArchive(context, cluster);
  const { etcd } = await context.workloadClusters.of(cluster);
  try {
    const files = (await archive.list()).filter((file) => !changes.without?.includes(fileName(file)));
    const segments = segmentsBetween(files, changes);
    if (!segments) throw new NoSuchFile("a segment is missing");
    await etcd.replay(via, restore, () => newestFirst(archive, segments, changes, context.signal));
    return undefined;
  } catch (error) {
    if (!isLost(error)) throw error;
    const cause = `its changes can no longer be read, so nothing is served: ${messageOf(error)}`;
    return stalled("NoRestorePoint", `${cause}. Run: sendan restore ${cluster.metadata.name} --at latest`, 60_000);
  }
}

/** Each revision once, although the segments of two archivers may overlap. */
async function* newestFirst(
  archive: Archive,
  segments: ArchivedFile[],
  { after, through }: Changes,
  signal: AbortSignal,
): AsyncGenerator<Change> {
  let next = through;
  for (const left = segments.toReversed(); left.length > 0; ) {
    signal.throwIfAborted();
    const read = await Promise.all(left.splice(0, readAhead).map((file) => archive.readSegment(file)));
    for (const { revision, changes } of read.flatMap((transactions) => transactions.reverse())) {
      if (revision > next || revision <= after) continue;
      next = revision - 1;
      yield* changes;
    }
  }
}
