import { largestSize } from "../../api/autoscale.js";
import type { Rollout, Wave } from "../../api/rollout.js";
import { namespacedName } from "../../kube/objects/objects.js";
import { sum } from "../../rightsize/statistics.js";
import { type ClusterState, clusterState, type SeenRollout } from "./cluster-state.js";

/** How many clusters have been begun by the end of each wave. No wave is empty. */
export function waveEnds({ canary, waves }: Rollout["spec"], total: number): number[] {
  const ends = [canary, ...[...waves, 100].map((percent) => Math.ceil((total * percent) / 100))];
  const fitting = ends.filter((end) => end >= Math.max(canary, 1)).map((end) => Math.min(end, total));
  return [...new Set(fitting)].sort((a, b) => a - b);
}

/** The Rollout's clusters in the order in which they are begun: canaries first, and small ones before large. */
export function inRolloutOrder(seen: SeenRollout): ClusterState[] {
  const size = ({ cluster }: ClusterState): number => sum(cluster.spec.workers.map(largestSize));
  const name = ({ cluster }: ClusterState): string => namespacedName(cluster.metadata);
  return seen.candidates
    .flatMap((candidate) => clusterState(seen, candidate) ?? [])
    .sort((a, b) => Number(b.mayBeCanary) - Number(a.mayBeCanary) || size(a) - size(b) || (name(a) < name(b) ? -1 : 1));
}

/** A wave takes whichever clusters are due, so one that waits for Sunday's window holds up only the last. */
export function countWaves({ spec, status }: Rollout, states: ClusterState[]): Wave[] {
  const current = status?.wave ?? 1;
  const ends = waveEnds(spec, states.filter(({ is }) => is !== "skipped").length);
  let before = 0;
  return Array.from({ length: Math.max(ends.length, current) }, (_, index) => {
    const begun = states.filter(({ wave }) => wave === index + 1);
    const count = (what: ClusterState["is"]): number => begun.filter(({ is }) => is === what).length;
    const end = index + 1 < current ? 0 : (ends[index] ?? ends.at(-1) ?? 0);
    const size = Math.max(end - before, begun.length);
    before += size;
    return {
      size,
      done: count("done"),
      failed: count("failed"),
      upgrading: begun.length - count("done") - count("failed"),
    };
  });
}
