import { setMaxListeners } from "node:events";
import { Failure, messageOf } from "../../errors.js";
import { formatDuration, pause } from "../../time.js";
import { IndexedMap } from "../objects/indexed-map.js";
import {
  appliedFields,
  hasLabels,
  type Kind,
  type KubeObject,
  type Labels,
  namespacedName,
  type Ref,
} from "../objects/objects.js";
import type { Client, Selection } from "./client.js";
import { retryMs } from "./outage.js";
import { ApiError, hasCode } from "./transport.js";

/** `object` is the latest state known, even if the object is gone. `before` is missing for a new one. */
export type Listener<T> = (object: T, change: { before?: T; gone: boolean }) => void;

export interface InformerOptions extends Selection {
  /** How long one watch lasts. A silent watch is noticed, and resumed, shortly after this time. */
  watchSeconds?: number;
  onError?: (error: unknown) => void;
  /** May make an object take less memory before it is kept. */
  compact?: (object: KubeObject) => void;
  /** Keeps who has applied which fields, for a copy from which objects may be made again. */
  keepsAppliedFields?: boolean;
}

const numericVersion = (object?: KubeObject): bigint => BigInt(object?.metadata.resourceVersion ?? 0);

/** What `Retry-After` asks for, within bounds. A server that is starting or stopping is not busy, and gets no such rest. */
function askedWaitMs(error: unknown): number {
  if (!(error instanceof ApiError) || /initializing|shutting down|resource version/.test(error.message)) return 0;
  return Math.min(error.retryAfterMs ?? 0, 30_000);
}

/** A local copy of a list, kept current by a watch that survives silence, resets and expired versions. */
export class Informer<T extends KubeObject> {
  readonly #objects = new IndexedMap<T>(({ metadata }, label) => metadata.labels?.[label]);
  readonly #listeners = new Set<Listener<T>>();
  /** Our own writes that a list under way may be too old to hold. */
  readonly #writtenMeanwhile = new Map<string, T>();
  /** The UIDs of what we deleted, until the watch has caught up with that. */
  readonly #deletedUids = new Set<string | undefined>();
  #position: string | undefined;
  #listed = false;
  #onListed = (): void => {};
  readonly #firstList = new Promise<void>((resolve) => (this.#onListed = resolve));
  #error: unknown;

  constructor(
    readonly client: Client,
    readonly kind: Kind<T>,
    readonly options: InformerOptions = {},
  ) {}

  /** Whether the copy was ever filled. */
  get listed(): boolean {
    return this.#listed;
  }

  /** Why the copy is not being kept current, if it is not. */
  get error(): unknown {
    return this.#error;
  }

  /** Keeps the copy current, in the background, until the signal aborts. */
  start(signal: AbortSignal): this {
    // Any number of informers may share the signal.
    setMaxListeners(0, signal);
    void this.#run(signal);
    return this;
  }

  /** Resolves once the copy is filled. */
  async synced(timeoutMs = 60_000): Promise<this> {
    if (this.#listed) return this;
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([this.#firstList, new Promise((resolve) => (timer = setTimeout(resolve, timeoutMs)))]);
    clearTimeout(timer);
    if (this.#listed) return this;
    const cause = this.#error ? `: ${messageOf(this.#error)}` : "";
    throw new Failure(`gave up waiting for the list of ${this.kind.plural} after ${formatDuration(timeoutMs)}${cause}`);
  }

  onChange(listener: Listener<T>): this {
    this.#listeners.add(listener);
    return this;
  }

  get(ref: Ref): T | undefined {
    return this.#objects.get(namespacedName(ref));
  }

  /** The first of the labels is looked up in an index, so name the rarest first. */
  list({ namespace, labels = {} }: { namespace?: string; labels?: Labels } = {}): T[] {
    const [first] = Object.entries(labels);
    return (first ? this.#objects.having(...first) : this.#objects.values()).filter(
      (object) => (!namespace || object.metadata.namespace === namespace) && hasLabels(object, labels),
    );
  }

  /** Stores the reply to a write, so that the writer's next read sees it without waiting for the watch. */
  written(object: T): T {
    if (!this.#position) this.#writtenMeanwhile.set(namespacedName(object.metadata), object);
    if (numericVersion(object) > BigInt(this.#position ?? 0)) this.#take(object, false);
    return object;
  }

  /** The same for a deletion that no finalizer held up. */
  deleted({ metadata }: T): void {
    const copy = this.get(metadata);
    if (!copy || copy.metadata.uid !== metadata.uid) return;
    this.#deletedUids.add(metadata.uid);
    this.#store(copy, true);
  }

  async #run(signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      const began = Date.now();
      try {
        await this.#watch(this.#position ?? (await this.#relist(signal)), signal);
        failures = 0;
        // A server that is shutting down ends each watch at once.
        if (Date.now() - began < 500) await pause(200, signal);
      } catch (error) {
        if (signal.aborted) return;
        // 410: our version has expired. 504: it is ahead of the server's, as after a restore.
        if (hasCode(error, 410, 504)) this.#position = undefined;
        failures = this.#error ? failures + 1 : 0;
        this.#error = error;
        this.options.onError?.(error);
        // 429 is also what a server says while it shuts down. Any other answer concerns this kind alone.
        const isAway = !(error instanceof ApiError) || error.code === 429;
        await (isAway ? this.client.outage.turn(signal) : pause(retryMs(failures), signal));
        const askedMs = askedWaitMs(error);
        if (askedMs > 0) await pause(askedMs, signal);
      }
    }
  }

  async #relist(signal: AbortSignal): Promise<string> {
    const trim = (object: T): T => this.#trim(object);
    const { items, resourceVersion } = await this.client.snapshot(this.kind, this.options, signal, trim);
    const newer = [...this.#writtenMeanwhile.values()].filter(
      (object) => numericVersion(object) > BigInt(resourceVersion),
    );
    const present = new Map([...items, ...newer].map((object) => [namespacedName(object.metadata), object]));
    const uids = new Set([...present.values()].map((object) => object.metadata.uid));
    for (const uid of this.#deletedUids) if (!uids.has(uid)) this.#deletedUids.delete(uid);
    this.#writtenMeanwhile.clear();
    this.#position = resourceVersion;
    this.#listed = true;
    this.#onListed();
    this.#error = undefined;
    for (const object of this.#objects.values())
      if (!present.has(namespacedName(object.metadata))) this.#store(object, true);
    for (const item of present.values()) {
      const hasChanged =
        numericVersion(item) !== numericVersion(this.get(item.metadata)) && !this.#deletedUids.has(item.metadata.uid);
      if (hasChanged) this.#store(item, false);
    }
    return resourceVersion;
  }

  #watch(resourceVersion: string, signal: AbortSignal): Promise<void> {
    const seconds = this.options.watchSeconds ?? 45 + Math.round(Math.random() * 30);
    const opened = (): void => {
      this.#error = undefined;
      this.client.outage.end();
    };
    return this.client.watch(this.kind, { ...this.options, resourceVersion, seconds, signal, opened }, (event) => {
      this.#position = event.object.metadata.resourceVersion;
      if (event.type !== "BOOKMARK") this.#take(event.object, event.type === "DELETED");
    });
  }

  /** Our own writes can overtake the watch, so what is older than the copy is dropped. */
  #take(object: T, gone: boolean): void {
    if (gone ? this.#deletedUids.delete(object.metadata.uid) : this.#deletedUids.has(object.metadata.uid)) return;
    const ahead = numericVersion(object) - numericVersion(this.get(object.metadata));
    if (ahead > 0 || (gone && ahead === 0n)) this.#store(object, gone);
  }

  /** `managedFields` is half of a small object, and no reader of a cache needs all of it. */
  #trim(object: T): T {
    object.metadata.managedFields = this.options.keepsAppliedFields ? appliedFields(object) : undefined;
    return object;
  }

  #store(object: T, gone: boolean): void {
    const key = namespacedName(object.metadata);
    const before = this.#objects.get(key);
    this.#trim(object);
    this.options.compact?.(object);
    this.#objects.set(key, gone ? undefined : object);
    for (const listener of this.#listeners) listener(object, { before, gone });
  }
}
