// What a cluster's record and the manager's backup have in common.
import type { BackupStoreSettings } from "../api/provider.js";
import { type RecordFile, recordsAmong, shortDigest, writeRecord } from "../backups/records.js";
import { recipientsIn, recipientsRef } from "../domain/recovery.js";
import type { Store } from "../kube/client/store.js";
import { type Watch, watch } from "../kube/controller/watches.js";
import { Secrets } from "../kube/objects/kinds.js";
import type { Kind, KubeObject } from "../kube/objects/objects.js";
import type { Context } from "./context.js";

/** A record that could be written now, and those that the store has, newest first. */
export interface Recording {
  settings: BackupStoreSettings;
  prefix: string;
  stored: RecordFile[];
  now: number;
  state: string;
  objects: KubeObject[];
  recipients: string[];
}

export function listRecipients(store: Store): string[] {
  return recipientsIn(store.get(Secrets, recipientsRef));
}

export function watchRecipients(wakes: () => KubeObject[]): Watch {
  return watch(Secrets, { only: ({ metadata }) => metadata.name === recipientsRef.name, wakes });
}

/** The objects, each of which says what kind it is. */
export function withKind({ apiVersion, kind }: Kind, objects: KubeObject[]): KubeObject[] {
  return objects.map((object) => ({ ...object, apiVersion, kind }));
}

/** `essentials` is what must not change unrecorded, as one text for each object. */
export async function observeRecording(
  context: Context,
  { essentials, ...place }: Pick<Recording, "settings" | "prefix" | "objects"> & { essentials: string[] },
): Promise<Recording> {
  // The time is that of the objects, so it is taken before the store is asked.
  const [now, recipients] = [context.now(), listRecipients(context.store)];
  const state = shortDigest([context.clouds.installation, ...recipients, ...essentials.toSorted()].join("\n"));
  const stored = recordsAmong(await context.backupStore(place.settings).list(place.prefix));
  return { ...place, now, recipients, state, stored };
}

export function saveRecording(
  context: Context,
  { settings, prefix, stored, now, ...record }: Recording,
): Promise<void> {
  const header = { installation: context.clouds.installation, store: settings };
  // A clock that has been set back must not hide this record behind an older one.
  const takenAt = Math.max(now, (stored[0]?.takenAt ?? 0) + 1);
  return writeRecord(context.backupStore(settings), prefix, { ...record, header, takenAt });
}
