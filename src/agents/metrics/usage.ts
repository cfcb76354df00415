// From what kubelets report to the objects of metrics.k8s.io.
import { createdAt, type KubeObject, namespacedName, timestamp } from "../../kube/objects/objects.js";

interface Stats {
  cpu?: { time?: string; usageNanoCores?: number };
  memory?: { workingSetBytes?: number };
}

/** What is read of a kubelet's `/stats/summary`. */
export interface Summary {
  node?: Stats;
  pods?: { podRef: { namespace: string; name: string }; containers?: (Stats & { name: string })[] }[];
}

interface Usage {
  cpu: string;
  memory: string;
}

/** `at` is when the kubelet measured it. */
export type Measure = { at: number } & ({ usage: Usage } | { containers: { name: string; usage: Usage }[] });

export interface Measures {
  node?: Measure;
  /** By namespace and name. */
  pods: Map<string, Measure>;
}

/** A kubelet works out a CPU rate from its last two samples, which are at most this far apart. */
const window = "20s";

export function parseSummary({ node = {}, pods = [] }: Summary): Measures {
  const measured = pods.flatMap(({ podRef, containers = [] }): [string, Measure][] => {
    // A container that has ended lingers for a while, at zero.
    const running = containers.filter(({ memory }) => memory?.workingSetBytes !== 0);
    const parts = running.flatMap(({ name, ...stats }) => {
      const measure = parseStats(stats);
      return measure ? { name, ...measure } : [];
    });
    // An autoscaler would take a pod with a container left out for one that uses less.
    if (parts.length === 0 || parts.length < running.length) return [];
    const at = Math.min(...parts.map((part) => part.at));
    return [[namespacedName(podRef), { at, containers: parts.map(({ name, usage }) => ({ name, usage })) }]];
  });
  return { node: parseStats(node), pods: new Map(measured) };
}

function parseStats({ cpu, memory }: Stats): { at: number; usage: Usage } | undefined {
  const at = Date.parse(cpu?.time ?? "");
  if (cpu?.usageNanoCores === undefined || !memory?.workingSetBytes || Number.isNaN(at)) return undefined;
  return { at, usage: { cpu: `${cpu.usageNanoCores}n`, memory: `${Math.ceil(memory.workingSetBytes / 1024)}Ki` } };
}

/**
 * The newest measure under an object's name. One that is older than the object belongs to an earlier object of that
 * name.
 */
export function newestMeasure(object: KubeObject, measures: Measure[]): Measure | undefined {
  return measures.filter(({ at }) => at >= createdAt(object)).sort((a, b) => b.at - a.at)[0];
}

export function metricsObject(object: KubeObject, measures: Measure[]): object | undefined {
  const newest = newestMeasure(object, measures);
  if (!newest) return undefined;
  const { name, namespace, labels, creationTimestamp } = object.metadata;
  const { at, ...figures } = newest;
  return { metadata: { name, namespace, labels, creationTimestamp }, timestamp: timestamp(at), window, ...figures };
}
