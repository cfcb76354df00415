import { type Cluster, Clusters } from "../../api/cluster.js";
import { Providers } from "../../api/provider.js";
import { latest } from "../../api/restore.js";
import type { Context } from "../../controllers/context.js";
import { type Transfer, transferDeadlineMs } from "../../controllers/snapshots.js";
import { stalled } from "../../domain/reasons/index.js";
import { currentPlan, pendingRestore } from "../../domain/restores.js";
import { wantedUndelete } from "../../domain/undelete.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { generation, watch } from "../../kube/controller/watches.js";
import { type Condition, idle } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { Followers } from "../changes/followers.js";
import { findWay, OutOfReach } from "./find-point.js";

interface SeenPlanning {
  cluster: Cluster;
  hasStore: boolean;
}

type PlanningStep = { do: "plan-restore"; id: string; asked: string } | { do: "forget-plan" };

/** Every file on the way is read again then. */
const retryMs = parseDuration("5m");

/** Works out how a restore to a time gets there, and puts that in the status for the restore controller to begin. */
export function restorePlanner(
  context: Context,
  followers: Followers,
): Reconciler<Cluster, SeenPlanning, PlanningStep> {
  const { store, clusters } = context;
  return {
    kind: Clusters,
    statusField: "planning",
    deadlineMs: transferDeadlineMs,
    watches: [
      watch(Clusters, { fields: ({ status }) => [status?.recovery, status?.restoreIds], wakes: (cluster) => cluster }),
      watch(Providers, { fields: generation, wakes: ({ metadata }) => clusters.onProvider(metadata.name) }),
    ],
    observe: (cluster) => ({
      cluster,
      hasStore: store.get(Providers, { name: cluster.spec.provider })?.spec.backups !== undefined,
    }),
    decide,
    act: (step, { cluster }, signal) =>
      step.do === "plan-restore"
        ? plan({ ...context, signal }, followers, cluster, step)
        : store.patch(Clusters, cluster.metadata, { status: { restorePlan: null } }, "status"),
  };
}

function decide({ cluster, hasStore }: SeenPlanning): Decision<PlanningStep> {
  if (currentPlan(cluster)) return rest(idle);
  if (cluster.status?.restorePlan) return take({ do: "forget-plan" });
  const pending = pendingRestore(cluster);
  // Until a cluster that is being undeleted has its ID, a restore in its spec looks as if it were still to be done.
  if (!pending?.at || isDeleting(cluster) || wantedUndelete(cluster) !== undefined) return rest(idle);
  if (!hasStore) return rest(stalled("NoStore", `the Provider ${cluster.spec.provider} has no store to restore from`));
  return take({ do: "plan-restore", id: pending.id, asked: pending.at });
}

async function plan(
  context: Transfer,
  followers: Followers,
  cluster: Cluster,
  { id, asked }: { id: string; asked: string },
): Promise<Condition | undefined> {
  const follower = followers.of(cluster);
  // A store that takes nothing more may still give what it has, but the newest point is not to be had from it then.
  await follower?.flush().catch((error) => {
    if (asked === latest || Date.parse(asked) > (follower.journal.saved?.at ?? 0)) throw error;
  });
  try {
    const way = await findWay(context, cluster, asked, follower?.journal.saved?.at);
    // Were another archiver to write its plan meanwhile, a patch would mix the two.
    const { metadata, status } = context.store.get(Clusters, cluster.metadata) ?? cluster;
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion },
      status: { restorePlan: { id, asked, ...way } },
    };
    if (!status?.restorePlan) await context.store.patch(Clusters, metadata, patch, "status");
    return undefined;
  } catch (error) {
    if (!(error instanceof OutOfReach)) throw error;
    follower?.upkeep.checkAll();
    const wayOut = pendingRestore(cluster)?.cause
      ? "Bring the store's files back, or restore from a Backup."
      : "Restore to another time, or remove spec.restore.";
    return stalled("NoRestorePoint", `${error.message}.\nNothing was changed. ${wayOut}`, retryMs);
  }
}
