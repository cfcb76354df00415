// Where hosted control planes touch the other controllers.
import type { Cluster } from "../../api/cluster.js";
import { shouldSleep } from "../../api/hibernation.js";
import { isHosted } from "../../api/hosting.js";
import { type Condition, currentCondition, waiting } from "../../kube/objects/conditions.js";
import { isDeleting, keyOf, type Ref } from "../../kube/objects/objects.js";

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
