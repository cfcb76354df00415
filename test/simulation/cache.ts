import type { Listener } from "../../src/kube/client/informer.js";
import type { Happening, Store } from "../../src/kube/client/store.js";
import { hasLabels, type Kind, type KubeObject, keyOf, type Ref } from "../../src/kube/objects/objects.js";
import type { MemoryApi } from "./api.js";
import type { Network } from "./network.js";

/** One kind, as one manager process knows it. */
class Copy {
  readonly objects = new Map<string, KubeObject>();
  /** The newest version seen of each key, also of what is gone. */
  readonly versions = new Map<string, number>();
  readonly listeners: Listener<KubeObject>[] = [];
  /** A watch keeps its order, so nothing arrives before this. */
  nextArrival = 0;

  take(object: KubeObject, gone: boolean, version = Number(object.metadata.resourceVersion)): void {
    const key = keyOf(object.metadata);
    const before = this.objects.get(key);
    // A deletion has the version of the write that removed the last finalizer.
    if (version + (gone ? 0.5 : 0) <= (this.versions.get(key) ?? 0)) return;
    this.versions.set(key, version + (gone ? 0.5 : 0));
    if (gone) this.objects.delete(key);
    else this.objects.set(key, object);
    if (before || !gone) for (const listener of this.listeners) listener(object, { before, gone });
  }
}

/** A Store that lags behind others' writes and lost replies, and never behind a write that was acknowledged to it. */
export class LaggingStore implements Store {
  readonly #copies = new Map<string, Copy>();

  constructor(
    readonly api: MemoryApi,
    readonly network: Network,
    kinds: Kind[],
    readonly record: (object: KubeObject, happening: Happening) => void,
  ) {
    for (const kind of kinds) {
      this.#copies.set(kind.plural, new Copy());
      for (const object of api.list(kind)) this.#copy(kind).take(object, false);
    }
    const watcher = (kind: Kind, object: KubeObject, gone: boolean) => {
      const copy = this.#copy(kind);
      const now = network.clock.now();
      copy.nextArrival = Math.max(copy.nextArrival, now + network.lag());
      network.after(copy.nextArrival - now, () => copy.take(object, gone));
    };
    api.watchers.add(watcher);
    network.signal.addEventListener("abort", () => api.watchers.delete(watcher));
  }

  onChange(kind, listener): void {
    this.#copy(kind).listeners.push(listener);
  }

  get(kind, ref: Ref) {
    return this.#copy(kind).objects.get(keyOf(ref));
  }

  list(kind, { namespace = undefined, labels = {} } = {}) {
    return [...this.#copy(kind).objects.values()].filter(
      (object) => (!namespace || object.metadata.namespace === namespace) && hasLabels(object, labels),
    );
  }

  async create(kind, object) {
    return this.#written(kind, await this.#send("create", kind, [object]));
  }

  async patch(kind, ref, patch, subresource) {
    return this.#written(kind, await this.#send("patch", kind, [ref, patch, subresource]));
  }

  async delete(kind, object) {
    const held = await this.#send("delete", kind, [object.metadata]);
    const copy = this.get(kind, object.metadata);
    if (held) this.#written(kind, held);
    else if (copy?.metadata.uid === object.metadata.uid) this.#copy(kind).take(copy, true);
  }

  #send(verb: string, kind: Kind, args: unknown[]) {
    const call = { to: "manager", name: `${verb} ${kind.plural}`, args, writes: true } as const;
    return this.network.send(call, () => this.api[verb](kind, ...args));
  }

  #written(kind: Kind, object: KubeObject) {
    this.#copy(kind).take(object, false);
    return object;
  }

  #copy({ plural }: Kind): Copy {
    return this.#copies.get(plural) as Copy;
  }
}
