import type { Client } from "../kube/client.js";
import { Informer } from "../kube/informer.js";
import { DaemonSets, DisruptionBudgets, type Node, Pods } from "../kube/kinds.js";
import type { GuestScheduling, Scheduling } from "../providers/guest-scheduling.js";

const unfinished = "status.phase!=Succeeded,status.phase!=Failed";

function watchesOver(client: Client) {
  return {
    pods: new Informer(client, Pods, { fields: unfinished }),
    daemonSets: new Informer(client, DaemonSets),
    budgets: new Informer(client, DisruptionBudgets),
  };
}

export class KubeScheduling implements GuestScheduling {
  #open?: { watches: ReturnType<typeof watchesOver>; stop: AbortController };

  constructor(
    readonly client: Client,
    readonly nodes: () => Node[],
    readonly closed: AbortSignal,
    readonly changed: () => void,
  ) {
    closed.addEventListener("abort", () => this.forget());
  }

  async view(): Promise<Scheduling> {
    this.closed.throwIfAborted();
    if (!this.#open) {
      this.#open = { watches: watchesOver(this.client), stop: new AbortController() };
      for (const watch of Object.values(this.#open.watches)) watch.onChange(this.changed).start(this.#open.stop.signal);
    }
    const { watches } = this.#open;
    await Promise.all(Object.values(watches).map((watch) => watch.synced(15_000)));
    const { pods, daemonSets, budgets } = watches;
    return { nodes: this.nodes(), pods: pods.list(), daemonSets: daemonSets.list(), budgets: budgets.list() };
  }

  forget(): void {
    this.#open?.stop.abort();
    this.#open = undefined;
  }
}
