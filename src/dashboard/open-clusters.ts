import type { Cluster } from "../api/cluster.js";
import { Machines } from "../api/machine.js";
import { MachinePools } from "../api/machine-pool.js";
import { clusterSelector } from "../api/names.js";
import type { Parts } from "../client/views/cluster.js";
import { eventSelections } from "../client/views/events.js";
import type { Client, Selection } from "../kube/client/client.js";
import { Informer } from "../kube/client/informer.js";
import { Events } from "../kube/objects/kinds.js";
import { type Kind, type KubeObject, namespacedName } from "../kube/objects/objects.js";

const idleMs = 30_000;

interface Watched {
  read(): Promise<Parts>;
  /** Ends the watches, unless a read puts it off. */
  closing: NodeJS.Timeout;
}

/** Watches the parts of a cluster only while a page shows it, since a fleet has tens of thousands of machines. */
export class OpenClusters {
  readonly #open = new Map<string, Watched>();

  constructor(
    readonly client: Client,
    readonly signal: AbortSignal,
  ) {}

  parts(cluster: Cluster): Promise<Parts> {
    const { read, closing } = this.#open.get(namespacedName(cluster.metadata)) ?? this.#watch(cluster);
    closing.refresh();
    return read();
  }

  #watch(cluster: Cluster): Watched {
    const { metadata } = cluster;
    const stop = new AbortController();
    const signal = AbortSignal.any([this.signal, stop.signal]);
    const watch = <T extends KubeObject>(
      kind: Kind<T>,
      selection: Selection = clusterSelector(metadata),
    ): Informer<T> => new Informer(this.client, kind, selection).start(signal);

    const [pools, machines] = [watch(MachinePools), watch(Machines)];
    const events = eventSelections(cluster).map((selection) => watch(Events, selection));

    const read = async (): Promise<Parts> => {
      const informers = [pools, machines, ...events];
      const refused = informers.find(({ listed, error }) => !listed && error);
      if (refused) throw refused.error;
      await Promise.all(informers.map((informer) => informer.synced(15_000)));
      return { pools: pools.list(), machines: machines.list(), events: events.flatMap((some) => some.list()) };
    };
    const close = (): void => {
      stop.abort();
      this.#open.delete(namespacedName(metadata));
    };
    const open = { read, closing: setTimeout(close, idleMs).unref() };
    this.#open.set(namespacedName(metadata), open);
    return open;
  }
}
