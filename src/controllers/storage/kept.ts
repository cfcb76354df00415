import { finalizer } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { type KeptVolumeSet, KeptVolumeSets, keptName } from "../../api/storage-tenant.js";
import { hasReason, stalled } from "../../domain/reasons/index.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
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
} from "./backend.js";

export interface SeenKept {
  kept: KeptVolumeSet;
  /** Its Cluster is back, as after a restore of the manager. */
  hasOwner: boolean;
  /** Missing if it is being deleted, and its backend has been replaced. */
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
  const provider = store.get(Providers, { name: spec.provider });
  if (!provider) throw new NotYet(stalled("NoProvider", `there is no Provider "${spec.provider}". Put it back.`, 5000));
  const backend = await queryBackend(context, provider, { cluster: spec.account }, spec.backend).catch((error) => {
    if (error instanceof NotYet && hasReason(error.condition, "WrongBackend") && isDeleting(kept)) return undefined;
    throw error;
  });
  const owner = context.clusters.withId(spec.account);
  const hasOwner = owner !== undefined && !isDeleting(owner);
  return { kept, hasOwner, backend };
}

export function decideKept({ kept, hasOwner, backend }: SeenKept): Decision<KeptStep> {
  if (!backend) return rest(released);
  const [held] = backend.accounts;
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
