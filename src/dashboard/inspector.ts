import pLimit from "p-limit";
import type { Cluster } from "../api/cluster.js";
import { clustersAtOnce, lookInside } from "../client/inside.js";
import { fetchTroubles } from "../client/troubles.js";
import { fetchUsage, type Usage } from "../client/usage.js";
import { messageOf } from "../errors.js";
import { namespacedName, timestamp } from "../kube/objects/objects.js";
import type { LiveFleet } from "./live-fleet.js";
import type { Inside, Memory } from "./model.js";

/** Asks the clusters themselves. That lists all their pods, so it happens only when somebody wants to know. */
export class Inspector {
  readonly #limit = pLimit(clustersAtOnce);
  /** The keys of the clusters that are being measured, or wait to be. */
  readonly #pending = new Set<string>();

  constructor(readonly fleet: LiveFleet) {}

  get measuring(): number {
    return this.#pending.size;
  }

  /** One cluster's troubles. It measures the cluster's memory too. */
  async look(cluster: Cluster): Promise<Inside> {
    const seen = await lookInside(this.fleet.caller.client, cluster, (inside, signal) =>
      Promise.all([fetchUsage(inside, signal), fetchTroubles(inside, signal)]),
    ).catch(messageOf);
    this.fleet.measured(cluster, memoryFigures(typeof seen === "string" ? seen : seen[0]));
    return typeof seen === "string" ? { missing: seen } : { troubles: seen[1], advice: seen[0].advice };
  }

  /** Measures memory in the background. Pages get the figures when they next poll the fleet. */
  measure(clusters: Cluster[]): void {
    for (const cluster of clusters) {
      const key = namespacedName(cluster.metadata);
      if (this.#pending.has(key)) continue;
      this.#pending.add(key);
      void this.#limit(() => this.#measure(cluster)).finally(() => this.#pending.delete(key));
    }
  }

  async #measure(cluster: Cluster): Promise<void> {
    if (this.fleet.signal.aborted) return;
    const usage = await lookInside(this.fleet.caller.client, cluster, fetchUsage).catch(messageOf);
    this.fleet.measured(cluster, memoryFigures(usage));
  }
}

function memoryFigures(usage: Usage | string): Memory {
  const at = timestamp(Date.now());
  if (typeof usage === "string") return { at, missing: usage };
  const { requestedBytes, usedBytes } = usage;
  return { at, requestedBytes, usedBytes, missing: usedBytes === undefined ? "it serves no metrics" : undefined };
}
