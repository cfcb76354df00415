import pLimit from "p-limit";
import { Failure } from "../../errors.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { Nodes } from "../../kube/objects/kinds.js";
import type { Kind, KubeObject } from "../../kube/objects/objects.js";
import { toBytes, toNanos } from "../../kube/objects/quantity.js";
import { type ContainerNames, containerNames, type Details, parseCadvisor } from "./cadvisor.js";

const meterNames = ["kubelet", "metrics-api"] as const;
export type MeterName = (typeof meterNames)[number];

/** One container, at the time at which its node measured it. */
export interface Reading extends ContainerNames {
  time: number;
  /** The working set, in bytes. */
  memory: number;
  /** A kubelet counts CPU seconds, and the metrics API gives a rate. */
  cpuSeconds?: number;
  millicores?: number;
}

interface PodMetrics extends KubeObject {
  timestamp: string;
  containers: { name: string; usage: { memory: string; cpu: string } }[];
}

const PodMetrics: Kind<PodMetrics> = {
  apiVersion: "metrics.k8s.io/v1beta1",
  kind: "PodMetrics",
  plural: "pods",
  namespaced: true,
};

const nodesAtOnce = 16;

/** Reads containers' use from the kubelets, which are fresher, or else from the metrics API. */
export class Meter {
  constructor(
    private readonly client: Client,
    private chosen?: MeterName,
  ) {}

  /** What is asked, for a report that has no samples. */
  get query(): string {
    return this.chosen === "metrics-api"
      ? `GET ${pathOf(PodMetrics)}`
      : "GET /api/v1/nodes/NODE/proxy/metrics/resource";
  }

  /** The first source that answers is kept, so that one series never mixes the two. */
  async read(nodes: readonly string[], namespace?: string): Promise<Reading[]> {
    if (nodes.length === 0) return [];
    const refusals = new Map<MeterName, Failure>();
    for (const source of this.chosen ? [this.chosen] : meterNames) {
      try {
        const readings = await (source === "kubelet"
          ? this.#fromKubelets(nodes, "resource", parseKubeletMetrics)
          : this.#fromMetricsApi(namespace));
        this.chosen = source;
        return readings;
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        refusals.set(source, error);
      }
    }
    const wayOut = "Sendan needs `get` on nodes/proxy, or metrics-server and `list` on pods.metrics.k8s.io.";
    const causes = [...refusals].map(([source, { message }]) => `  ${source}: ${message}`);
    const [cause] = refusals.values();
    throw new Failure(["cannot read what the containers use.", ...causes, wayOut].join("\n"), { cause });
  }

  /** The metrics API has none, and nor has a kubelet that leaves its statistics to the container runtime. */
  async details(nodes: readonly string[]): Promise<Details[]> {
    return this.chosen === "kubelet" ? this.#fromKubelets(nodes, "cadvisor", parseCadvisor).catch(() => []) : [];
  }

  /** A node that does not answer leaves its own containers unmeasured, and no others. */
  async #fromKubelets<T>(nodes: readonly string[], page: string, parse: (text: string) => T[]): Promise<T[]> {
    const ask = (name: string) => this.client.text({ path: pathOf(Nodes, { name }, `proxy/metrics/${page}`) });
    const limit = pLimit(nodesAtOnce);
    const answers = await Promise.allSettled(nodes.map((name) => limit(() => ask(name).then(parse))));
    if (answers.every((answer) => answer.status === "rejected")) throw answers[0]?.reason;
    return answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : []));
  }

  async #fromMetricsApi(namespace?: string): Promise<Reading[]> {
    const pods = await this.client.list(PodMetrics, { namespace });
    return pods.flatMap(({ metadata, timestamp, containers }) =>
      containers.map(({ name, usage }) => ({
        namespace: metadata.namespace ?? "",
        pod: metadata.name,
        container: name,
        time: Date.parse(timestamp),
        memory: toBytes(usage.memory),
        millicores: Number(toNanos(usage.cpu)) / 1e6,
      })),
    );
  }
}

/** The kubelet's `/metrics/resource`. */
export function parseKubeletMetrics(text: string): Reading[] {
  const findSeries = (metric: string) => [...text.matchAll(new RegExp(`^${metric}\\{(.*)\\} (\\S+) (\\d+)$`, "gm"))];
  const cpu = new Map(
    findSeries("container_cpu_usage_seconds_total").map(([, labels, value]) => [labels, Number(value)]),
  );
  const readings = findSeries("container_memory_working_set_bytes").map(([, labels = "", value, time]) => ({
    ...containerNames(labels),
    time: Number(time),
    memory: Number(value),
    cpuSeconds: cpu.get(labels),
  }));
  // A container that has ended lingers for a while, at zero.
  return readings.filter(({ memory }) => memory > 0);
}

/** The rate at which a container used CPU. A counter that fell belongs to a container that has restarted. */
export function millicoresBetween(earlier: Reading | undefined, later: Reading): number | undefined {
  if (later.millicores !== undefined) return later.millicores;
  if (earlier?.cpuSeconds === undefined || later.cpuSeconds === undefined) return undefined;
  const seconds = later.cpuSeconds - earlier.cpuSeconds;
  return seconds >= 0 && later.time > earlier.time ? (1e6 * seconds) / (later.time - earlier.time) : undefined;
}
