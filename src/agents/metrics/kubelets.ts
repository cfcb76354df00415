import { minorVersion } from "../../api/versions.js";
import { messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { Transport } from "../../kube/client/transport.js";
import { WorkQueue } from "../../kube/controller/queue.js";
import { type Node, Nodes } from "../../kube/objects/kinds.js";
import { follow, log } from "../runtime.js";
import { type Measure, type Measures, parseSummary, type Summary } from "./usage.js";

const askEveryMs = 10_000;

/** A kubelet that has been silent for this long has no figures, rather than old ones. */
const freshForMs = 45_000;

/** Asks every kubelet what its node and pods use, and holds the last answers. */
export class Kubelets {
  readonly #nodes;
  readonly #answers = new Map<string, Measures & { receivedAt: number }>();
  readonly #failing = new Set<string>();

  constructor(
    readonly client: Client,
    stop: AbortSignal,
  ) {
    const queue = new WorkQueue((name) => this.#refresh(name));
    stop.addEventListener("abort", () => void queue.stop());
    this.#nodes = follow(client, Nodes, stop).onChange((node, { before, gone }) => {
      const { name } = node.metadata;
      if (gone || !before || this.#failing.has(name)) queue.add(name);
    });
  }

  /** No API server is older than this minor version of Kubernetes. */
  oldestMinor(): number {
    return Math.min(...this.#nodes.list().map(({ status }) => minorVersion(status?.nodeInfo?.kubeletVersion ?? "1.0")));
  }

  nodeMeasures(name: string): Measure[] {
    const answer = this.#answers.get(name);
    return answer?.node && isFresh(answer) ? [answer.node] : [];
  }

  /** There can be two, when a pod has been made again on another node. */
  podMeasures(key: string): Measure[] {
    return [...this.#answers.values()].flatMap((answer) => {
      const measure = answer.pods.get(key);
      return measure && isFresh(answer) ? measure : [];
    });
  }

  async #refresh(name: string): Promise<number | undefined> {
    const node = this.#nodes.get({ name });
    if (!node) {
      this.#answers.delete(name);
      this.#failing.delete(name);
      return undefined;
    }
    try {
      this.#answers.set(name, { ...parseSummary(await this.#ask(node)), receivedAt: Date.now() });
      if (this.#failing.delete(name)) log(`the kubelet of ${name} answers again`);
    } catch (error) {
      if (!this.#failing.has(name)) log(`no figures from the kubelet of ${name}: ${messageOf(error)}`);
      this.#failing.add(name);
    }
    return askEveryMs;
  }

  /** The cluster's CA has signed each kubelet's certificate for its own address, so the API's credentials work. */
  async #ask({ status }: Node): Promise<Summary> {
    const address = status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
    const port = status?.daemonEndpoints?.kubeletEndpoint?.Port;
    if (!address || !port) throw new Error("its Node gives no address and port");
    const kubelet = new Transport({ ...this.client.connection, server: `https://${address}:${port}` });
    const call = { path: "/stats/summary", query: { only_cpu_and_memory: true }, timeoutMs: askEveryMs };
    return kubelet.json<Summary>(call).finally(() => kubelet.close());
  }
}

function isFresh({ receivedAt }: { receivedAt: number }): boolean {
  return Date.now() - receivedAt < freshForMs;
}
