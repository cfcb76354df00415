import { isOomKill, isUnexplainedKill, longRunning } from "../../kube/objects/containers.js";
import type { Pod } from "../../kube/objects/kinds.js";
import { containerStatus } from "../live/pods.js";
import { wasNearLimit } from "../series.js";
import { toAmount } from "../usage.js";
import { toSeries } from "./history.js";
import type { ContainerRecord } from "./record.js";

interface Kill {
  at: number;
  /** The limit that the container had. */
  limit?: number;
  /** False if it may as well have been for a failed probe. */
  isOom: boolean;
}

/** The kills that the pods' statuses still show, the newest first. */
export function killsSeen(pods: readonly Pod[], { name, memory }: ContainerRecord): Kill[] {
  const kills = pods.flatMap((pod) => {
    const { state, lastState, resources } = containerStatus(pod, name) ?? {};
    const end = [state?.terminated, lastState?.terminated].find((one) => one && isOomKill(one, pod, name, true));
    if (!end) return [];
    const own = longRunning(pod.spec).find((container) => container.name === name);
    const limit = toAmount("memory", (resources ?? own?.resources)?.limits?.memory ?? 0);
    const at = Date.parse(String(end.finishedAt));
    const isOom = !isUnexplainedKill(end, pod, name) || wasNearLimit(memory && toSeries("memory", memory), limit, at);
    return { at, limit: limit || undefined, isOom };
  });
  return kills.sort((a, b) => b.at - a.at);
}

export function lastOomKill(pods: readonly Pod[], one: ContainerRecord): Kill | undefined {
  return killsSeen(pods, one).find(({ isOom }) => isOom);
}
