import { addAbortSignal, type Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { type Backup, Backups } from "../api/backup.js";
import type { Cluster } from "../api/cluster.js";
import type { BackupStoreSettings } from "../api/provider.js";
import { seal, unseal } from "../backups/index.js";
import { stalled } from "../domain/reasons/index.js";
import { Failure } from "../errors.js";
import type { Condition } from "../kube/objects/conditions.js";
import type { Context } from "./context.js";
import { requireKeys } from "./secrets.js";

/** How long a snapshot may take to travel between etcd and the store. */
export const transferDeadlineMs = 30 * 60_000;

/** What a transfer needs. It breaks off when the signal aborts. */
export type Transfer = Context & { signal: AbortSignal };

function locateFile({ backupStore }: Context, { metadata, status }: Backup) {
  if (!status?.store || !status.key) throw new Failure(`the Backup ${metadata.name} has no file`);
  return { store: backupStore(status.store), key: status.key };
}

function encryptionKey({ store }: Context, cluster: Cluster): Buffer {
  return Buffer.from(requireKeys(store, cluster).backups, "base64");
}

/** Resolves to the size of the file. */
export function saveSnapshot(context: Transfer, cluster: Cluster, backup: Backup, snapshot: Readable): Promise<number> {
  const { store, key } = locateFile(context, backup);
  return store.put(key, seal(addAbortSignal(context.signal, snapshot), encryptionKey(context, cluster)));
}

export async function openSnapshot(context: Transfer, cluster: Cluster, backup: Backup): Promise<Readable> {
  const { store, key } = locateFile(context, backup);
  return unseal(addAbortSignal(context.signal, await store.get(key)), encryptionKey(context, cluster));
}

/** Reads the whole file, and fails unless it is sound. */
export async function verifySnapshot(context: Transfer, cluster: Cluster, backup: Backup): Promise<void> {
  await finished((await openSnapshot(context, cluster, backup)).resume());
}

/** Copies the file as it is, and reads the copy back. */
export async function copySnapshot(
  context: Transfer,
  cluster: Cluster,
  backup: Backup,
  to: BackupStoreSettings,
): Promise<void> {
  const { store, key } = locateFile(context, backup);
  await context.backupStore(to).put(key, addAbortSignal(context.signal, await store.get(key)));
  await verifySnapshot(context, cluster, { ...backup, status: { ...backup.status, store: to } });
}

export async function deleteSnapshot(context: Context, backup: Backup): Promise<void> {
  const { store, key } = locateFile(context, backup);
  await store.remove(key);
  if (backup.status?.formerStore) await context.backupStore(backup.status.formerStore).remove(key);
}

/** Opens the snapshot of the restore that the cluster has begun, or says that its Backup is gone. */
export function restoreSource(context: Transfer, cluster: Cluster): (() => Promise<Readable>) | Condition {
  const name = String(cluster.status?.restore?.backup);
  const backup = context.store.get(Backups, { namespace: cluster.metadata.namespace, name });
  if (!backup) return stalled("NoBackup", `the Backup ${name} is gone. Restore from another.`);
  return () => openSnapshot(context, cluster, backup);
}
