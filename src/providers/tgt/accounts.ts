import { existsSync, readdirSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { KeyedMutex } from "../../concurrency.js";
import { messageOf } from "../../errors.js";
import { removeTree, spareFile } from "../../host/files.js";
import { CloudError } from "../drivers.js";
import type { HeldAccount, Snapshot, Volume } from "../storage.js";
import { overwriteInPlace } from "./blocks.js";
import type { Image } from "./disk.js";
import { type Layout, storageLayout } from "./layout.js";
import { flush, readRecord, writeRecord } from "./records.js";
import { account, id, initiator, reclaimPolicy, size, snapshotRequest, volumeRequest } from "./requests.js";

const attachment = z.object({ initiator, user: id, secret: z.string() });
const time = z.iso.datetime().optional();
const volume = volumeRequest.extend({
  id,
  attachment: attachment.optional(),
  reclaimPolicy: reclaimPolicy.optional(),
  keptUntil: time,
});
/** One with `keptUntil` is the manager's, for a backup. */
const snapshot = snapshotRequest.extend({
  id,
  name: z.string(),
  bytes: size,
  takenAt: time,
  keptUntil: time,
  fingerprint: z.string().optional(),
});
const schema = account.extend({ volumes: z.array(volume), snapshots: z.array(snapshot).default([]) });

export type StoredVolume = z.output<typeof volume>;
export type StoredSnapshot = z.output<typeof snapshot>;
export type StoredAccount = z.output<typeof schema>;

/** A volume is retained until its cluster says otherwise, or deletes it. */
export function volumeView({ attachment, source: _, ...volume }: StoredVolume): Volume {
  const reclaimPolicy = volume.reclaimPolicy ?? (volume.keptUntil ? "Delete" : "Retain");
  return { ...volume, reclaimPolicy, attachedTo: attachment?.initiator };
}

export const snapshotView = ({ keptUntil: _, ...snapshot }: StoredSnapshot): Snapshot => snapshot;

export const isForBackup = ({ keptUntil }: StoredSnapshot): boolean => keptUntil !== undefined;

export function accountView({ volumes, snapshots, ...account }: StoredAccount): HeldAccount {
  const own = snapshots.filter((snapshot) => !isForBackup(snapshot)).map(snapshotView);
  return { ...account, volumes: volumes.map(volumeView), snapshots: own.length > 0 ? own : undefined };
}

/** Fails with the first account's record, in a backend's folder, that cannot be read. */
export function checkRecords(folder: string): void {
  const { accounts } = storageLayout(folder);
  for (const id of existsSync(accounts) ? readdirSync(accounts) : []) {
    const file = join(accounts, id, "account.json");
    if (existsSync(file) || existsSync(spareFile(file))) readRecord(file, schema);
  }
}

/**
 * The accounts, as they are on disk. A volume's or a snapshot's file is `ID.img`, and `ID.pending` while it comes or
 * goes. After a crash, the record says which way a pending file was going. No `.img` file is ever removed for want of a
 * record.
 */
export class Accounts {
  readonly #all = new Map<string, StoredAccount>();
  /** Those whose records cannot be read, with the volumes that their folders hold. */
  readonly damaged = new Map<string, { cause: string; volumes: string[] }>();
  /** By account ID. */
  readonly locks = new KeyedMutex();
  /** By the tag `tenant`. One is taken only inside an account's lock. */
  readonly tenantLocks = new KeyedMutex();

  constructor(private readonly layout: Layout) {}

  async load(): Promise<void> {
    await removeTree(this.layout.trash);
    for (const folder of [this.layout.accounts, this.layout.trash]) await mkdir(folder, { recursive: true });
    for (const id of await readdir(this.layout.accounts)) await this.#open(id);
  }

  async #open(id: string): Promise<void> {
    const files = await readdir(join(this.layout.accounts, id)).catch(() => []);
    const volumeIds = (stage: string) =>
      files.filter((file) => file.endsWith(stage)).map((file) => basename(file, stage));
    const volumes = volumeIds(".img");
    try {
      if (existsSync(this.#record(id)) || volumes.length > 0) this.#all.set(id, readRecord(this.#record(id), schema));
      this.damaged.delete(id);
    } catch (error) {
      return void this.damaged.set(id, { cause: messageOf(error), volumes });
    }
    if (this.#all.has(id)) for (const volume of volumeIds(".pending")) await this.resolvePending(id, volume);
  }

  /** Takes up the damaged records that a person has put right. */
  async reopen(): Promise<void> {
    for (const id of [...this.damaged.keys()])
      await this.locks.run(id, async () => this.damaged.has(id) && this.#open(id));
  }

  /** An account whose record cannot be read must not look like one that is still to be made. */
  checkReadable(id: string | undefined): void {
    const damage = this.damaged.get(id ?? "");
    if (damage) throw new CloudError("conflict", damage.cause);
  }

  list(): StoredAccount[] {
    return [...this.#all.values()];
  }

  get(id: string): StoredAccount | undefined {
    return this.#all.get(id);
  }

  /** Nothing acts on a change until it is on the disk. */
  async save(changed: StoredAccount): Promise<void> {
    this.checkReadable(changed.id);
    await writeRecord(this.#record(changed.id), changed);
    if (!this.#all.has(changed.id)) {
      await overwriteInPlace(join(this.layout.accounts, changed.id));
      await flush(this.layout.accounts);
    }
    this.#all.set(changed.id, changed);
  }

  /** Needs no free space, so it is a way out of a full disk. */
  async remove(id: string): Promise<void> {
    this.checkReadable(id);
    const [folder, trashed] = [join(this.layout.accounts, id), join(this.layout.trash, id)];
    if (this.#all.has(id)) await rename(folder, trashed);
    this.#all.delete(id);
    await removeTree(trashed);
  }

  image(account: string, kind: Image["kind"], { id, bytes }: Pick<Image, "id" | "bytes">): Image {
    return { id, kind, bytes, file: this.#file(account, id, "img"), pending: this.#file(account, id, "pending") };
  }

  /** Keeps the pending file if its volume or snapshot is on record, and removes it if not. */
  async resolvePending(account: string, volume: string): Promise<void> {
    const pending = this.#file(account, volume, "pending");
    const { volumes = [], snapshots = [] } = this.get(account) ?? {};
    const isOnRecord = [...volumes, ...snapshots].some(({ id }) => id === volume);
    await (isOnRecord ? rename(pending, this.#file(account, volume, "img")) : rm(pending, { force: true }));
  }

  #file(account: string, id: string, stage: "img" | "pending"): string {
    return join(this.layout.accounts, account, `${id}.${stage}`);
  }

  #record(id: string): string {
    return join(this.layout.accounts, id, "account.json");
  }
}
