// What is written to a cluster's etcd, as the archiver follows it and replays it.
import { Failure } from "../errors.js";

/** Both are base64. A change with no value deletes the key. */
export interface Change {
  key: string;
  value?: string;
}

/** All that one revision of etcd changed. */
export interface Transaction {
  revision: number;
  /** When it was heard of, which is never before it happened. */
  at: number;
  changes: Change[];
}

export interface ChangeBatch {
  /** etcd's revision now. Every transaction up to it is whole, and is in this batch or an earlier one. */
  revision: number;
  /** Oldest first. */
  transactions: Transaction[];
  /** It holds more than the heartbeats that go on while a cluster is at rest. */
  matters: boolean;
}

export interface ChangeFeed {
  /** After a rejection the feed is of no more use. */
  read(): Promise<ChangeBatch>;
  close(): void;
}

export interface FeedOptions {
  /** The last revision that the caller has. */
  after: number;
  now(): number;
  /** Called when the feed is worth reading: it has changes that matter, or has broken. */
  wake(): void;
}

/** The changes that come next can no longer be had, as when etcd has compacted them. */
export class HistoryLost extends Failure {}

export interface EtcdPosition {
  /** Tells one etcd cluster from another, such as the one that a restore makes. */
  etcdId: string;
  revision: number;
}

/** etcd does not say which revision a snapshot has. It is at least `from`, and at most `to`. */
export interface SnapshotPosition {
  etcdId: string;
  from: number;
  to: number;
}

/** The restore that a replay belongs to. */
export interface Replayed {
  id: string;
  /** Where the revisions of its etcd begin. */
  baseRevision?: number;
}

/** `via` is the address of a healthy voting member. */
export interface ChangesApi {
  position(via: string): Promise<EtcdPosition>;
  follow(via: string, options: FeedOptions): Promise<ChangeFeed>;
  /**
   * Brings restored data, which no API server has read yet, forward by these changes. `newestFirst` may be called more
   * than once. It is safe to break off and repeat, and changes nothing once a replay for this restore has ended.
   */
  replay(via: string, restore: Replayed, newestFirst: () => AsyncIterable<Change>): Promise<void>;
  isReplayed(via: string, restoreId: string): Promise<boolean>;
}

export function bytesIn(changes: Change[]): number {
  return changes.reduce((sum, { key, value = "" }) => sum + key.length + value.length, 0);
}
