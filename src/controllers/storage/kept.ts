import { Clusters, clusterId } from "../../api/cluster.js";
import { DeletedClusters } from "../../api/deleted-cluster.js";
import { finalizer } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { type KeptVolumeSet, KeptVolumeSets, keptName } from "../../api/storage-tenant.js";
import { stillRuns } from "../../domain/deleted.js";
import { hasReason, stalled } from "../../domain/reasons/index.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { NotYet, ready, released } from "../../kube/objects/conditions.js";
import { isDeleting, type Ref } from "../../kube/objects/objects.js";
import { type Context, whyProviderPaused } from "../context.js";
import {
  type AccountStep,
  accountUsage,
  type Backend,
  changeAccount,
  describeVolumes,
  holdsNothing,
  queryBackend,
} from "../storage-backend.js";

export interface SeenKept {
  kept: KeptVolumeSet;
  /** Its Cluster is back, as after an undelete or a restore of the manager. */
  hasOwner: boolean;
  /** Missing if its Cluster is back, or if it is being deleted and its backend has been replaced. */
  backend?: Backend;
}

export type KeptStep = AccountStep | { do: "forget"; say?: string };

export function newKeptSet(cluster: Ref, spec: Omit<KeptVolumeSet["spec"], "namespace" | "cluster">): KeptVolumeSet {
  return {
    metadata: { name: keptName(cluster, spec.account), finalizers: [finalizer] },
    spec: { ...spec, namespace: String(cluster.namespace), cluster: cluster.name },
  };
}

/** Shuts everybody out of a deleted cluster's volumes, and destroys them when their KeptVolumeSet is deleted. */
export function keptController(context: Context): Reconciler<KeptVolumeSet, SeenKept, KeptStep> {
  const { store } = context;
  return {
    kind: KeptVolumeSets,
    finalizer,
    paused: ({ spec }) => whyProviderPaused(store, spec.provider),
    watches: [
      watch(Clusters, {
        fields: clusterId,
        wakes: (cluster) => store.get(KeptVolumeSets, { name: keptName(cluster.metadata, clusterId(cluster)) }),
      }),
    ],
    observe: (kept) => observe(context, kept),
    decide: decideKept,
    act: async (step, { kept, backend }) =>
      step.do === "forget" ? store.delete(KeptVolumeSets, kept) : backend && changeAccount(backend, step),
    status: ({ backend }) => accountUsage(backend?.accounts[0]),
  };
}

async function observe(context: Context, kept: KeptVolumeSet): Promise<SeenKept> {
  const { store } = context;
  const { spec } = kept;
  const owner = context.clusters.withId(spec.account);
  // A Cluster that is deleted again as soon as it is back has still taken its volumes over.
  const isUndeleted = store.get(DeletedClusters, kept.metadata)?.status?.undeletedAt;
  if (owner && (!isDeleting(owner) || isUndeleted)) return { kept, hasOwner: true };
  const provider = store.get(Providers, { name: spec.provider });
  if (stillRuns(spec.account, provider))
    throw new NotYet(stalled("StillRunning", "the cloud still runs their cluster, so they are left to it", 5000));
  if (!provider) throw new NotYet(stalled("NoProvider", `there is no Provider "${spec.provider}". Put it back.`, 5000));
  const backend = await queryBackend(context, provider, { cluster: spec.account }, spec.backend).catch((error) => {
    if (error instanceof NotYet && hasReason(error.condition, "WrongBackend") && isDeleting(kept)) return undefined;
    throw error;
  });
  // The Cluster may have come back while the backend was asked.
  return { kept, backend, hasOwner: !owner && context.clusters.withId(spec.account) !== undefined };
}

export function decideKept({ kept, hasOwner, backend }: SeenKept): Decision<KeptStep> {
  const held = backend?.accounts[0];
  if (!held || hasOwner) return isDeleting(kept) ? rest(released) : take({ do: "forget" });
  const { id, tags, limits } = held;
  if (isDeleting(kept)) return take({ do: "delete-account", id, say: `destroyed ${describeVolumes(held)}` });
  if (held.tokenDigest || held.initiators.length > 0) {
    const account = { id, tags, limits, initiators: [] };
    return take({ do: "set-account", account, say: "revoked the cluster's credentials, and emptied its access list" });
  }
  if (holdsNothing(held)) return take({ do: "delete-account", id });
  return rest(ready(`to destroy them, run: sendan storage remove ${kept.metadata.name}`, backend.pollMs * 6));
}
