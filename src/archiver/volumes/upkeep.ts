import pLimit from "p-limit";
import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { clusterRef } from "../../api/names.js";
import { type Context, whyProviderPaused } from "../../controllers/context.js";
import { findKeys } from "../../controllers/secrets.js";
import { watchClusterBasics } from "../../controllers/watches.js";
import { checkIntervalMs } from "../../domain/backups.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { idle, ready } from "../../kube/objects/conditions.js";
import { isDeleting, timestamp } from "../../kube/objects/objects.js";
import { backupsWithVolumes, derivedId, whileWanted } from "./access.js";
import { checkVolumes } from "./check.js";
import { freeSpace } from "./free-space.js";
import { writing } from "./save.js";

export interface SeenUpkeep {
  now: number;
  cluster: Cluster;
  backups: Backup[];
  /** Its Provider is paused, so nothing is removed. */
  isPaused: boolean;
}

type UpkeepStep = { do: "free-space"; digest: string; isThorough: boolean } | { do: "check-volumes" };

/** Frees the space of volumes whose Backups are gone, and reads the others through every `backup.checkEvery`. */
export function volumeUpkeep(context: Context): Reconciler<Cluster, SeenUpkeep, UpkeepStep> {
  const { store, now } = context;
  const [checks, removals] = [pLimit(1), pLimit(1)];
  const isLiving = ({ metadata }: Cluster): boolean => {
    const cluster = store.get(Clusters, metadata);
    return (
      cluster !== undefined && !isDeleting(cluster) && context.holds(cluster) && findKeys(store, cluster) !== undefined
    );
  };
  return {
    kind: Clusters,
    statusField: "volumeBackups",
    independentSteps: true,
    watches: [
      ...watchClusterBasics(context),
      watch(Backups, {
        only: ({ status }) => status?.volumes,
        fields: ({ status }) => [status?.volumes?.finishedAt, status?.store],
        wakes: clusterRef,
      }),
    ],
    settled: (cluster) => (isLiving(cluster) ? undefined : idle),
    observe: (cluster) => ({
      now: now(),
      cluster,
      backups: backupsWithVolumes(context, cluster),
      isPaused: whyProviderPaused(store, cluster.spec.provider) !== undefined,
    }),
    decide: decideUpkeep,
    async act(step, { cluster }, signal) {
      await whileWanted(
        { ...context, signal },
        () => isLiving(cluster),
        (wanted) =>
          step.do === "check-volumes"
            ? checks(() => checkVolumes(wanted, cluster))
            : writing.run(clusterId(cluster), () => removals(() => freeSpace(wanted, cluster, step.isThorough))),
      );
      const volumeBackups = step.do === "check-volumes" ? { checkedAt: timestamp(now()) } : { tidiedFor: step.digest };
      await store.patch(Clusters, cluster.metadata, { status: { volumeBackups } }, "status");
    },
  };
}

export function decideUpkeep({ now, cluster, backups, isPaused }: SeenUpkeep): Decision<UpkeepStep> {
  const { checkedAt, tidiedFor } = cluster.status?.volumeBackups ?? {};
  const finished = backups.filter(({ status }) => status?.volumes?.finishedAt && status.volumes.total);
  if (finished.length === 0 && !tidiedFor) return rest(idle);
  const digest = derivedId(...finished.map(({ status }) => JSON.stringify([status?.key, status?.store])).sort());
  const dueAt = checkedAt ? Date.parse(checkedAt) + checkIntervalMs(cluster) : now;
  const isDue = now >= dueAt;
  const steps: UpkeepStep[] = [];
  // What a failed backup, or an interrupted removal, has left behind goes with each check but the first.
  if (!isPaused && (isDue || digest !== tidiedFor))
    steps.push({ do: "free-space", digest, isThorough: isDue && checkedAt !== undefined });
  if (isDue) steps.push({ do: "check-volumes" });
  return steps.length > 0 ? take(...steps) : rest(ready("its volumes' backups are checked and tidy", dueAt - now));
}
