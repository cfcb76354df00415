import type { Readable } from "node:stream";
import type { BackupService, SnapshotService, StorageDriver, Volume, VolumeService } from "../storage.js";
import { callWithStream, connectGroup } from "./client.js";

export interface StorageEndpoint {
  url: string;
  /** The authority that vouches for the backend, in PEM. */
  ca: string;
  token: string;
}

const peer = "storage backend";

/** With the administrator's token. The deadline is short, since none of these calls moves data. */
export function connectStorage(endpoint: StorageEndpoint): StorageDriver {
  const methods = { describe: true, listAccounts: true, setAccount: true, deleteAccount: true } as const;
  return connectGroup<StorageDriver>(endpoint, "storage", methods, { timeoutMs: 10_000, peer });
}

/** With the administrator's token. */
export function connectBackups(endpoint: StorageEndpoint): BackupService {
  type Calls = Pick<BackupService, "fingerprint" | "createSnapshot" | "deleteSnapshot" | "setAside">;
  return {
    ...connectGroup<Calls>(
      endpoint,
      "backups",
      { fingerprint: true, createSnapshot: true, deleteSnapshot: true, setAside: true },
      { peer },
    ),
    readSnapshot: (...args) => callWithStream(endpoint, "backups/readSnapshot", args, { peer }) as Promise<Readable>,
    restoreVolume: (account, request, upload) =>
      callWithStream(endpoint, "backups/restoreVolume", [account, request], { upload, peer }) as Promise<Volume>,
  };
}

/** With an account's token. */
export function connectVolumes(endpoint: StorageEndpoint): VolumeService {
  const methods = { list: true, create: true, expand: true, delete: true, attach: true, detach: true } as const;
  return connectGroup<VolumeService>(endpoint, "volumes", { ...methods, purge: true, assign: true }, { peer });
}

/** With an account's token. */
export function connectSnapshots(endpoint: StorageEndpoint): SnapshotService {
  const methods = { list: true, create: true, disown: true, delete: true } as const;
  return connectGroup<SnapshotService>(endpoint, "snapshots", methods, { peer });
}
