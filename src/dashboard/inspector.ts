import type { Cluster } from "../api/cluster.js";
import { messageOf } from "../errors.js";
import { troublesIn } from "../fleet/troubles.js";
import { type Usage, usageIn } from "../fleet/workloads.js";
import { keyOf, timestamp } from "../kube/objects/objects.js";
import type { LiveFleet } from "./live-fleet.js";
import type { Inside, Memory } from "./model.js";

const clustersAtOnce = 32;

/** Asks the clusters themselves. That lists all their pods, so it happens only when somebody wants to know. */
export class Inspector {
  readonly #waiting = new Map<string, Cluster>();
  readonly #asking = new Set<string>();

  constructor(readonly fleet: LiveFleet) {}

  get measuring(): number {
    return this.#waiting.size + this.#asking.size;
  }

  /** One cluster's troubles. Its memory is measured on the same visit. */
  async look(cluster: Cluster): Promise<Inside> {
    const seen = await this.fleet.caller
      .lookInside(cluster, (inside, signal) => Promise.all([usageIn(inside, signal), troublesIn(inside, signal)]))
      .catch(messageOf);
    this.fleet.measured(cluster, memoryOf(typeof seen === "string" ? seen : seen[0]));
    return typeof seen === "string" ? { missing: seen } : { troubles: seen[1], advice: seen[0].advice };
  }

  /** Measures memory in the background. The figures reach pages with the fleet's news. */
  measure(clusters: Cluster[]): void {
    for (const cluster of clusters) {
      const key = keyOf(cluster.metadata);
      if (!this.#asking.has(key)) this.#waiting.set(key, cluster);
    }
    this.#askNext();
  }

  #askNext(): void {
    for (const [key, cluster] of this.#waiting) {
      if (this.#asking.size >= clustersAtOnce || this.fleet.signal.aborted) return;
      this.#waiting.delete(key);
      this.#asking.add(key);
      void this.#ask(key, cluster);
    }
  }

  async #ask(key: string, cluster: Cluster): Promise<void> {
    this.fleet.measured(cluster, memoryOf(await this.fleet.caller.lookInside(cluster, usageIn).catch(messageOf)));
    this.#asking.delete(key);
    this.#askNext();
  }
}

function memoryOf(usage: Usage | string): Memory {
  const at = timestamp(Date.now());
  if (typeof usage === "string") return { at, missing: usage };
  const { requestedBytes, usedBytes } = usage;
  return { at, requestedBytes, usedBytes, missing: usedBytes === undefined ? "it serves no metrics" : undefined };
}
