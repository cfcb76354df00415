// Where hosted control planes touch the other controllers.
import { type Cluster, Clusters } from "../../api/cluster.js";
import { shouldSleep } from "../../api/hibernation.js";
import { isHosted } from "../../api/hosting.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { MachinePools } from "../../api/machine-pool.js";
import { clusterOf, partsOf } from "../../api/names.js";
import type { Store } from "../../kube/client/store.js";
import { type Condition, currentCondition, waiting } from "../../kube/objects/conditions.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import { isDeleting, keyOf, type Ref } from "../../kube/objects/objects.js";
import type { Wake } from "../wakeups.js";

/** What its pods hold up: the cluster's being Ready or, once it is deleted, its going. */
export function hostedBlocker(cluster: Cluster, now: number): Condition | undefined {
  if (!isHosted(cluster)) return undefined;
  const { hosted, restore, release } = cluster.status ?? {};
  const condition = currentCondition(cluster, hosted);
  if (condition.state !== "ready") return { ...condition, message: `control plane: ${condition.message}` };
  // These begin with no change of the spec, so the report may not know of them yet.
  if (isDeleting(cluster) || hosted?.asleep) return undefined;
  if (restore?.id !== hosted?.restore) return waiting("Restoring", "waiting for its control plane to be restored");
  if ((hosted?.bootstrapRevision ?? 1) < (release?.bootstrapRevision ?? 1))
    return waiting("Rolling", "waiting for its control plane to take the new configuration");
  return shouldSleep(cluster.spec.hibernation, now)
    ? waiting("Stopping", "waiting for its machines and pods to end")
    : undefined;
}

export function hostedOn(clusters: Cluster[], host: Ref): Cluster[] {
  return clusters.filter(({ status }) => status?.hosted?.host && keyOf(status.hosted.host) === keyOf(host));
}

export function wakeHostedOn(store: Store, wake: Wake, host: Ref): void {
  for (const { metadata } of hostedOn(store.list(Clusters), host)) wake("hosted", keyOf(metadata));
}

export function wakeForHosting(store: Store, wake: Wake): void {
  store.onChange(LoadBalancers, (balancer) => balancer.spec.service && wakeHostedOn(store, wake, clusterOf(balancer)));
  store.onChange(
    Machines,
    (machine, { before, gone }) => (gone || !before) && wake("hosted", keyOf(clusterOf(machine))),
  );
  store.onChange(Clusters, (cluster, { before }) => {
    if (!isHosted(cluster)) return;
    const [now, was] = [cluster.status, before?.status];
    if (!sameJson([now?.release, now?.founded, now?.restore], [was?.release, was?.founded, was?.restore]))
      wake("hosted", keyOf(cluster.metadata));
    if (sameJson(now?.hosted, was?.hosted)) return;
    if (!sameJson(now?.hosted?.apiPods, was?.hosted?.apiPods)) wake("deprecations", keyOf(cluster.metadata));
    for (const controller of ["cluster", "installer", "database"] as const) wake(controller, keyOf(cluster.metadata));
    for (const { metadata } of store.list(MachinePools, partsOf(cluster.metadata))) wake("pool", keyOf(metadata));
  });
}
