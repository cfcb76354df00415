import { Clusters, clusterId } from "../../api/cluster.js";
import { type Provider, Providers } from "../../api/provider.js";
import { unenforceable } from "../../api/storage-limits.js";
import { type KeptVolumeSet, KeptVolumeSets } from "../../api/storage-tenant.js";
import { stalled } from "../../domain/reasons/index.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { currentCondition, idle, ready } from "../../kube/objects/conditions.js";
import { formatSize, type HeldAccount } from "../../providers/storage.js";
import type { Context } from "../context.js";
import { type Backend, describeVolumes, queryBackend } from "../storage-backend.js";
import { newKeptSet } from "./kept.js";

interface SeenBackend {
  provider: Provider;
  backend: Backend;
  /** Accounts with neither a Cluster nor a KeptVolumeSet, such as a manager finds that was restored from a backup. */
  orphans: HeldAccount[];
}

type SurveyStep = { do: "keep-volumes"; say: string; kept: KeptVolumeSet };

/** Publishes what a Provider's storage backend can do. Volumes with no owner are put on record as kept, never swept. */
export function backendController(context: Context): Reconciler<Provider, SeenBackend, SurveyStep> {
  return {
    kind: Providers,
    statusField: "storage",
    paused: ({ spec }) => (spec.paused ? "paused" : undefined),
    settled: ({ spec, status }) => (spec.storage ? undefined : status?.storage ? ready("it has no storage") : idle),
    observe: (provider) => observe(context, provider),
    decide,
    act: ({ kept }) => context.store.create(KeptVolumeSets, kept),
    status: ({ backend: { facts } }) => ({ enforces: facts.enforces, free: roughly(facts.freeBytes) }),
  };
}

async function observe(context: Context, provider: Provider): Promise<SeenBackend> {
  const { store } = context;
  const owners = () => [
    ...store.list(Clusters).map(clusterId),
    ...store.list(KeptVolumeSets).map(({ spec }) => spec.account),
  ];
  // An owner may come, or finish going, while the backend is asked.
  const before = owners();
  const backend = await queryBackend(context, provider, {});
  const orphans = orphanAccounts(store.list(Providers), backend.accounts, [...before, ...owners()]);
  return { provider, backend, orphans };
}

/**
 * Keeping volumes shuts their cluster out of them, so it waits for the clouds' word that the cluster no longer runs.
 * Any Provider with storage may share this backend.
 */
export function orphanAccounts(providers: Provider[], accounts: HeldAccount[], owners: string[]): HeldAccount[] {
  const withStorage = providers.filter(({ spec }) => spec.storage);
  if (withStorage.some((provider) => currentCondition(provider).state !== "ready")) return [];
  const running = withStorage.flatMap(({ status }) => status?.unknownClusters?.map(({ id }) => id) ?? []);
  const owned = new Set([...owners, ...running]);
  return accounts.filter(({ id }) => !owned.has(id));
}

function decide({ provider, backend, orphans }: SeenBackend): Decision<SurveyStep> {
  const steps = orphans.map((account): SurveyStep => {
    const { namespace = "unknown", name = "unknown" } = account.tags;
    const spec = { provider: provider.metadata.name, account: account.id, backend: backend.facts.id };
    const say = `kept ${describeVolumes(account)} of ${namespace}/${name}, for which there is no Cluster`;
    return { do: "keep-volumes", kept: newKeptSet({ namespace, name }, spec), say };
  });
  if (steps.length > 0) return take(...steps);
  const [refused] = unenforceable(provider.spec.storage?.limits ?? {}, backend.facts.enforces);
  if (!refused) return rest(ready("the storage backend answers", backend.pollMs));
  return rest(stalled("InvalidSpec", `spec.storage.limits.${refused.limit}: ${refused.message}`, backend.pollMs));
}

/** Other files share the disk, and every new figure is a write to the manager. */
function roughly(bytes: number): string {
  const step = bytes >= 2 ** 30 ? 2 ** 30 : 2 ** 26;
  return formatSize(bytes - (bytes % step));
}
