type Index<T> = Map<string | undefined, Map<string, T>>;

/** Items by their keys, and by the value of any label. A label's index is made when it is first asked for. */
export class IndexedMap<T> {
  readonly #items = new Map<string, T>();
  readonly #indexes = new Map<string, Index<T>>();

  constructor(readonly labelValue: (item: T, label: string) => string | undefined) {}

  get(key: string): T | undefined {
    return this.#items.get(key);
  }

  values(): T[] {
    return [...this.#items.values()];
  }

  /** Given no item, it removes the key. */
  set(key: string, item: T | undefined): void {
    const before = this.#items.get(key);
    if (item) this.#items.set(key, item);
    else this.#items.delete(key);
    for (const [label, index] of this.#indexes) {
      const value = before && this.labelValue(before, label);
      if (index.get(value)?.delete(key) && index.get(value)?.size === 0) index.delete(value);
      if (item) this.#enter(index, label, key, item);
    }
  }

  /** The items with this value of the label or, given none, those without the label. */
  having(label: string, value: string | undefined): T[] {
    return [...(this.#index(label).get(value)?.values() ?? [])];
  }

  count(label: string, value: string): number {
    return this.#index(label).get(value)?.size ?? 0;
  }

  #index(label: string): Index<T> {
    const index = this.#indexes.get(label) ?? new Map();
    if (this.#indexes.has(label)) return index;
    for (const [key, item] of this.#items) this.#enter(index, label, key, item);
    this.#indexes.set(label, index);
    return index;
  }

  #enter(index: Index<T>, label: string, key: string, item: T): void {
    const value = this.labelValue(item, label);
    index.set(value, (index.get(value) ?? new Map()).set(key, item));
  }
}
