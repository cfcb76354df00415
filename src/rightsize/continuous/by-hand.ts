// Raises that a person makes are kept for a while. They may know what no history shows, such as tomorrow's launch.
import { longRunning } from "../../kube/objects/containers.js";
import type { Pod } from "../../kube/objects/kinds.js";
import { type ContainerRecord, sizeChanges } from "./record.js";

export interface PodsOverTime {
  now: number;
  pods: Pod[];
  /** The pods as they were at the last look, or as the last resize left them, by their uid. */
  earlierPods?: ReadonlyMap<string | undefined, Pod>;
}

/** When someone other than Sendan last raised each pod's resources. A raise older than `holdsMs` is forgotten. */
export function podsRaisedByHand(
  { now, pods, earlierPods }: PodsOverTime,
  { name, size, raisedByHand }: ContainerRecord,
  holdsMs: number,
): ContainerRecord["raisedByHand"] {
  const resourcesIn = (pod?: Pod) => longRunning(pod?.spec).find((container) => container.name === name)?.resources;
  const raises = pods.flatMap((pod) => {
    const { uid } = pod.metadata;
    const earlier = earlierPods?.get(uid);
    const rose = earlier && sizeChanges(resourcesIn(earlier), resourcesIn(pod)).some(({ by }) => by > 0);
    const isOurs = size && sizeChanges(resourcesIn(pod), size).length === 0;
    const at = rose && !isOurs ? now : raisedByHand?.[String(uid)];
    return at !== undefined && now - at < holdsMs ? [[String(uid), at] as const] : [];
  });
  return raises.length > 0 ? Object.fromEntries(raises) : undefined;
}
