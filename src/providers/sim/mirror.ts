import { messageOf } from "../../errors.js";
import { shareContent } from "../../kube/client/sharing.js";
import { pause } from "../../time.js";
import type { ClusterChange } from "../../workload-cluster/workload-cluster.js";
import type { Batch, Position, View } from "./feed.js";
import type { Inside } from "./inside.js";

interface Reader {
  cluster: string;
  changed(change: ClusterChange): void;
}

/** The manager's copy of every simulated cluster's view. It follows the feed while anyone reads it. */
export class Mirror {
  /** Why the feed cannot be read, if so. */
  error?: string;
  readonly #views = new Map<string, View>();
  readonly #readers = new Map<string, Set<Reader>>();
  #position?: Position;
  #following = false;
  #waiting: (() => void)[] = [];
  #opened?: Promise<void>;

  constructor(readonly inside: Inside) {}

  view(cluster: string): View | undefined {
    return this.error ? undefined : this.#views.get(cluster);
  }

  /** Resolves once the feed has been tried. */
  open(reader: Reader): Promise<void> {
    this.#readers.set(reader.cluster, (this.#readers.get(reader.cluster) ?? new Set<Reader>()).add(reader));
    if (this.#following && this.#opened) return this.#opened;
    this.#opened = this.#nextBatch();
    void this.#follow();
    return this.#opened;
  }

  close(reader: Reader): void {
    const readers = this.#readers.get(reader.cluster);
    if (readers?.delete(reader) && readers.size === 0) this.#readers.delete(reader.cluster);
  }

  /** So that a writer's next read sees what it wrote, as with an informer. */
  async catchUp({ epoch, count }: Position): Promise<void> {
    while (this.#following && !this.error && this.#position?.epoch === epoch && this.#position.count < count) {
      await this.#nextBatch();
    }
  }

  #nextBatch(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  async #follow(): Promise<void> {
    this.#following = true;
    this.#position = undefined;
    while (this.#readers.size > 0) {
      await this.inside.changes(this.#position).then(
        (batch) => this.#take(batch),
        (error) => this.#fail(error),
      );
      for (const resolve of this.#waiting.splice(0)) resolve();
      if (this.error && this.#readers.size > 0) await pause(500);
    }
    this.#following = false;
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  #take({ position, whole, changes }: Batch): void {
    this.#position = position;
    this.error = undefined;
    if (whole) this.#views.clear();
    for (const { cluster, key, entry } of changes) {
      const view: View = this.#views.get(cluster) ?? new Map();
      const told = entry ?? view.get(key);
      if (entry?.of === "addons") shareContent(entry.object);
      if (entry) view.set(key, entry);
      else view.delete(key);
      if (view.size > 0) this.#views.set(cluster, view);
      else this.#views.delete(cluster);
      if (told && !whole) for (const reader of this.#readers.get(cluster) ?? []) reader.changed(told);
    }
    if (whole) this.#tellAll();
  }

  #fail(error: unknown): void {
    const isNews = !this.error;
    this.error = messageOf(error);
    this.#position = undefined;
    if (isNews) this.#tellAll();
  }

  #tellAll(): void {
    for (const readers of this.#readers.values()) for (const reader of readers) reader.changed({ of: "reachability" });
  }
}
