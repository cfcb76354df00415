import type { Cluster } from "../../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../../api/deleted-cluster.js";
import type { Provider } from "../../api/provider.js";
import { type KeptVolumeSet, KeptVolumeSets } from "../../api/storage-tenant.js";
import { stillRuns } from "../../domain/deleted.js";
import { expecting, stalled, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { currentCondition, ready, released } from "../../kube/objects/conditions.js";
import { type Secret, Secrets } from "../../kube/objects/kinds.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { Write } from "../writes.js";

export interface SeenDeletedCluster {
  now: number;
  deleted: DeletedCluster;
  provider?: Provider;
  /** The Cluster that has its ID: the one that is still going, or the one that has taken it over. */
  owner?: Cluster;
  /** A new Cluster asks for its ID. */
  isWanted: boolean;
  volumes?: KeptVolumeSet;
  secrets: Secret[];
}

export type DeletedClusterStep = { say?: string } & (
  | Write
  | { do: "expire" | "release-claim" }
  | { do: "remove-files"; isLastTry: boolean }
);

/** Longer than any cache lags, since another shard may have seen the Cluster that made the claim first. */
const claimMs = 60_000;

/** The archiver ends its work on a purged cluster within this time. A file that it wrote after the listing would stay. */
const archiverStopMs = 4000;

/** How long a store that is away can hold a purge. */
const storePatienceMs = parseDuration("1h");

export function decide(seen: SeenDeletedCluster): Decision<DeletedClusterStep> {
  const { now, deleted, provider, owner } = seen;
  const { spec, status } = deleted;
  if (status?.undeletedAt) return handOver(seen, Date.parse(status.undeletedAt));
  if (owner) return rest(expecting("Deleting", "waiting for its Cluster to go"));
  const command = `sendan undelete ${spec.cluster} -n ${spec.namespace}`;
  if (stillRuns(spec.id, provider))
    return rest(
      stalled("StillRunning", `the cloud still runs it, so nothing is purged. To take it over, run: ${command}`),
    );
  if (isDeleting(deleted)) return purge(seen);
  if (status?.expired) return take({ do: "delete", kind: DeletedClusters, object: deleted, say: "its time is up" });

  const leftMs = Date.parse(spec.keepUntil) - now;
  // A timer cannot be set for weeks ahead.
  if (leftMs > 0) return rest(ready(`to bring it back, run: ${command}`, Math.min(leftMs, parseDuration("1d"))));
  if (provider && currentCondition(provider).state !== "ready")
    return rest(waiting("Deleting", "it has expired, and waits for its cloud to confirm that it does not run"));
  return take({ do: "expire" });
}

/** It goes, and destroys nothing, once a Cluster has its ID and its volumes. */
function handOver(
  { now, deleted, owner, isWanted, volumes }: SeenDeletedCluster,
  at: number,
): Decision<DeletedClusterStep> {
  if (owner && owner.metadata.deletionTimestamp !== deleted.spec.deletedAt) {
    if (volumes) return rest(waiting("Undeleting", "waiting for its Cluster to take its volumes back"));
    return isDeleting(deleted) ? rest(released) : take({ do: "delete", kind: DeletedClusters, object: deleted });
  }
  const leftMs = at + claimMs - now;
  if (!isWanted && leftMs <= 0) return take({ do: "release-claim", say: "the Cluster that asked for it is gone" });
  return rest(waiting("Undeleting", "a new Cluster is taking it over", isWanted ? undefined : leftMs));
}

/** The files go last, so that a store that is away holds up nothing else. */
function purge({ now, deleted, volumes, secrets }: SeenDeletedCluster): Decision<DeletedClusterStep> {
  const doomed = deleted.status?.expired && !volumes?.spec.expires ? undefined : volumes;
  const steps: DeletedClusterStep[] = secrets.map((object) => ({ do: "delete", kind: Secrets, object }));
  if (doomed && !isDeleting(doomed)) steps.push({ do: "delete", kind: KeptVolumeSets, object: doomed });
  if (steps.length > 0) return take(...steps);
  const sinceMs = now - Date.parse(String(deleted.metadata.deletionTimestamp));
  if (sinceMs < archiverStopMs)
    return rest(waiting("Deleting", "waiting for the archiver to leave its files", archiverStopMs - sinceMs));
  if (!deleted.status?.filesRemoved) return take({ do: "remove-files", isLastTry: sinceMs > storePatienceMs });
  return rest(doomed ? waiting("Deleting", `destroying its volumes: ${currentCondition(doomed).message}`) : released);
}
