import { CloudError } from "../drivers.js";
import type { Snapshot, SnapshotRequest, SnapshotService } from "../storage.js";
import { isForBackup, type StoredSnapshot, snapshotView } from "./accounts.js";
import { fingerprintOf } from "./fingerprint.js";
import { overSnapshotLimit } from "./limits.js";
import { type Coming, describeItem, ifSoon, type OpenAccount, randomId } from "./open-account.js";
import { inADay } from "./volumes.js";

/** How long `create` waits for a snapshot to be whole. It is well within a call's deadline. */
const patienceMs = 5000;

/** The snapshots in one account that are its cluster's own, or those that the manager takes for backups. */
export class Snapshots implements SnapshotService {
  /** By name. A snapshot that fails between two calls is reported to the second. */
  readonly #failures = new Map<string, unknown>();

  constructor(
    private readonly account: OpenAccount,
    private readonly purpose: "cluster" | "backup",
  ) {}

  async list(): Promise<Snapshot[]> {
    return this.#all().map(snapshotView);
  }

  async create(request: SnapshotRequest): Promise<Snapshot> {
    // No caller's name holds a slash, so a cluster's snapshot cannot stand in the way of a backup's.
    const name = this.purpose === "backup" ? `backup/${request.name}` : request.name;
    try {
      const { item, done } = await this.account.withLock(async () => this.#findOrBegin({ ...request, name }));
      return snapshotView((await ifSoon(done, patienceMs)) ?? item);
    } catch (error) {
      this.#failures.delete(name);
      throw error;
    }
  }

  disown(id: string): Promise<void> {
    return this.#ifThere(id, (snapshot) => this.account.save("snapshots", { ...snapshot, owner: undefined }));
  }

  delete(id: string): Promise<void> {
    return this.#ifThere(id, (snapshot) => this.account.destroy("snapshots", snapshot));
  }

  /** The path of its data. */
  file(id: string): string {
    const snapshot = this.#all().find((candidate) => candidate.id === id && candidate.takenAt);
    if (!snapshot) throw new CloudError("not-found", `there is no snapshot ${id}`);
    return this.account.image("snapshots", snapshot).file;
  }

  fingerprint(volume: string): string | undefined {
    return fingerprintOf(this.account.image("volumes", this.account.volume(volume)).file);
  }

  #findOrBegin(request: SnapshotRequest): Coming<StoredSnapshot> {
    if (this.#failures.has(request.name)) throw this.#failures.get(request.name);
    const known = this.#all().find(({ name }) => name === request.name);
    if (!known) return this.#begin(request);
    if (known.volume !== request.volume) {
      throw new CloudError("conflict", `there is already a snapshot ${request.name}, of another volume`);
    }
    return this.account.coming.snapshots.get(request.name) ?? { item: known, done: Promise.resolve(known) };
  }

  #begin(request: SnapshotRequest): Coming<StoredSnapshot> {
    const { account, purpose } = this;
    const volume = account.volume(request.volume);
    const refusal = purpose === "cluster" && overSnapshotLimit(account.record.limits, this.#all(), volume.bytes);
    if (refusal) throw new CloudError("quota", refusal);
    // The copy waits for the writes that are under way, so any that it lacks has changed this fingerprint.
    const forBackup = purpose === "backup" && { keptUntil: inADay(), fingerprint: this.fingerprint(volume.id) };
    const item = { ...request, id: randomId(), bytes: volume.bytes, ...forBackup };
    const coming = account.begin("snapshots", { item, source: volume.id }, async (image) => {
      const instant = await account.parts.copier.copy(account.image("volumes", volume), image);
      return { ...item, takenAt: instant.toISOString() };
    });
    coming.done.catch((error) => this.#failures.set(request.name, error));
    return coming;
  }

  #all(): StoredSnapshot[] {
    return this.account.all("snapshots").filter((snapshot) => isForBackup(snapshot) === (this.purpose === "backup"));
  }

  #ifThere(id: string, work: (snapshot: StoredSnapshot) => Promise<void>): Promise<void> {
    return this.account.withLock(async () => {
      const snapshot = this.#all().find((candidate) => candidate.id === id);
      if (!snapshot) return;
      if (!snapshot.takenAt) throw new CloudError("conflict", `${describeItem(snapshot)} is still being taken`);
      await work(snapshot);
    });
  }
}
