// What p-limit lacks: a lock for each key, and a way for many callers to share one call.

/** Work on one key runs in the order of its arrival, one at a time. Work on different keys runs side by side. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<unknown>>();

  isLocked(key: string): boolean {
    return this.#last.has(key);
  }

  async run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const turn = (this.#last.get(key) ?? Promise.resolve()).then(work, work);
    this.#last.set(key, turn);
    try {
      return await turn;
    } finally {
      if (this.#last.get(key) === turn) this.#last.delete(key);
    }
  }
}

export interface BatchOptions<Item> {
  /** How much a batch holds, as a sum of sizes. */
  capacity?: number;
  /** What an item adds to a batch that already holds these others. The default is 1. */
  size?(item: Item, batch: Item[]): number;
  /** Awaited before a batch starts, so that more items can join it. */
  gather?(): Promise<unknown>;
  /** Lets a batch start while the one before it still runs. */
  overlap?: boolean;
}

/**
 * Collects the items that callers add under one key, and hands them to `run` together. Each caller gets that run's
 * result, and its item's index in the batch. Nobody joins a batch that has started, so a result is never older than
 * the call that asked for it.
 */
export function batcher<Item, Result>(
  run: (items: Item[], key: string) => Promise<Result>,
  { capacity = Infinity, size = () => 1, gather, overlap }: BatchOptions<Item> = {},
): (item: Item, key?: string) => Promise<{ result: Result; index: number }> {
  type Batch = { items: Item[]; filled: number; result: Promise<Result> };
  const mutex = new KeyedMutex();
  const open = new Map<string, Batch>();

  const openBatch = (key: string): Batch => {
    const items: Item[] = [];
    const start = async (): Promise<Result> => {
      await gather?.();
      if (open.get(key)?.items === items) open.delete(key);
      return run(items, key);
    };
    const batch = { items, filled: 0, result: overlap ? start() : mutex.run(key, start) };
    open.set(key, batch);
    return batch;
  };

  return async (item, key = "") => {
    let batch = open.get(key);
    if (!batch || batch.filled + size(item, batch.items) > capacity) batch = openBatch(key);
    batch.filled += size(item, batch.items);
    const index = batch.items.push(item) - 1;
    return { result: await batch.result, index };
  };
}

/** Callers who come while `work` runs share its next run. Each gets a fresh result, and a burst costs only two runs. */
export function coalesced<T>(work: (key: string) => Promise<T>): (key?: string) => Promise<T> {
  const add = batcher((_: undefined[], key) => work(key));
  return async (key) => (await add(undefined, key)).result;
}
