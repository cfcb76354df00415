import { IndexedMap } from "../../kube/objects/indexed-map.js";
import { CloudError, hasTags, type Tagged, type Tags } from "../drivers.js";

/** Resources by ID and by tag, so that a list costs what it returns. */
export class Table<T extends Tagged> extends IndexedMap<T> {
  constructor(
    readonly noun: string,
    rows: T[] = [],
  ) {
    super(({ tags }, key) => tags[key]);
    for (const row of rows) this.add(row);
  }

  require(id: string): T {
    const row = this.get(id);
    if (!row) throw new CloudError("not-found", `there is no ${this.noun} ${id}`);
    return row;
  }

  add(row: T): T {
    this.set(row.id, row);
    return row;
  }

  /** Returns the row, if there was one. */
  remove(id: string): T | undefined {
    const row = this.get(id);
    this.set(id, undefined);
    return row;
  }

  /** Oldest first. */
  list(tags: Tags = {}): T[] {
    const [rarest] = Object.entries(tags).sort((a, b) => this.count(...a) - this.count(...b));
    return rarest ? this.having(...rarest).filter((row) => hasTags(row, tags)) : this.values();
  }
}
