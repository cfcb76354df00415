// Which revision of machines' configuration a cluster has, and which it wants.
import type { Cluster } from "./cluster.js";
import { bootstrapRevision } from "./versions.js";

/** The revision that all of its machines, and its hosted pods, are known to have. */
export function runningRevision({ status }: Cluster): number {
  return status?.bootstrapRevision ?? status?.release?.bootstrapRevision ?? bootstrapRevision;
}

/** The least revision that its owner or a Rollout has asked for. */
export function requestedRevision({ spec, status }: Cluster): number {
  return Math.min(Math.max(spec.bootstrapRevision ?? 1, status?.rollout?.bootstrapRevision ?? 1), bootstrapRevision);
}

/** Whether there is a newer revision than the one that it has, or is on its way to. */
export function isBehind(cluster: Cluster): boolean {
  const pinned = cluster.status?.release?.bootstrapRevision ?? bootstrapRevision;
  return Math.max(pinned, requestedRevision(cluster)) < bootstrapRevision;
}
