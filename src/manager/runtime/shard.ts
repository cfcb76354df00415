// One process's share of the fleet. A Cluster's label says which shard should have it, and `status.shard` which does.
import { Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { recordedParts } from "../../api/crds.js";
import { clusterRef, clusterSelector, systemNamespace } from "../../api/names.js";
import { defaultShard, holdingShard, wantedShard } from "../../api/shards.js";
import type { Part } from "../../controllers/context.js";
import { secretsSelection } from "../../controllers/secrets.js";
import type { CachedStore } from "../../kube/client/store.js";
import { whileLeading } from "../../kube/controller/election.js";
import { WorkQueue } from "../../kube/controller/queue.js";
import { Leases, Secrets } from "../../kube/objects/kinds.js";
import { type Kind, namespacedName, type Ref, refOf } from "../../kube/objects/objects.js";
import { pause } from "../../time.js";
import { controllersLease } from "./installation.js";

const partKinds: Kind[] = [...recordedParts, Backups];
const againMs = 5000;

export function shardLease(shard: string): Ref {
  const { name } = controllersLease;
  return { namespace: systemNamespace, name: shard === defaultShard ? name : `${name}-${shard}` };
}

export interface ShardEvents {
  gained(cluster: Cluster): void;
  lost(cluster: Cluster): void;
  onError(key: string, error: unknown): void;
}

interface Held {
  since: number;
  passes: Set<Promise<unknown>>;
}

const heldFromNow = (): Held => ({ since: Date.now(), passes: new Set() });

export class Shard {
  /** The clusters that may be given passes, by key, with those that are under way. */
  readonly #open = new Map<string, Held>();
  /** By shard: the wait for its Lease, while it holds clusters that should be ours. */
  readonly #takeovers = new Map<string, AbortController>();
  readonly #warned = new Set<string>();
  readonly #queue: WorkQueue;

  /** The store must have been filled after this shard's Lease was taken. */
  constructor(
    readonly name: string,
    readonly store: CachedStore,
    readonly events: ShardEvents,
  ) {
    this.#queue = new WorkQueue((key) => this.#settle(key), { onError: events.onError });
    const follow = (cluster: Cluster, isOurs: boolean): void => {
      const key = namespacedName(cluster.metadata);
      if (isOurs) this.#open.set(key, this.#open.get(key) ?? heldFromNow());
      if (!isOurs || wantedShard(cluster) !== name) this.#queue.add(key);
    };
    for (const cluster of store.list(Clusters)) follow(cluster, holdingShard(cluster) === name);
    store.onChange(Clusters, (cluster, { before, gone }) => {
      // No other shard has worked on a new Cluster, so the caches need no refresh.
      if (gone || !before) follow(cluster, !gone && holdingShard(cluster) === name);
      else if (holdingShard(before) !== holdingShard(cluster) || wantedShard(before) !== wantedShard(cluster))
        follow(cluster, false);
    });
  }

  /** What belongs to no cluster is the default shard's. */
  holds(cluster: Cluster | undefined): boolean {
    return cluster ? this.#open.has(namespacedName(cluster.metadata)) : this.name === defaultShard;
  }

  heldSince({ metadata }: Cluster): number {
    return this.#open.get(namespacedName(metadata))?.since ?? Date.now();
  }

  /** The Cluster that an object is, or is a part of. */
  findCluster(kind: Kind, key: string): Cluster | undefined {
    if (kind === Clusters) return this.store.get(Clusters, refOf(key));
    const part = kind.namespaced ? (this.store.get(kind, refOf(key)) as Part | undefined) : undefined;
    return part && this.store.get(Clusters, clusterRef(part));
  }

  /** Runs the pass if its object is this shard's. */
  async admit<T>(kind: Kind, key: string, pass: () => Promise<T>): Promise<T | undefined> {
    const cluster = this.findCluster(kind, key);
    if (!this.holds(cluster)) return undefined;
    const underWay = cluster && this.#open.get(namespacedName(cluster.metadata))?.passes;
    const running = pass();
    underWay?.add(running);
    return running.finally(() => underWay?.delete(running));
  }

  stop(): Promise<void> {
    for (const takeover of this.#takeovers.values()) takeover.abort();
    return this.#queue.stop();
  }

  async #settle(key: string): Promise<number | undefined> {
    const cluster = this.store.get(Clusters, refOf(key));
    this.#takeOverFromDeadShards();
    if (!cluster || holdingShard(cluster) !== this.name) return void this.#open.delete(key);
    const wanted = wantedShard(cluster);
    if (wanted !== this.name && (await this.#isRunning(wanted))) return this.#handOver(cluster);

    if (!this.#open.has(key)) await this.#receive(cluster);
    if (wanted === this.name) return void this.#warned.delete(key);
    const message = `no shard "${wanted}" is running, so it stays with "${this.name}". Start that shard, or mend the label`;
    if (!this.#warned.has(key)) this.store.record(cluster, { type: "Warning", reason: "NoSuchShard", message });
    this.#warned.add(key);
    return againMs;
  }

  /** The last holder's writes may not have reached these caches yet. */
  async #receive(cluster: Cluster): Promise<void> {
    await Promise.all([
      ...partKinds.map((kind) => this.store.refresh(kind, clusterSelector(cluster.metadata))),
      this.store.refresh(Secrets, secretsSelection(cluster)),
    ]);
    this.#open.set(namespacedName(cluster.metadata), heldFromNow());
    this.events.gained(cluster);
  }

  async #handOver(cluster: Cluster): Promise<undefined> {
    const key = namespacedName(cluster.metadata);
    const underWay = this.#open.get(key)?.passes ?? [];
    this.#open.delete(key);
    await Promise.allSettled(underWay);
    this.events.lost(cluster);
    const latest = this.store.get(Clusters, cluster.metadata);
    if (latest && holdingShard(latest) === this.name) await this.#assign(latest, wantedShard(cluster));
    return undefined;
  }

  /** The write is refused if the Cluster has changed since it was read, so two shards cannot both assign it. */
  #assign({ metadata }: Cluster, shard: string): Promise<Cluster> {
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { shard } };
    return this.store.patch(Clusters, metadata, patch, "status");
  }

  /** A cluster is handed only to a shard that seems to run, so that a misspelt label does not strand it. */
  async #isRunning(shard: string): Promise<boolean> {
    const lease = await this.store.client.get(Leases, shardLease(shard));
    const { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = lease?.spec ?? {};
    return Boolean(holderIdentity) && Date.parse(renewTime) + leaseDurationSeconds * 1000 > Date.now();
  }

  /** The clusters that should be ours, and are another shard's. */
  #claims(): Cluster[] {
    return this.store.list(Clusters).filter((one) => wantedShard(one) === this.name && holdingShard(one) !== this.name);
  }

  /** A living shard hands over by itself. Whoever gets the Lease of a dead one may do that in its name. */
  #takeOverFromDeadShards(): void {
    const holders = new Set(this.#claims().map(holdingShard));
    for (const [shard, takeover] of this.#takeovers) if (!holders.has(shard)) takeover.abort();
    for (const shard of holders) {
      if (this.#takeovers.has(shard)) continue;
      const takeover = new AbortController();
      this.#takeovers.set(shard, takeover);
      const onError = (error: unknown): void => this.events.onError(shard, error);
      const candidate = {
        client: this.store.client,
        lease: shardLease(shard),
        identity: `shard ${this.name}`,
        onError,
      };
      const takeOver = async (leading: AbortSignal): Promise<void> => {
        for (const cluster of this.#claims().filter((one) => holdingShard(one) === shard)) {
          if (!leading.aborted) await this.#assign(cluster, this.name).catch(onError);
        }
      };
      void whileLeading(candidate, takeover.signal, takeOver).finally(async () => {
        await pause(1000, takeover.signal);
        this.#takeovers.delete(shard);
        for (const { metadata } of this.#claims()) this.#queue.add(namespacedName(metadata));
      });
    }
  }
}
