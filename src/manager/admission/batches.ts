import { Turns } from "../../host/turns.js";

/** Callers that come while work on their key is under way share its next run, which starts after they all have come. */
export class Batches<Item, Result> {
  readonly #turns = new Turns();
  readonly #next = new Map<string, { items: Item[]; result: Promise<Result> }>();

  constructor(readonly work: (key: string, items: Item[]) => Promise<Result>) {}

  /** Answers with the run's result, and the item's place in it. */
  async join(key: string, item: Item): Promise<{ result: Result; place: number }> {
    const { items, result } = this.#next.get(key) ?? this.#open(key);
    const place = items.push(item) - 1;
    return { result: await result, place };
  }

  #open(key: string): { items: Item[]; result: Promise<Result> } {
    const items: Item[] = [];
    const result = this.#turns.take(key, () => {
      this.#next.delete(key);
      return this.work(key, items);
    });
    this.#next.set(key, { items, result });
    return { items, result };
  }
}

/** A read that is as fresh as one made now, though a burst of callers costs only a few. */
export function sharedRead<T>(read: (key: string) => Promise<T>): (key?: string) => Promise<T> {
  const batches = new Batches<undefined, T>(read);
  return async (key = "") => (await batches.join(key, undefined)).result;
}
