import { randomBytes } from "node:crypto";
import { rename } from "node:fs/promises";
import { CloudError } from "../drivers.js";
import { type Attachment, formatSize, type Volume, type VolumeRequest, type VolumeService } from "../storage.js";
import { type Accounts, type StoredAccount, type StoredVolume, volumeView } from "./accounts.js";
import type { Disk } from "./disk.js";
import { overLimit } from "./limits.js";
import { lun, type Targets, targetName } from "./targets.js";

export interface Parts {
  accounts: Accounts;
  disk: Disk;
  targets: Targets;
}

const random = (bytes: number) => randomBytes(bytes).toString("hex");

/** Sixteen letters and digits, which is the most that some initiators take. */
const chapSecret = () => randomBytes(48).toString("base64").replace(/\W/g, "").slice(0, 16);

/** One account's volumes. Nothing here can name another account's. */
export class Volumes implements VolumeService {
  /** Volumes that have their space, and are not yet on record. A long copy does not hold up the account's other work. */
  readonly #coming = new Map<string, StoredVolume & { done: Promise<Volume> }>();

  constructor(
    private readonly parts: Parts,
    private readonly accountId: string,
  ) {}

  async list(): Promise<Volume[]> {
    return this.#account().volumes.map(volumeView);
  }

  async create(request: VolumeRequest): Promise<Volume> {
    const { done } = await this.#withLock(async () => {
      const coming = this.#coming.get(request.name);
      const known = coming ?? this.#account().volumes.find(({ name }) => name === request.name);
      if (!known) return this.#begin(request);
      if (known.bytes >= request.bytes && known.source === request.source) return coming ?? { done: volumeView(known) };
      throw new CloudError("conflict", `there is already a volume ${request.name}, of another size or source`);
    });
    return done;
  }

  expand(id: string, bytes: number): Promise<Volume> {
    const { accounts, disk, targets } = this.parts;
    return this.#withLock(async () => {
      const volume = this.#volume(id);
      if (bytes > volume.bytes) {
        this.#refuseWhileCopied(volume);
        this.#checkLimits({ bytes: bytes - volume.bytes, volumes: 0 });
        await disk.allocate(accounts.volumeFile(this.accountId, id), bytes, "existing");
        await this.#save({ ...volume, bytes });
      }
      await targets.settle(id);
      return volumeView(this.#volume(id));
    });
  }

  delete(id: string): Promise<void> {
    const { accounts, targets } = this.parts;
    return this.#withLock(async () => {
      const account = this.#account();
      const volume = account.volumes.find((candidate) => candidate.id === id);
      if (!volume) return;
      refuseWhileAttached(volume, "deleted");
      this.#refuseWhileCopied(volume);
      await targets.settle(id);
      const [file, pending] = [accounts.volumeFile(account.id, id), accounts.volumeFile(account.id, id, "pending")];
      await rename(file, pending).catch((error) => {
        if (error.code !== "ENOENT") throw error;
      });
      await accounts
        .save({ ...account, volumes: account.volumes.filter((other) => other !== volume) })
        .finally(() => accounts.resolvePending(account.id, id));
    });
  }

  attach(id: string, initiator: string): Promise<Attachment> {
    const { targets } = this.parts;
    return this.#withLock(async () => {
      const volume = this.#volume(id);
      if (!this.#account().initiators.includes(initiator)) {
        throw new CloudError("denied", `${initiator} is not on the access list, which holds only the cluster's nodes`);
      }
      const attachment = volume.attachment ?? { initiator, user: random(8), secret: chapSecret() };
      if (attachment.initiator !== initiator) refuseWhileAttached(volume, "attached to another node");
      this.#refuseWhileCopied(volume);
      if (!volume.attachment) await this.#save({ ...volume, attachment });
      await targets.settle(id);
      const { user, secret } = attachment;
      return { portal: targets.portal, target: targetName(id), lun, chap: { user, secret } };
    });
  }

  detach(id: string, initiator: string): Promise<void> {
    return this.#withLock(async () => {
      const volume = this.#account().volumes.find((candidate) => candidate.id === id);
      if (!volume) return;
      if (volume.attachment?.initiator === initiator) await this.#save({ ...volume, attachment: undefined });
      await this.parts.targets.settle();
    });
  }

  async #begin(request: VolumeRequest): Promise<{ done: Promise<Volume> }> {
    const { accounts, disk, targets } = this.parts;
    const source = request.source === undefined ? undefined : this.#volume(request.source);
    if (source) {
      refuseWhileAttached(source, "copied");
      if (source.bytes > request.bytes) {
        throw new CloudError(
          "invalid",
          `a copy of ${describeVolume(source)} needs at least ${formatSize(source.bytes)}`,
        );
      }
      await targets.settle();
    }
    this.#checkLimits({ bytes: request.bytes, volumes: 1 });
    const volume = { ...request, id: random(12) };
    const pending = accounts.volumeFile(this.accountId, volume.id, "pending");
    const fill = async () => {
      await disk.allocate(pending, volume.bytes, "new");
      if (source) await disk.copy(accounts.volumeFile(this.accountId, source.id), pending);
    };
    const finish = (record: () => Promise<void>) =>
      this.#withLock(async () => {
        this.#coming.delete(volume.name);
        await record().finally(() => accounts.resolvePending(this.accountId, volume.id));
        return volumeView(volume);
      });
    const done = fill().then(
      () => finish(() => this.#save(volume)),
      (error) => finish(() => Promise.reject(error)),
    );
    this.#coming.set(volume.name, { ...volume, done });
    return { done };
  }

  #withLock<T>(work: () => Promise<T>): Promise<T> {
    return this.parts.accounts.locks.run(this.accountId, work);
  }

  #account(): StoredAccount {
    const account = this.parts.accounts.get(this.accountId);
    if (!account) throw new CloudError("denied", "the cluster's storage account has been deleted");
    return account;
  }

  #volume(id: string): StoredVolume {
    const volume = this.#account().volumes.find((candidate) => candidate.id === id);
    if (!volume) throw new CloudError("not-found", `the cluster has no volume ${id}`);
    return volume;
  }

  async #save(volume: StoredVolume): Promise<void> {
    const account = this.#account();
    const volumes = new Map(account.volumes.map((known) => [known.id, known])).set(volume.id, volume);
    await this.parts.accounts.save({ ...account, volumes: [...volumes.values()] });
  }

  #checkLimits(more: { bytes: number; volumes: 0 | 1 }): void {
    const { limits, volumes } = this.#account();
    const refusal = overLimit(limits, [...volumes, ...this.#coming.values()], more);
    if (refusal) throw new CloudError("quota", refusal);
  }

  #refuseWhileCopied(volume: StoredVolume): void {
    if (![...this.#coming.values()].some(({ source }) => source === volume.id)) return;
    throw new CloudError("conflict", `${describeVolume(volume)} is being copied. Try again when that is done.`);
  }
}

const describeVolume = ({ claim, name }: StoredVolume) => `the volume ${claim ? `of ${claim}` : name}`;

function refuseWhileAttached(volume: StoredVolume, what: string): void {
  if (!volume.attachment) return;
  const cause = `cannot be ${what} while it is attached to ${volume.attachment.initiator}`;
  throw new CloudError("conflict", `${describeVolume(volume)} ${cause}. Stop the pod that uses it.`);
}
