import { type Clock, wallClock } from "../../time.js";
import { RateLimit } from "../controller/rate-limit.js";
import { mergeStatusWrites, type StatusPatch, type WriteStatus } from "../controller/status-writes.js";
import { Events } from "../objects/kinds.js";
import { type Kind, type KubeObject, type Labels, microTimestamp, type Ref, timestamp } from "../objects/objects.js";
import type { Client } from "./client.js";
import { Informer, type Listener } from "./informer.js";
import { share } from "./sharing.js";

export interface Happening {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

/** What controllers see of the API. Reads come from memory: they may lag behind others' writes, never behind our own. */
export interface Store {
  onChange<T extends KubeObject>(kind: Kind<T>, listener: Listener<T>): void;
  get<T extends KubeObject>(kind: Kind<T>, ref: Ref): T | undefined;
  list<T extends KubeObject>(kind: Kind<T>, where?: { namespace?: string; labels?: Labels }): T[];
  create<T extends KubeObject>(kind: Kind<T>, object: T): Promise<T>;
  /** A JSON merge patch. */
  patch<T extends KubeObject>(kind: Kind<T>, ref: Ref, patch: object, subresource?: "status"): Promise<T>;
  delete<T extends KubeObject>(kind: Kind<T>, object: T): Promise<void>;
  /** Writes an Event, which carries the object's labels. A lost Event fails nothing, and a flood is thinned out. */
  record(object: KubeObject, happening: Happening): void;
}

function compact({ metadata, spec, status }: KubeObject & { spec?: object; status?: object }): void {
  share(metadata, "labels", "finalizers");
  share(spec, "template");
  share(status, "conditions");
}

/** A Store over one informer for each kind. `onlyIn` limits a kind to one namespace, and `onlyWith` to some labels. */
export class CachedStore implements Store {
  readonly #informers = new Map<string, Informer<KubeObject>>();
  /** By kind and type, so that a flood of machines' steps crowds out neither Warnings nor the Events of Clusters. */
  readonly #eventLimits = new Map<string, RateLimit>();
  readonly #writeStatus: WriteStatus;
  #lastEventAt = 0;

  constructor(
    readonly client: Client,
    kinds: (Kind & { onlyIn?: string; onlyWith?: Labels })[],
    readonly onError: (error: unknown) => void,
    readonly clock: Clock = wallClock,
  ) {
    this.#writeStatus = mergeStatusWrites((...write) => client.patch(...write, { subresource: "status" }), clock);
    for (const kind of kinds) {
      const options = { namespace: kind.onlyIn, labels: kind.onlyWith, onError, compact, keepsAppliedFields: true };
      this.#informers.set(kind.plural, new Informer(client, kind, options));
    }
  }

  /** Resolves once every kind is listed. */
  async start(signal: AbortSignal): Promise<void> {
    await Promise.all([...this.#informers.values()].map((informer) => informer.start(signal).synced()));
  }

  onChange<T extends KubeObject>(kind: Kind<T>, listener: Listener<T>): void {
    this.#informer(kind).onChange(listener);
  }

  get<T extends KubeObject>(kind: Kind<T>, ref: Ref): T | undefined {
    return this.#informer(kind).get(ref);
  }

  list<T extends KubeObject>(kind: Kind<T>, where?: { namespace?: string; labels?: Labels }): T[] {
    return this.#informer(kind).list(where);
  }

  /** Brings the copies of these objects up to date now, without waiting for the watch. */
  async refresh(kind: Kind, where: { namespace?: string; labels: Labels }): Promise<void> {
    const informer = this.#informer(kind);
    const known = informer.list(where);
    const present = await this.client.list(kind, where);
    const uids = new Set(present.map(({ metadata }) => metadata.uid));
    for (const object of known) if (!uids.has(object.metadata.uid)) informer.deleted(object);
    for (const object of present) informer.written(object);
  }

  async create<T extends KubeObject>(kind: Kind<T>, object: T): Promise<T> {
    return this.#informer(kind).written(await this.client.create(kind, object));
  }

  async patch<T extends KubeObject>(kind: Kind<T>, ref: Ref, patch: object, subresource?: "status"): Promise<T> {
    const { metadata = {}, status } = patch as Partial<StatusPatch>;
    const mayShare = subresource && status && !("resourceVersion" in metadata);
    const reply = mayShare
      ? (this.#writeStatus(kind, ref, { metadata, status }) as Promise<T>)
      : this.client.patch(kind, ref, patch, { subresource });
    return this.#informer(kind).written(await reply);
  }

  async delete<T extends KubeObject>(kind: Kind<T>, object: T): Promise<void> {
    const held = await this.client.delete(kind, object.metadata);
    if (held) this.#informer(kind).written(held);
    else this.#informer(kind).deleted(object);
  }

  record({ apiVersion, kind, metadata }: KubeObject, happening: Happening): void {
    const limit =
      this.#eventLimits.get(kind + happening.type) ?? new RateLimit({ burst: 500, perSecond: 2 }, this.clock);
    this.#eventLimits.set(kind + happening.type, limit);
    if (!limit.take()) return;

    const { name, namespace, uid, labels } = metadata;
    // No two Events share a time, so sorting by time gives the order of the steps.
    const at = Math.max(this.clock.now(), this.#lastEventAt + 1);
    this.#lastEventAt = at;
    const suffix = at.toString(16) + Math.floor(this.clock.random() * 2 ** 16).toString(16);
    const event = {
      ...happening,
      // The only other place for a cluster-wide object's Events is `default`, where ordinary users may read them.
      metadata: { name: `${name}.${suffix}`, namespace: namespace ?? "kube-system", labels },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      message: happening.message.slice(0, 1000),
      action: happening.reason,
      eventTime: microTimestamp(at),
      firstTimestamp: timestamp(at),
      lastTimestamp: timestamp(at),
      reportingComponent: "sendan",
      reportingInstance: "sendan",
    };
    this.client.create(Events, event).catch(this.onError);
  }

  #informer<T extends KubeObject>(kind: Kind<T>): Informer<T> {
    const informer = this.#informers.get(kind.plural);
    if (!informer) throw new Error(`the store does not hold ${kind.plural}`);
    return informer as unknown as Informer<T>;
  }
}
