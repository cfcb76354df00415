import { type Cluster, Clusters } from "../api/cluster.js";
import { type Rollout, Rollouts } from "../api/rollout.js";
import { clusterView } from "../client/views/cluster.js";
import { rolloutView } from "../client/views/rollout.js";
import { Informer } from "../kube/client/informer.js";
import { hasCode } from "../kube/client/transport.js";
import { createdAt, type Kind, type KubeObject, namespacedName, type Ref } from "../kube/objects/objects.js";
import type { Caller } from "./caller.js";
import type { FleetUpdate, Memory, Rights } from "./model.js";
import { fetchRights } from "./rights.js";

interface Watch<T extends KubeObject> {
  informer: Informer<T>;
  stop: AbortController;
}

const everywhere = "";
const [recheckMs, retryMs] = [10_000, 1000];

/** The Clusters and Rollouts that the caller may see, kept current by watches. Any number of pages share it. */
export class LiveFleet {
  /** By namespace. */
  readonly #clusters = new Map<string, Watch<Cluster>>();
  readonly #rollouts = new Map<string, Watch<Rollout>>();
  /** By the cluster's key: the revision of its last change, and its last measurement. */
  readonly #changedAt = new Map<string, number>();
  readonly #memory = new Map<string, Memory>();
  #revision = 1;
  /** A page whose revision is older than this may still show a deleted cluster, so it gets the whole list. */
  #lastRemoval = 1;
  #rights?: Rights;
  #outage?: string;
  #loaded = false;
  /** Infinite while a check is under way. */
  #checkedAt = 0;

  constructor(
    readonly caller: Caller,
    readonly signal: AbortSignal,
  ) {}

  get(ref: Ref): Cluster | undefined {
    return (this.#clusters.get(everywhere) ?? this.#clusters.get(String(ref.namespace)))?.informer.get(ref);
  }

  /** Answers from memory, so that a manager that is slow or away never holds a page up. */
  update(since: number): Omit<FleetUpdate, "measuring"> {
    const isTroubled = this.#outage !== undefined || this.#watchError() !== undefined;
    if (Date.now() - this.#checkedAt > (isTroubled ? retryMs : recheckMs)) void this.#recheck();
    this.#loaded ||= this.#rights !== undefined && this.#informers().every(({ listed }) => listed);
    const whole = since < this.#lastRemoval;
    const changed = listed(this.#clusters).filter(
      ({ metadata }) => whole || (this.#changedAt.get(namespacedName(metadata)) ?? 0) > since,
    );
    return {
      revision: this.#revision,
      whole,
      clusters: changed.map((cluster) => ({
        ...clusterView(cluster, Date.now()),
        memory: this.#memory.get(namespacedName(cluster.metadata)),
      })),
      rollouts: listed(this.#rollouts)
        .sort((a, b) => createdAt(b) - createdAt(a))
        .map(rolloutView),
      rights: this.#loaded ? this.#rights : undefined,
      outage: this.#outage,
    };
  }

  measured({ metadata }: Cluster, memory: Memory): void {
    if (this.get(metadata)?.metadata.uid !== metadata.uid) return;
    this.#memory.set(namespacedName(metadata), memory);
    this.#changedAt.set(namespacedName(metadata), ++this.#revision);
  }

  /** Asks for the caller's rights, and watches just what they allow: an open watch would outlive a membership. */
  async follow(): Promise<void> {
    const occupied = listed(this.#clusters).map(({ metadata }) => String(metadata.namespace));
    const rights = await fetchRights(this.caller, occupied);
    const namespaces = rights.seesFleet ? [everywhere] : rights.tenants.map(({ name }) => name);
    this.#watch(this.#clusters, Clusters, namespaces, (cluster, gone) => this.#note(cluster, gone));
    this.#watch(this.#rollouts, Rollouts, rights.seesRollouts ? [everywhere] : []);
    this.#rights = rights;
  }

  async #recheck(): Promise<void> {
    this.#checkedAt = Number.POSITIVE_INFINITY;
    const error = await this.follow().then(
      () => this.#watchError(),
      (error: unknown) => error,
    );
    this.#outage = error ? await this.caller.explain(error) : undefined;
    this.#checkedAt = Date.now();
  }

  #watch<T extends KubeObject>(
    watches: Map<string, Watch<T>>,
    kind: Kind<T>,
    namespaces: string[],
    onChange?: (object: T, gone: boolean) => void,
  ): void {
    for (const [namespace, { informer, stop }] of watches) {
      if (namespaces.includes(namespace)) continue;
      stop.abort();
      watches.delete(namespace);
      for (const object of informer.list()) onChange?.(object, true);
    }
    for (const namespace of namespaces.filter((one) => !watches.has(one))) {
      const stop = new AbortController();
      const informer = new Informer(this.caller.client, kind, { namespace })
        .onChange((object, { gone }) => onChange?.(object, gone))
        .start(AbortSignal.any([this.signal, stop.signal]));
      watches.set(namespace, { informer, stop });
    }
  }

  #note({ metadata }: Cluster, gone: boolean): void {
    const key = namespacedName(metadata);
    this.#changedAt.set(key, ++this.#revision);
    if (!gone) return;
    this.#lastRemoval = this.#revision;
    this.#changedAt.delete(key);
    this.#memory.delete(key);
  }

  #informers(): Pick<Informer<KubeObject>, "listed" | "error">[] {
    return [...this.#clusters.values(), ...this.#rollouts.values()].map(({ informer }) => informer);
  }

  /** A watch whose version has expired only lists again. */
  #watchError(): unknown {
    return this.#informers().find(({ error }) => error && !hasCode(error, 410))?.error;
  }
}

function listed<T extends KubeObject>(watches: Map<string, Watch<T>>): T[] {
  return [...watches.values()].flatMap(({ informer }) => informer.list());
}
