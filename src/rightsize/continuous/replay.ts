// Continuous sizing over a recorded history, through the same `learn` that the agent runs.
import { between, day, hour } from "../series.js";
import type { Settings } from "../settings.js";
import { type Resource, type Series, toAmount } from "../usage.js";
import { withSample } from "./history.js";
import { learn, type Owner } from "./learn.js";
import type { ContainerRecord } from "./record.js";

/** Far above any use, so that the first decision is not held by the dead band. */
const resources = { requests: { memory: "1Pi", cpu: "1M" } };
const workload: Owner = {
  kind: "Deployment",
  metadata: { name: "replayed" },
  spec: { template: { spec: { containers: [{ name: "app", resources }] } } },
};

/** The request in each hour after the first day, decided from all that came before that hour. */
export function* hourlyRequests(
  resource: Resource,
  use: Series,
  settings: Settings,
): Iterable<{ from: number; request: number }> {
  const observed = { workload, pods: [], policies: [], canLowerMemoryLimits: true, currentUse: () => undefined };
  // The first day is counted here, since the agent would take the time between sparse samples for gaps.
  const optIn = { mode: "auto", afterMs: 0, settings } as const;
  let learnt: ContainerRecord = { name: "app", basis: JSON.stringify(resources) };
  const start = use.times[0] ?? 0;
  for (let now = start + hour; now <= (use.times.at(-1) ?? 0); now += hour) {
    const { times, values } = between(use, now - hour, now);
    for (const [index, time] of times.entries()) {
      learnt[resource] = withSample(resource, learnt[resource], time, values[index] ?? 0);
    }
    if (now - start < day) continue;
    [learnt = learnt] = learn({ ...observed, optIn, now }, [learnt]).learnt;
    const request = learnt.size?.requests?.[resource];
    if (request) yield { from: now, request: toAmount(resource, request) };
  }
}
