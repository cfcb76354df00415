import { Backups } from "../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../api/cluster.js";
import { LoadBalancers } from "../api/load-balancer.js";
import { type Machine, Machines } from "../api/machine.js";
import { MachinePools } from "../api/machine-pool.js";
import { clusterOf, partsOf, type Role } from "../api/names.js";
import { Providers } from "../api/provider.js";
import type { Store } from "../kube/client/store.js";
import { Secrets } from "../kube/objects/kinds.js";
import { sameJson } from "../kube/objects/merge-patch.js";
import { isDeleting, type Kind, type KubeObject, keyOf, type Ref } from "../kube/objects/objects.js";
import type { Tags } from "../providers/drivers.js";
import type { ClusterChange } from "../workload-cluster/workload-cluster.js";
import { wakeForAddons } from "./addon/wakeups.js";
import { followPools } from "./autoscaler/index.js";
import { wakeForHosting, wakeHostedOn } from "./hosted/links.js";
import { followMembership } from "./members/index.js";
import { wakeForNetwork } from "./network-wakeups.js";
import { wakeForStorage } from "./storage/links.js";
import { clusterIdOf, keysEntry } from "./vault.js";

export type ControllerName =
  | "cluster"
  | "hosted"
  | "pool"
  | "autoscaler"
  | "machine"
  | "balancer"
  | "groups"
  | "services"
  | "backup"
  | "database"
  | "deprecations"
  | "installer"
  | "addon"
  | "provider"
  | "rollout"
  | "storage"
  | "backend"
  | "kept"
  | "members"
  | "access";

export type Wake = (controller: ControllerName, key: string) => void;

const partKinds = { pool: MachinePools, machine: Machines, balancer: LoadBalancers, backup: Backups } as const;

/** Who needs a pass when something changes. A controller's own objects wake it already. */
export class Wakeups {
  readonly #clustersById = new Map<string, Ref>();

  constructor(
    readonly store: Store,
    readonly wake: Wake,
  ) {
    for (const cluster of store.list(Clusters)) this.#clustersById.set(clusterId(cluster), cluster.metadata);
    store.onChange(Clusters, (cluster, { before, gone }) =>
      this.#clusterChanged(cluster, gone ? undefined : before, gone),
    );

    store.onChange(Machines, (machine, { before, gone }) => this.#machineChanged(machine, before, gone));
    store.onChange(LoadBalancers, (balancer, { before, gone }) => {
      const differs = changeOf(balancer, gone ? undefined : before);
      wake("cluster", keyOf(clusterOf(balancer)));
      if (differs(({ metadata, status }) => [metadata.generation, status?.members]))
        this.#parts("machine", clusterOf(balancer), balancer.spec.role);
    });
    wakeForNetwork(store, wake);
    wakeForHosting(store, wake);
    store.onChange(MachinePools, (pool) => wake("cluster", keyOf(clusterOf(pool))));
    store.onChange(Backups, (backup) => wake("cluster", keyOf(clusterOf(backup))));
    store.onChange(Secrets, (secret, { before }) => {
      const cluster = this.#clustersById.get(clusterIdOf(secret) ?? "");
      if (!cluster) return;
      if ((before ?? secret).data?.[keysEntry] || secret.data?.[keysEntry]) this.#whole(cluster);
      else for (const controller of ["cluster", "hosted"] as const) wake(controller, keyOf(cluster));
    });
    wakeForAddons(store, wake);
    wakeForStorage(store, wake);
    followPools(store, (cluster) => wake("autoscaler", cluster));
    followMembership(store, (cluster) => wake("members", cluster));
    store.onChange(Providers, (provider, { before, gone }) => {
      const differs = changeOf(provider, gone ? undefined : before);
      if (!differs(({ spec, status }) => [spec, { ...status, conditions: undefined, storage: undefined }])) return;
      for (const cluster of store.list(Clusters))
        if (cluster.spec.provider === provider.metadata.name) this.#whole(cluster.metadata);
    });
  }

  cloudChanged(tags: Tags): void {
    const cluster = this.#clustersById.get(tags.cluster ?? "");
    if (!cluster) return;
    this.wake("groups", keyOf(cluster));
    const owns = ({ spec }: { spec: { id: string } }): boolean => spec.id === tags.owner;
    this.#all("machine", this.store.list(Machines, partsOf(cluster)).filter(owns));
    this.#all("balancer", this.store.list(LoadBalancers, partsOf(cluster)).filter(owns));
  }

  workloadClusterChanged(cluster: Ref, change: ClusterChange): void {
    if (change.of === "reachability" || change.of === "hosting") wakeHostedOn(this.store, this.wake, cluster);
    if (change.of === "reachability") this.#whole(cluster);
    else if (change.of === "addons") this.wake("installer", keyOf(cluster));
    else if (change.of === "services") this.wake("services", keyOf(cluster));
    else if (change.of === "members") this.wake("members", keyOf(cluster));
    else if (change.of === "scheduling") this.wake("autoscaler", keyOf(cluster));
    else if (change.of === "node") {
      const machine = { namespace: cluster.namespace, name: change.name };
      if (this.store.get(Machines, machine)) this.wake("machine", keyOf(machine));
      else this.wake("cluster", keyOf(cluster));
    }
  }

  #machineChanged(machine: Machine, before: Machine | undefined, gone: boolean): void {
    const { store, wake } = this;
    const cluster = clusterOf(machine);
    const { role, pool } = machine.spec;
    const differs = changeOf(machine, gone ? undefined : before);
    const standing = differs(({ spec, status }) => [status?.health, spec.retire]);
    const isFoundation = role === "etcd" || role === "control-plane";
    if (
      standing ||
      (role !== "worker" && differs(({ status }) => status?.host)) ||
      (isDeleting(machine) && differs(({ status }) => status?.conditions))
    )
      wake("cluster", keyOf(cluster));
    if (isFoundation || differs(({ metadata, status }) => [metadata.generation, status?.health, status?.conditions]))
      wake("pool", keyOf({ ...cluster, name: pool }));

    // Other pools care when what they stand on changes, and while they count silent machines.
    const isSilent = (one?: Machine): boolean => one?.status?.health === "unhealthy";
    if (standing && (isFoundation || isSilent(before) || store.list(Machines, partsOf(cluster)).some(isSilent)))
      this.#parts("pool", cluster);
    if (differs(({ spec, status }) => [status?.balancer, spec.retire])) this.#parts("balancer", cluster, role);
    if (role === "control-plane" && (gone || !before)) wake("installer", keyOf(cluster));
    // What an API server knows of deprecated APIs goes with it.
    if (role === "control-plane" && differs(({ spec }) => spec.retire)) wake("deprecations", keyOf(cluster));
    if (role === "etcd" && differs(({ status }) => status?.health)) wake("database", keyOf(cluster));
  }

  #clusterChanged(cluster: Cluster, before: Cluster | undefined, gone: boolean): void {
    if (gone) this.#clustersById.delete(clusterId(cluster));
    else this.#clustersById.set(clusterId(cluster), cluster.metadata);
    const differs = changeOf(cluster, before);
    if (
      differs((it) => [
        it.spec,
        isDeleting(it),
        it.status?.endpoints,
        it.status?.restore,
        it.status?.pauseLiftedFor,
        it.status?.members?.sessionsEndedAt,
      ])
    )
      this.#whole(cluster.metadata);
    if (
      differs(({ status }) => [status?.addons, status?.database, status?.release, status?.rollout?.bootstrapRevision])
    )
      this.wake("cluster", keyOf(cluster.metadata));
  }

  #whole(cluster: Ref): void {
    for (const controller of [
      "cluster",
      "groups",
      "services",
      "installer",
      "members",
      "database",
      "storage",
      "autoscaler",
      "hosted",
    ] as const)
      this.wake(controller, keyOf(cluster));
    for (const controller of ["pool", "machine", "balancer", "backup"] as const) this.#parts(controller, cluster);
  }

  #parts(controller: keyof typeof partKinds, cluster: Ref, role?: Role): void {
    const kind: Kind<KubeObject & { spec: { cluster: string; role?: Role } }> = partKinds[controller];
    this.#all(
      controller,
      this.store.list(kind, partsOf(cluster)).filter(({ spec }) => !role || spec.role === role),
    );
  }

  #all(controller: ControllerName, objects: KubeObject[]): void {
    for (const { metadata } of objects) this.wake(controller, keyOf(metadata));
  }
}

/** Tells whether some aspect of an object changed. Every aspect of a new or deleted one has. */
function changeOf<T>(after: T, before: T | undefined): (aspect: (object: T) => unknown) => boolean {
  return (aspect) => !before || !sameJson(aspect(before), aspect(after));
}
