// Writes stored volumes to the backend.
import { Readable } from "node:stream";
import pLimit from "p-limit";
import type { Cluster } from "../../api/cluster.js";
import { Damaged } from "../../backups/index.js";
import type { VolumeBackup } from "../../backups/volumes/repository.js";
import type { Transfer } from "../../controllers/snapshots.js";
import { stalled } from "../../domain/reasons/index.js";
import { awaitsRestoredVolumes, isHostedEtcds } from "../../domain/volume-backups.js";
import type { Condition } from "../../kube/objects/conditions.js";
import { toBytes } from "../../kube/objects/quantity.js";
import type { RestoreRequest, Volume } from "../../providers/storage.js";
import { parseDuration, waitFor } from "../../time.js";
import { shortList } from "../../words.js";
import type { ClaimApi } from "../../workload-cluster/claims.js";
import { type Account, orDamage } from "./access.js";
import { claimName, type Loss } from "./lost-volumes.js";

const mebibyte = 2 ** 20;
const claimsAtOnce = 8;
/** They end only once the CSI driver has the new backend's credentials, which its kubelet may take 90 s to pass on. */
const podsPatienceMs = parseDuration("4m");

/** In the whole fleet. Backups have turns of their own, so a restore never waits for one. */
const downloads = pLimit(2);

interface Destination {
  cluster: Cluster;
  claims: ClaimApi;
  account: Account;
}

/** A volume that fails holds up no other. Resolves to a stall if every backup of one is damaged. */
export async function bringBack(context: Transfer, to: Destination, losses: Loss[]): Promise<Condition | undefined> {
  const attempt = (loss: Loss) => bringOneBack(context, to, loss).catch((error: Error) => error);
  const outcomes = await pLimit(claimsAtOnce).map(losses, attempt);
  const failure = outcomes.find((outcome) => outcome instanceof Error);
  if (failure) throw failure;
  const damaged = losses.filter((_, index) => !outcomes[index]);
  if (damaged.length === 0) return undefined;
  const wayOut = "Put the store's files back, or delete the claim.";
  const message = `every backup of ${shortList(damaged.map(claimName))} is damaged. ${wayOut}`;
  return stalled("BadBackup", message, parseDuration("10m"));
}

async function bringOneBack({ store, signal }: Transfer, to: Destination, loss: Loss): Promise<boolean> {
  const { cluster, claims, account } = to;
  const { claim, sources } = loss;
  // A pod keeps its dead mount for as long as it runs. A restore replaces its machine in any case.
  if (!awaitsRestoredVolumes(cluster)) {
    const patience = { timeoutMs: podsPatienceMs, intervalMs: 2000, signal };
    await waitFor("its pods to end", () => claims.release(claim), patience).catch(() => signal.throwIfAborted());
  }
  for (const source of isHostedEtcds(claimName(loss)) ? [undefined] : sources) {
    if ((await writeVolume(account, volumeRequest(loss, source), source)) instanceof Damaged) continue;
    const passedOver = source && source !== sources[0] ? ", since a better backup of it is damaged" : "";
    const message = `its volume is back ${source ? `as it was at ${source.takenAt}${passedOver}` : "empty"}`;
    const event = { type: passedOver ? "Warning" : "Normal", reason: "VolumeRestored" } as const;
    store.record(cluster, { ...event, message: `the claim ${claimName(loss)}: ${message}` });
    await claims.record(claim, { ...event, message });
    return true;
  }
  return false;
}

/** What a claim asks for may be more than its limits ever gave it, so only one with no backup gets that. */
function volumeRequest(loss: Loss, source: VolumeBackup | undefined): RestoreRequest {
  const { id, claim, volume } = loss;
  const size = volume?.spec?.capacity?.storage ?? source?.bytes ?? claim.spec?.resources?.requests?.storage ?? 0;
  const policy = volume?.spec?.persistentVolumeReclaimPolicy ?? (source ? source.reclaimPolicy : "Delete");
  const reclaimPolicy = policy === "Delete" ? policy : "Retain";
  const name = String(claim.spec?.volumeName);
  return { id, name, claim: claimName(loss), bytes: toBytes(size), reclaimPolicy, ignoreLimits: true };
}

/** One that is larger than its backup ends in zeros, and its node grows the file system. With no backup, it is empty. */
export function writeVolume(account: Account, wanted: RestoreRequest, from?: VolumeBackup): Promise<Volume | Damaged> {
  const stored = from?.bytes ?? 0;
  const request = { ...wanted, bytes: Math.ceil(Math.max(wanted.bytes, stored) / mebibyte) * mebibyte };
  async function* padded(data: AsyncIterable<Buffer> | Buffer[]): AsyncGenerator<Buffer> {
    yield* data;
    const zeros = Buffer.alloc(mebibyte);
    for (let left = request.bytes - stored; left > 0; left -= mebibyte)
      yield zeros.subarray(0, Math.min(left, mebibyte));
  }
  const write = (data: AsyncIterable<Buffer> | Buffer[]) =>
    account.service.restoreVolume(account.id, request, Readable.from(padded(data), { objectMode: false }));
  return downloads(() => (from ? orDamage(from.repository, from.repository.read(from, write)) : write([])));
}
