import { type Cluster, Clusters } from "../api/cluster.js";
import { type RecordedApi, recordedUse } from "../api/deprecations.js";
import { isHost } from "../api/hosting.js";
import { type Machine, Machines } from "../api/machine.js";
import { clusterOf, partsOf, type Role } from "../api/names.js";
import { type BackupStoreSettings, type Provider, Providers } from "../api/provider.js";
import { type Tenant, Tenants } from "../api/tenant.js";
import type { BackupStore } from "../backups/index.js";
import type { Boot } from "../bootstrap/boot.js";
import type { Store } from "../kube/client/store.js";
import { NotYet, released, stalled } from "../kube/objects/conditions.js";
import { isDeleting, type KubeObject, type Ref } from "../kube/objects/objects.js";
import type { Clouds } from "./clouds.js";
import { checkKeysKept, lostKeys } from "./vault.js";
import type { ClusterIndex } from "./watches.js";
import type { WorkloadClusters } from "./workload-clusters.js";

/** The world, as controllers are given it. */
export interface Context {
  store: Store;
  now(): number;
  /** When these controllers began to attend to the cluster. */
  attendedSince(cluster: Cluster): number;
  /** Whether this process works on the cluster or, given none, on what belongs to no cluster. */
  holds(cluster: Cluster | undefined): boolean;
  clusters: ClusterIndex;
  clouds: Clouds;
  workloadClusters: WorkloadClusters;
  userData(boot: Boot): Promise<string>;
  backupStore(settings: BackupStoreSettings): BackupStore;
}

/** A pool, machine, load balancer or backup. */
export type Part = KubeObject & { spec: { cluster: string } };

/** A part's Cluster and Provider. A part with no Cluster can do nothing, and what it leaves is swept as an orphan. */
export function ownersOf(store: Store, part: Part): { cluster: Cluster; provider: Provider } {
  const cluster = store.get(Clusters, clusterOf(part));
  if (!cluster)
    throw new NotYet(isDeleting(part) ? released : stalled("NoCluster", `there is no Cluster "${part.spec.cluster}"`));
  checkKeysKept(store, cluster);
  return { cluster, provider: providerOf(store, cluster) };
}

export function providerOf(store: Store, { spec }: Cluster): Provider {
  const provider = store.get(Providers, { name: spec.provider });
  if (!provider) throw new NotYet(stalled("NoProvider", `there is no Provider "${spec.provider}"`));
  return provider;
}

export function machinesOf(store: Store, cluster: Cluster, role?: Role): Machine[] {
  return store.list(Machines, partsOf(cluster.metadata)).filter((machine) => !role || machine.spec.role === role);
}

/** The etcd machines, or pods, that hold the cluster's present data, rather than what a restore has replaced. */
export function etcdAddresses(store: Store, cluster: Cluster): string[] {
  if (cluster.status?.hosted) return cluster.status.hosted.etcdPods ?? [];
  const restore = cluster.status?.restore?.id;
  const machines = machinesOf(store, cluster, "etcd").filter(({ spec }) => spec.template.restore === restore);
  return machines.flatMap(({ status }) => status?.address ?? []);
}

/** The deprecated APIs that the cluster's API servers tell of now, and those on record from before they restarted. */
export async function deprecatedApisInUse(
  { store, workloadClusters, now }: Context,
  cluster: Cluster,
): Promise<RecordedApi[]> {
  const { spec, status } = cluster;
  const apiServers =
    status?.hosted?.apiPods ??
    machinesOf(store, cluster, "control-plane").flatMap((machine) =>
      machine.status?.health === "healthy" ? (machine.status.address ?? []) : [],
    );
  const inUse = await (await workloadClusters.of(cluster)).deprecatedApis(apiServers);
  return recordedUse(status?.deprecatedApis, inUse, status?.apiVersion ?? spec.version, now());
}

/** Why nothing of this cluster may be changed now, if so. Deleting a cluster overrides its own pause. */
export function pauseOf(store: Store, cluster: Cluster | undefined): string | undefined {
  if (!cluster) return undefined;
  if (store.get(Providers, { name: cluster.spec.provider })?.spec.paused) {
    return `the Provider ${cluster.spec.provider} is paused. Run: sendan resume --all`;
  }
  return cluster.spec.paused && !isDeleting(cluster)
    ? `paused. Run: sendan resume ${cluster.metadata.name}`
    : lostKeys(store, cluster);
}

/** The same for what it takes to replace machines: those of one role or, given none, of any. */
export function pauseOfMachines(store: Store, cluster: Cluster | undefined, role?: Role): string | undefined {
  const isLifted = cluster?.status?.pauseLiftedFor?.some((lifted) => lifted === (role ?? lifted));
  return pauseOf(store, cluster && isLifted ? { ...cluster, spec: { ...cluster.spec, paused: false } } : cluster);
}

export function pauseOfPart(store: Store, part: Part, role?: Role): string | undefined {
  return pauseOfMachines(store, store.get(Clusters, clusterOf(part)), role);
}

/** The Tenant whose members may enter a cluster. A host holds other clusters' data, so only administrators enter it. */
export function admittingTenant({ store, clusters }: Context, cluster: Ref): Tenant | undefined {
  const tenant = store.get(Tenants, { name: cluster.namespace ?? "" });
  return tenant && !isHost(cluster, store.list(Providers), clusters.hostedOn(cluster)) ? tenant : undefined;
}
