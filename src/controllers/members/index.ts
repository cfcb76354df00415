import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { AccessRequests } from "../../api/access-request.js";
import { Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { clusterRef, clusterSelector } from "../../api/names.js";
import { restoreGrainMs } from "../../api/restore.js";
import { Tenants } from "../../api/tenant.js";
import { Failure, messageOf } from "../../errors.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { generation, watch } from "../../kube/controller/watches.js";
import { createdAt, namespacedName, timestamp } from "../../kube/objects/objects.js";
import type { Grant, MemberApi } from "../../workload-cluster/members.js";
import { admittingTenant, type Context, whyPaused } from "../context.js";
import { emptyLedger, nextLedger, readLedger, writeLedger } from "../token-ledger.js";
import { watchClusterBasics } from "../watches.js";
import { decide, type MembersStep, type SeenMembers } from "./decide.js";

/** Keeps members' rights in one cluster, and ends the tokens of those who have left. A pause does not stop it. */
export function membersController(context: Context): Reconciler<Cluster, SeenMembers, MembersStep> {
  return {
    kind: Clusters,
    statusField: "members",
    watches: [
      ...watchClusterBasics(context),
      context.workloadClusters.watch("members"),
      watch(AccessRequests, { wakes: clusterRef }),
      watch(Tenants, { fields: generation, wakes: ({ metadata }) => context.clusters.inNamespace(metadata.name) }),
    ],
    observe: (cluster) => observe(context, cluster),
    decide,
    act: (step, { cluster }, signal) => act(context, step, cluster, signal),
  };
}

async function act(
  { store, workloadClusters, now }: Context,
  step: MembersStep,
  cluster: Cluster,
  signal: AbortSignal,
): Promise<unknown> {
  switch (step.do) {
    case "record-tokens":
      return writeLedger(store, cluster, step.ledger);
    case "end-sessions": {
      const visitors = Object.fromEntries(step.accounts.map((account) => [account, null]));
      const members = { visitors, sessionsEndedAt: timestamp(now()) };
      return store.patch(Clusters, cluster.metadata, { status: { members } }, "status");
    }
    case "grant":
      return grantAll((await workloadClusters.of(cluster)).members, step.grants, signal);
    default:
      return (await workloadClusters.of(cluster)).members.remove(step.object);
  }
}

async function observe(context: Context, cluster: Cluster): Promise<SeenMembers> {
  const { store, workloadClusters, now } = context;
  const { name, namespace = "" } = cluster.metadata;
  const workloadCluster = await workloadClusters.reach(cluster);
  // The accounts are read first: each was made for a request that is older than it.
  const inventory = await workloadCluster.members.inventory();
  const recorded = readLedger(store, cluster) ?? emptyLedger;
  const archived = cluster.status?.archive?.oldest;
  const oldestBackupAt = Math.min(
    ...store.list(Backups, clusterSelector(cluster.metadata)).map(createdAt),
    archived ? Date.parse(archived) - restoreGrainMs : Infinity,
  );
  const ledger = nextLedger(recorded, inventory, now(), oldestBackupAt);
  return {
    cluster,
    inventory,
    ledger: isDeepStrictEqual(ledger, recorded) ? undefined : ledger,
    paused: whyPaused(store, cluster) !== undefined,
    tenant: admittingTenant(context, cluster.metadata),
    requests: store.list(AccessRequests, { namespace }).filter(({ spec }) => spec.cluster === name),
  };
}

const grantsAtOnce = 8;

/** One that the server refuses holds up no other. */
async function grantAll(members: MemberApi, grants: Grant[], signal: AbortSignal): Promise<void> {
  const refusals: string[] = [];
  const give = (grant: Grant): Promise<unknown> =>
    members
      .grant(grant)
      .catch((error) => refusals.push(`${grant.kind} ${namespacedName(grant.metadata)}: ${messageOf(error)}`));
  await pLimit(grantsAtOnce).map(grants, (grant) => signal.aborted || give(grant));
  signal.throwIfAborted();
  if (refusals.length > 0) throw new Failure(`cannot apply the ${refusals[0]}`);
}
