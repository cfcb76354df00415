import { randomBytes } from "node:crypto";
import { rename } from "node:fs/promises";
import { pause } from "../../time.js";
import { CloudError } from "../drivers.js";
import type { Accounts, StoredAccount, StoredSnapshot, StoredVolume } from "./accounts.js";
import type { Copier } from "./copier.js";
import type { Disk, Image } from "./disk.js";
import { flush } from "./records.js";
import type { Targets } from "./targets.js";

export interface Parts {
  accounts: Accounts;
  disk: Disk;
  copier: Copier;
  targets: Targets;
}

type Items = { volumes: StoredVolume; snapshots: StoredSnapshot };
type List = keyof Items;

/** One that is not yet on record. It counts against the limits already. */
export interface Coming<Item> {
  item: Item;
  /** The ID of what it is a copy of. */
  source?: string;
  done: Promise<Item>;
}

/** Resolves with nothing if it takes longer than a call should wait. */
export async function ifSoon<Item>(done: Promise<Item>, patienceMs: number): Promise<Item | undefined> {
  const answered = new AbortController();
  const waited = pause(patienceMs, answered.signal).then(() => undefined);
  return Promise.race([done, waited]).finally(() => answered.abort());
}

export const randomId = (): string => randomBytes(12).toString("hex");

/** How one account's volumes and snapshots come and go. Nothing here can name another account's. */
export class OpenAccount {
  /** By name. A long copy does not hold up the account's other work. */
  readonly coming: { [L in List]: Map<string, Coming<Items[L]>> } = { volumes: new Map(), snapshots: new Map() };

  constructor(
    readonly parts: Parts,
    readonly id: string,
    private readonly open: (id: string) => OpenAccount,
  ) {}

  /** Whatever changes the account, or decides to, runs in here. */
  withLock<T>(work: () => Promise<T>): Promise<T> {
    return this.parts.accounts.locks.run(this.id, work);
  }

  /** Whatever makes the account's volumes take more runs in here, so that its tenant's accounts take turns. */
  whileGrowing<T>(work: () => Promise<T>): Promise<T> {
    return this.withLock(() => {
      const { tags, tenantCapacity } = this.record;
      return tenantCapacity === undefined ? work() : this.parts.accounts.tenantLocks.run(String(tags.tenant), work);
    });
  }

  /** The volumes of its tenant's other accounts, with those that are coming. */
  tenantsOtherVolumes(): StoredVolume[] {
    const { tenant } = this.record.tags;
    const others = this.parts.accounts
      .list()
      .filter(({ id, tags }) => tenant && tags.tenant === tenant && id !== this.id);
    return others.flatMap(({ id }) => this.open(id).all("volumes"));
  }

  get record(): StoredAccount {
    const account = this.parts.accounts.get(this.id);
    if (!account) throw new CloudError("denied", "the cluster's storage account has been deleted");
    return account;
  }

  recorded<L extends List>(list: L): Items[L][] {
    return this.record[list] as Items[L][];
  }

  /** With those that are coming. */
  all<L extends List>(list: L): Items[L][] {
    return [...this.recorded(list), ...[...this.coming[list].values()].map(({ item }) => item)];
  }

  find<L extends List>(list: L, id: string | undefined): Items[L] | undefined {
    return this.recorded(list).find((item) => item.id === id);
  }

  volume(id: string): StoredVolume {
    const volume = this.find("volumes", id);
    if (!volume) throw new CloudError("not-found", `the cluster has no volume ${id}`);
    return volume;
  }

  image(list: List, item: Items[List]): Image {
    return this.parts.accounts.image(this.id, list === "volumes" ? "volume" : "snapshot", item);
  }

  async save<L extends List>(list: L, item: Items[L]): Promise<void> {
    const items = new Map(this.recorded(list).map((known) => [known.id, known])).set(item.id, item);
    await this.parts.accounts.save({ ...this.record, [list]: [...items.values()] });
  }

  /** `fill` makes the pending file, outside the lock, and returns the item as it is to go on record. */
  begin<L extends List>(
    list: L,
    { item, source }: Omit<Coming<Items[L]>, "done">,
    fill: (image: Image) => Promise<Items[L]>,
  ): Coming<Items[L]> {
    const image = this.image(list, item);
    const filled = fill(image).then((whole) => flush(image.pending).then(() => whole));
    const finish = () =>
      this.withLock(async () => {
        try {
          await this.save(list, await filled);
          return await filled;
        } finally {
          this.coming[list].delete(item.name);
          await this.parts.accounts.resolvePending(this.id, item.id);
        }
      });
    const coming = { item, source, done: filled.then(finish, finish) };
    this.coming[list].set(item.name, coming);
    return coming;
  }

  async destroy(list: List, item: Items[List]): Promise<void> {
    const { accounts } = this.parts;
    const { file, pending } = this.image(list, item);
    this.refuseWhileCopied(item);
    await rename(file, pending).catch((error) => {
      if (error.code !== "ENOENT") throw error;
    });
    await accounts
      .save({ ...this.record, [list]: this.recorded(list).filter(({ id }) => id !== item.id) })
      .finally(() => accounts.resolvePending(this.id, item.id));
  }

  /** Destroys the deleted volumes, and the manager's snapshots, whose time is up. */
  expire(now: number): Promise<void> {
    return this.withLock(async () => {
      for (const list of ["volumes", "snapshots"] as const) {
        const due = this.recorded(list).filter(({ keptUntil }) => keptUntil && Date.parse(keptUntil) <= now);
        for (const item of due) if (!this.#isBeingCopied(item)) await this.destroy(list, item);
      }
    });
  }

  refuseWhileCopied(item: Items[List]): void {
    if (!this.#isBeingCopied(item)) return;
    throw new CloudError("conflict", `${describeItem(item)} is being copied. Try again when that is done.`);
  }

  #isBeingCopied({ id }: Items[List]): boolean {
    return [...this.coming.volumes.values(), ...this.coming.snapshots.values()].some(({ source }) => source === id);
  }
}

export function describeItem(item: Items[List]): string {
  if ("volume" in item) return `the snapshot ${item.owner ?? item.name}`;
  return `the volume ${item.claim ? `of ${item.claim}` : item.name}`;
}
