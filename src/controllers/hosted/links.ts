// Where hosted control planes touch the other controllers.
import { type Cluster, Clusters } from "../../api/cluster.js";
import { isHosted } from "../../api/hosting.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { MachinePools } from "../../api/machine-pool.js";
import { clusterOf, partsOf } from "../../api/names.js";
import { type Verdict, verdictOf } from "../../kube/conditions.js";
import { sameJson } from "../../kube/merge-patch.js";
import { keyOf, type Ref } from "../../kube/objects.js";
import type { Store } from "../../kube/store.js";
import type { Wake } from "../wakeups.js";

/** What its pods hold up: the cluster's being Ready or, once it is deleted, its going. */
export function hostedHoldup(cluster: Cluster): Verdict | undefined {
  const verdict = verdictOf(cluster, cluster.status?.hosted);
  return !isHosted(cluster) || verdict.state === "ready"
    ? undefined
    : { ...verdict, message: `control plane: ${verdict.message}` };
}

export function guestsOn(clusters: Cluster[], host: Ref): Cluster[] {
  return clusters.filter(({ status }) => status?.hosted?.host && keyOf(status.hosted.host) === keyOf(host));
}

export function wakeGuestsOn(store: Store, wake: Wake, host: Ref): void {
  for (const { metadata } of guestsOn(store.list(Clusters), host)) wake("hosted", keyOf(metadata));
}

export function wakeForHosting(store: Store, wake: Wake): void {
  store.onChange(LoadBalancers, (balancer) => balancer.spec.service && wakeGuestsOn(store, wake, clusterOf(balancer)));
  store.onChange(
    Machines,
    (machine, { before, gone }) => (gone || !before) && wake("hosted", keyOf(clusterOf(machine))),
  );
  store.onChange(Clusters, (cluster, { before }) => {
    if (!isHosted(cluster)) return;
    const [now, was] = [cluster.status, before?.status];
    if (!sameJson([now?.release, now?.founded], [was?.release, was?.founded])) wake("hosted", keyOf(cluster.metadata));
    if (sameJson(now?.hosted, was?.hosted)) return;
    for (const controller of ["cluster", "installer", "database"] as const) wake(controller, keyOf(cluster.metadata));
    for (const { metadata } of store.list(MachinePools, partsOf(cluster.metadata))) wake("pool", keyOf(metadata));
  });
}
