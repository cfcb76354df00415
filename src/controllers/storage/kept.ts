import { Clusters, clusterId } from "../../api/cluster.js";
import { finalizer } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { type KeptVolumeSet, KeptVolumeSets, keptName } from "../../api/storage-tenant.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { NotYet, ready, released, stalled } from "../../kube/objects/conditions.js";
import { isDeleting, type Ref } from "../../kube/objects/objects.js";
import type { Context } from "../context.js";
import { type AccountStep, type Backend, changeAccount, look, summaryOf, usageOf } from "./backend.js";

export interface SeenKept {
  kept: KeptVolumeSet;
  /** Its Cluster is back, as after a restore of the manager. */
  hasOwner: boolean;
  backend: Backend;
}

export type KeptStep = AccountStep | { do: "forget"; say?: string };

export function keptSetOf(cluster: Ref, spec: Omit<KeptVolumeSet["spec"], "namespace" | "cluster">): KeptVolumeSet {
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
    paused: ({ spec }) =>
      store.get(Providers, { name: spec.provider })?.spec.paused
        ? `the Provider ${spec.provider} is paused. Run: sendan resume --all`
        : undefined,
    observe: (kept) => observe(context, kept),
    decide: decideKept,
    act: (step, { kept, backend }) =>
      step.do === "forget" ? store.delete(KeptVolumeSets, kept) : changeAccount(backend, step),
    status: ({ backend }) => usageOf(backend.accounts[0]),
  };
}

async function observe(context: Context, kept: KeptVolumeSet): Promise<SeenKept> {
  const { store } = context;
  const { spec } = kept;
  const provider = store.get(Providers, { name: spec.provider });
  if (!provider) throw new NotYet(stalled("NoProvider", `there is no Provider "${spec.provider}". Put it back.`, 5000));
  const backend = await look(context, provider, { cluster: spec.account }, spec.backend).catch((error) => {
    const isLost = error instanceof NotYet && error.condition.reason === "WrongBackend";
    throw isLost && isDeleting(kept) ? new NotYet(released) : error;
  });
  const hasOwner = store.list(Clusters).some((cluster) => clusterId(cluster) === spec.account && !isDeleting(cluster));
  return { kept, hasOwner, backend };
}

export function decideKept({ kept, hasOwner, backend }: SeenKept): Decision<KeptStep> {
  const [held] = backend.accounts;
  if (!held || hasOwner) return isDeleting(kept) ? rest(released) : take({ do: "forget" });
  const { id, tags, limits } = held;
  if (isDeleting(kept)) return take({ do: "delete-account", id, say: `destroyed ${summaryOf(held)}` });
  if (held.tokenDigest || held.initiators.length > 0) {
    const account = { id, tags, limits, initiators: [] };
    return take({ do: "set-account", account, say: "revoked the cluster's credentials, and emptied its access list" });
  }
  if (held.volumes.length === 0) return take({ do: "delete-account", id });
  return rest(ready(`to destroy them, run: sendan storage remove ${kept.metadata.name}`, backend.pollMs * 6));
}
