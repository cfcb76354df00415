import { randomBytes } from "node:crypto";
import { parseDuration } from "../../time.js";
import { CloudError } from "../drivers.js";
import {
  type Assignment,
  type Attachment,
  formatSize,
  type Volume,
  type VolumeRequest,
  type VolumeService,
} from "../storage.js";
import { isForBackup, type StoredVolume, volumeView } from "./accounts.js";
import type { Image } from "./disk.js";
import { overLimit, overTenantCapacity } from "./limits.js";
import { type Coming, describeItem, ifSoon, type OpenAccount, randomId } from "./open-account.js";
import { lun, targetName } from "./targets.js";

/** When something that is kept from now on is to be destroyed. */
export const inADay = (): string => new Date(Date.now() + parseDuration("1d")).toISOString();

/** Sixteen letters and digits, which is the most that some initiators take. */
const chapSecret = () => randomBytes(48).toString("base64").replace(/\W/g, "").slice(0, 16);

/** How long `create` waits for a volume to be whole. It is within a call's deadline. */
const patienceMs = 20_000;

/**
 * Refuses what would pass the account's limits. A CSI driver that has never said a volume's policy is one that can neither
 * show nor purge it once it is deleted, so such volumes give way, the oldest first.
 */
export async function makeRoom(account: OpenAccount, more: { bytes: number; volumes: 0 | 1 }): Promise<void> {
  const { limits, tenantCapacity } = account.record;
  const others = account.tenantsOtherVolumes();
  const refusalBeside = (held: StoredVolume[]) =>
    overTenantCapacity([...others, ...held], more.bytes, tenantCapacity) ?? overLimit(limits, held, more);
  const givesWay = ({ keptUntil, reclaimPolicy }: StoredVolume) => keptUntil && !reclaimPolicy;
  const refusal = refusalBeside(account.all("volumes").filter((volume) => !givesWay(volume)));
  if (refusal) throw new CloudError("quota", refusal);
  const byExpiry = (a: StoredVolume, b: StoredVolume) => String(a.keptUntil).localeCompare(String(b.keptUntil));
  for (const volume of account.recorded("volumes").filter(givesWay).sort(byExpiry)) {
    if (refusalBeside(account.all("volumes"))) await account.destroy("volumes", volume);
  }
}

/** One account's volumes. */
export class Volumes implements VolumeService {
  constructor(private readonly account: OpenAccount) {}

  async list(): Promise<Volume[]> {
    const { account } = this;
    const listed = account.all("volumes").filter(({ id, source }) => source || account.find("volumes", id));
    return listed.map((volume) => ({ ...volumeView(volume), source: volume.source }));
  }

  async create(request: VolumeRequest): Promise<Volume> {
    const { account } = this;
    const { item, done } = await account.whileGrowing(async () => {
      const known = account.all("volumes").find(({ name }) => name === request.name);
      if (!known) return this.#begin(request);
      if (known.bytes < request.bytes || known.source !== request.source) {
        throw new CloudError("conflict", `there is already a volume ${request.name}, of another size or source`);
      }
      return account.coming.volumes.get(request.name) ?? { item: known, done: Promise.resolve(known) };
    });
    const made = await ifSoon(done, patienceMs);
    if (!made) throw stillBeingMade(item);
    return volumeView(made);
  }

  expand(id: string, bytes: number): Promise<Volume> {
    const { account } = this;
    return account.whileGrowing(async () => {
      const volume = account.volume(id);
      if (bytes > volume.bytes) {
        account.refuseWhileCopied(volume);
        await makeRoom(account, { bytes: bytes - volume.bytes, volumes: 0 });
        await account.parts.disk.allocate(account.image("volumes", volume).file, bytes, "existing");
        await account.save("volumes", { ...volume, bytes });
      }
      await account.parts.targets.settle(id);
      return volumeView(account.volume(id));
    });
  }

  delete(id: string): Promise<void> {
    return this.#ifThere(id, async (volume) => {
      refuseWhileAttached(volume, "deleted");
      if (!volume.keptUntil) await this.account.save("volumes", { ...volume, keptUntil: inADay() });
    });
  }

  purge(id: string): Promise<void> {
    return this.#ifThere(id, async (volume) => {
      if (!volume.keptUntil) throw new CloudError("conflict", `${describeItem(volume)} has not been deleted`);
      await this.account.parts.targets.settle(id);
      await this.account.destroy("volumes", volume);
    });
  }

  assign(id: string, to: Assignment): Promise<void> {
    const { account } = this;
    return account.withLock(() => account.save("volumes", { ...account.volume(id), ...to, keptUntil: undefined }));
  }

  attach(id: string, initiator: string): Promise<Attachment> {
    const { account } = this;
    const { targets } = account.parts;
    return account.withLock(async () => {
      const volume = account.volume(id);
      if (!account.record.initiators.includes(initiator)) {
        throw new CloudError("denied", `${initiator} is not on the access list, which holds only the cluster's nodes`);
      }
      const attachment = volume.attachment ?? { initiator, user: randomBytes(8).toString("hex"), secret: chapSecret() };
      if (attachment.initiator !== initiator) refuseWhileAttached(volume, "attached to another node");
      if (!volume.attachment) await account.save("volumes", { ...volume, attachment, keptUntil: undefined });
      await targets.settle(id);
      const { user, secret } = attachment;
      return { portal: targets.portal, target: targetName(id), lun, chap: { user, secret } };
    });
  }

  detach(id: string, initiator: string): Promise<void> {
    return this.#ifThere(id, async (volume) => {
      if (volume.attachment?.initiator === initiator) {
        await this.account.save("volumes", { ...volume, attachment: undefined });
      }
      await this.account.parts.targets.settle();
    });
  }

  async #begin(request: VolumeRequest): Promise<Coming<StoredVolume>> {
    const { account } = this;
    const { copier, disk } = account.parts;
    const source = request.source === undefined ? undefined : this.#source(request.source, request.bytes);
    await makeRoom(account, { bytes: request.bytes, volumes: 1 });
    const item = { ...request, id: randomId() };
    return account.begin("volumes", { item, source: request.source }, async (image) => {
      await (source ? copier.copy(source, image) : disk.allocate(image.pending, image.bytes, "new"));
      return item;
    });
  }

  #source(id: string, copyBytes: number): Image {
    const { account } = this;
    const snapshot = account.find("snapshots", id);
    const source = snapshot && !isForBackup(snapshot) ? snapshot : account.volume(id);
    if (source.bytes > copyBytes) {
      throw new CloudError("invalid", `a copy of ${describeItem(source)} needs at least ${formatSize(source.bytes)}`);
    }
    return account.image(source === snapshot ? "snapshots" : "volumes", source);
  }

  #ifThere(id: string, work: (volume: StoredVolume) => Promise<void>): Promise<void> {
    return this.account.withLock(async () => {
      const volume = this.account.all("volumes").find((one) => one.id === id);
      if (!volume) return;
      if (!this.account.find("volumes", id)) throw stillBeingMade(volume);
      await work(volume);
    });
  }
}

const stillBeingMade = (volume: StoredVolume) =>
  new CloudError("conflict", `${describeItem(volume)} is still being filled with its data`);

function refuseWhileAttached(volume: StoredVolume, what: string): void {
  if (!volume.attachment) return;
  const cause = `cannot be ${what} while it is attached to ${volume.attachment.initiator}`;
  throw new CloudError("conflict", `${describeItem(volume)} ${cause}. Stop the pod that uses it.`);
}
