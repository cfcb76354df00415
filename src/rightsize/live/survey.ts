import type { Client } from "../../kube/client/client.js";
import { statusesOf } from "../../kube/objects/containers.js";
import { isNodeReady, Nodes, type Pod, Pods } from "../../kube/objects/kinds.js";
import { namespacedName } from "../../kube/objects/objects.js";
import { pause } from "../../time.js";
import { sum } from "../statistics.js";
import type { Resource } from "../usage.js";
import { lacksRoom, type Survey } from "./audit.js";
import { Meter, type MeterName, millicoresBetween, type Reading } from "./meter.js";
import { podCondition } from "./pods.js";

/** Longer than a kubelet takes between two measurements. */
const cpuWindowMs = 20_000;

/** A cluster's nodes and pods, and what the pods use at the moment. */
export async function survey(
  client: Client,
  source: MeterName | undefined,
  detail: (text: string) => void,
): Promise<Survey> {
  const [nodes, pods] = await Promise.all([client.list(Nodes), client.list(Pods)]);
  const meter = new Meter(client, source);
  const read = () => meter.read(nodes.filter(isNodeReady).map(({ metadata }) => metadata.name));
  const first = await read();
  const lacksCpu = (pod: Pod) => /cpu/.test(pod.status?.reason ?? podCondition(pod, "PodScheduled")?.message ?? "");
  const needsRates = pods.filter(lacksRoom).some(lacksCpu) && first.some(({ millicores }) => millicores === undefined);
  if (!needsRates) return { nodes, pods, use: usePerPod(pods, [], first) };
  detail("a pod lacks CPU, whose use takes two readings");
  await pause(cpuWindowMs);
  return { nodes, pods, use: usePerPod(pods, first, await read()) };
}

/** A pod's use is known only if that of all its containers is: one that is starting or crashing will want more. */
export function usePerPod(pods: readonly Pod[], earlier: readonly Reading[], later: readonly Reading[]): Survey["use"] {
  const [before, now] = [earlier, later].map(
    (readings) => new Map(readings.map((each) => [`${each.namespace}/${each.pod}/${each.container}`, each])),
  );
  const use = new Map<string, Partial<Record<Resource, number>>>();
  for (const pod of pods) {
    const running = statusesOf(pod).filter(({ state }) => state?.terminated?.exitCode !== 0);
    const keys = running.map(({ name }) => `${namespacedName(pod.metadata)}/${name}`);
    const readings = keys.flatMap((key) => now?.get(key) ?? []);
    if (keys.length === 0 || readings.length < keys.length) continue;
    const rates = readings.flatMap((reading, at) => millicoresBetween(before?.get(keys[at] ?? ""), reading) ?? []);
    const cpu = rates.length === keys.length ? sum(rates) : undefined;
    use.set(namespacedName(pod.metadata), { memory: sum(readings.map(({ memory }) => memory)), cpu });
  }
  return use;
}
