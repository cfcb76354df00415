import { type Backup, Backups } from "../../api/backup.js";
import { clusterProblems, type Problem } from "../../api/checks.js";
import type { Cluster } from "../../api/cluster.js";
import type { Release } from "../../api/cluster-status.js";
import { removedBy } from "../../api/deprecations.js";
import { type LoadBalancer, LoadBalancers } from "../../api/load-balancer.js";
import type { Machine } from "../../api/machine.js";
import { type MachinePool, MachinePools } from "../../api/machine-pool.js";
import { clusterSelector } from "../../api/names.js";
import { type Provider, Providers } from "../../api/provider.js";
import { type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import { minorVersion } from "../../api/versions.js";
import type { ClusterKeys } from "../../bootstrap/keys.js";
import { type ControlPlaneState, controlPlaneState } from "../../domain/control-plane/state.js";
import { type Certificates, machineCertificates } from "../../domain/machines.js";
import { wantedRelease } from "../../domain/release.js";
import type { Secret } from "../../kube/objects/kinds.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { type Context, deprecatedApisInUse, listMachines, whyPaused } from "../context.js";
import { checkKeysKept, findKeys, listSecrets } from "../secrets.js";

export interface SeenCluster {
  now: number;
  cluster: Cluster;
  provider?: Provider;
  /** Why it is paused, if it is. */
  paused?: string;
  problems: Problem[];
  /** The release that the spec asks for, which is not yet the pinned one while an upgrade waits to begin. */
  release?: Release;
  keys?: ClusterKeys;
  secrets: Secret[];
  balancers: LoadBalancer[];
  pools: MachinePool[];
  machines: Machine[];
  controlPlane: ControlPlaneState;
  /** Those of its control plane and of its other machines. */
  certificates: Certificates[];
  backups: Backup[];
  storage?: StorageTenant;
  /** Missing while the cluster's API cannot be reached. */
  inside?: {
    /** Silent Nodes that no Machine stands for, such as a restore brings back. */
    strayNodes: string[];
    /** Asked only before an upgrade to a new minor version. */
    removedApis: string[];
  };
}

export async function observe(context: Context, cluster: Cluster): Promise<SeenCluster> {
  const { store } = context;
  checkKeysKept(store, cluster);
  const parts = clusterSelector(cluster.metadata);
  const provider = store.get(Providers, { name: cluster.spec.provider });
  const [machines, balancers] = [listMachines(store, cluster), store.list(LoadBalancers, parts)];
  const controlPlane = controlPlaneState(cluster, machines, balancers);
  const others = machines.filter(({ spec }) => spec.role === "ingress" || spec.role === "worker");
  const seen: SeenCluster = {
    now: context.now(),
    cluster,
    provider,
    paused: whyPaused(store, cluster),
    problems: clusterProblems(cluster, provider, context.clusters.inNamespace(parts.namespace)),
    release: provider && wantedRelease(cluster, provider),
    keys: findKeys(store, cluster),
    secrets: listSecrets(store, cluster),
    balancers,
    pools: store.list(MachinePools, parts),
    machines,
    controlPlane,
    certificates: [...controlPlane.certificates, ...others.map(machineCertificates)],
    backups: store.list(Backups, parts),
    storage: store.get(StorageTenants, cluster.metadata),
  };
  return provider && !isDeleting(cluster) ? { ...seen, inside: await lookInside(context, seen) } : seen;
}

async function lookInside(context: Context, { cluster, machines }: SeenCluster): Promise<SeenCluster["inside"]> {
  const workloadCluster = await context.workloadClusters.ifReachable(cluster);
  if (!workloadCluster) return undefined;
  const names = new Set(machines.map(({ metadata }) => metadata.name));
  const { version } = cluster.spec;
  const crossesMinor = minorVersion(version) > minorVersion(cluster.status?.release?.version ?? version);
  return {
    strayNodes: workloadCluster.nodes.list().flatMap(({ name, silent }) => (silent && !names.has(name) ? name : [])),
    removedApis: crossesMinor ? removedBy(version, await deprecatedApisInUse(context, cluster)) : [],
  };
}
