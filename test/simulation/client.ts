import type { Happening } from "../../src/kube/client/store.js";
import { Events } from "../../src/kube/objects/kinds.js";
import type { Kind, KubeObject } from "../../src/kube/objects/objects.js";
import type { MemoryApi } from "./api.js";
import type { Network } from "./network.js";

/** What the real store and informers need of a `Client`, with the simulated network between them and the API. */
export class SimulatedClient {
  /** By kind. A watch keeps its order, so nothing arrives before `nextArrival`. */
  readonly #watches = new Map<string, { nextArrival: number; report?(event: object): void }>();

  constructor(
    readonly api: MemoryApi,
    readonly network: Network,
    readonly record: (event: Happening & { involvedObject: { name: string } }) => void,
  ) {
    const watcher = (kind: Kind, object: KubeObject, gone: boolean) => {
      const watch = this.#watches.get(kind.plural);
      if (!watch) return;
      const now = network.clock.now();
      watch.nextArrival = Math.max(watch.nextArrival, now + network.lag());
      network.after(watch.nextArrival - now, () => watch.report({ type: gone ? "DELETED" : "MODIFIED", object }));
    };
    api.watchers.add(watcher);
    network.signal.addEventListener("abort", () => api.watchers.delete(watcher));
  }

  async snapshot(kind: Kind) {
    this.#watches.set(kind.plural, { nextArrival: 0 });
    return { items: this.api.list(kind), resourceVersion: String(this.api.version) };
  }

  watch(kind: Kind, _, report): Promise<never> {
    this.#watches.get(kind.plural).report = report;
    return new Promise(() => {});
  }

  async create(kind: Kind, object) {
    return kind === Events ? this.record(object) : this.#send("create", kind, [object]);
  }

  patch(kind: Kind, ref, patch, { subresource }) {
    return this.#send("patch", kind, [ref, patch, subresource]);
  }

  delete(kind: Kind, ref) {
    return this.#send("delete", kind, [ref]);
  }

  #send(verb: string, kind: Kind, args: unknown[]) {
    const call = { to: "manager", name: `${verb} ${kind.plural}`, args, writes: true } as const;
    return this.network.send(call, () => this.api[verb](kind, ...args));
  }
}
