import type { BackupStoreSettings } from "../api/provider.js";
import { Failure } from "../errors.js";
import { directoryStore } from "./directory.js";
import { s3Store } from "./s3.js";
import type { BackupStore } from "./store.js";

export { storePlace } from "./layout.js";
export { Damaged, seal, unseal, WrongKey } from "./seal.js";
export { type BackupStore, NoSuchFile, removeUnlessLocked, type StoredFile } from "./store.js";

/** The store that the settings name. S3 needs the values of its Secret. */
export function openStore({ directory, s3 }: BackupStoreSettings, secret: Record<string, string> = {}): BackupStore {
  if (directory) return directoryStore(directory);
  if (s3) return s3Store(s3, secret);
  throw new Failure("the backup store has neither a directory nor s3. Set one in the Provider's spec.backups.");
}
