// Cuts what is heard from one cluster's etcd into segments, and holds them until they are saved.
import type { Segment } from "../../backups/changes/archive.js";
import { bytesIn, type ChangeBatch } from "../../workload-cluster/changes.js";

/** How often etcd is asked how far it has come, and the least time between two segments that are not full. */
export const beatMs = 20_000;

/**
 * Heartbeats alone are saved this rarely. API servers keep five minutes of etcd's history, so the next archiver can still
 * go on from the last segment if this one is killed.
 */
const restingMs = 240_000;

/** After a longer silence, it is not known to the minute when the changes that come next were made. */
const blindMs = 45_000;

const fullBytes = 8 * 2 ** 20;

/** A store that has not taken a segment in this time is not keeping up. */
const savedWithinMs = 3000;

/** etcd had this revision at this time. */
export interface Mark {
  run: string;
  revision: number;
  at: number;
}

interface Unsaved extends Segment {
  bytes: number;
  matters: boolean;
  /** Until this time, nothing that matters had changed. */
  quietUntil: number;
}

export class Journal {
  /** How far etcd has been heard. */
  mark?: Mark;
  /** How far that is in the store. */
  saved?: Mark;
  #open?: Unsaved;
  #closed: Unsaved[] = [];
  #closedAt = -Infinity;

  /** Goes on from here, in a new run or in one that the store has already. */
  begin(mark: Mark): void {
    this.close();
    this.mark = this.saved = mark;
  }

  add({ revision, transactions, matters }: ChangeBatch, now: number): void {
    const { mark } = this;
    if (!mark) return;
    const wasBlind = matters && now - mark.at > blindMs;
    if (wasBlind) this.close();
    const open: Unsaved = this.#open ?? {
      ...{ kind: "segment", run: mark.run, from: mark.revision, to: revision, transactions: [], bytes: 0 },
      ...{ since: wasBlind ? now : mark.at, until: now, matters: false, quietUntil: mark.at },
    };
    Object.assign(open, { to: revision, until: now, matters: open.matters || matters });
    if (!open.matters) open.quietUntil = now;
    for (const transaction of transactions) {
      open.transactions.push(transaction);
      open.bytes += bytesIn(transaction.changes);
    }
    this.#open = open;
    this.mark = { run: mark.run, revision, at: now };
    if (now >= this.dueAt) this.close();
  }

  /** When the open segment should end. While etcd's revision stands still, it never need. */
  get dueAt(): number {
    const open = this.#open;
    if (!open || open.to === open.from) return Infinity;
    if (open.bytes >= fullBytes) return 0;
    return open.matters ? this.#closedAt + beatMs : open.since + restingMs;
  }

  /** Ends the open segment, so that it is saved. */
  close(): void {
    if (!this.#open) return;
    this.#closed.push(this.#open);
    if (this.#open.matters) this.#closedAt = this.#open.until;
    this.#open = undefined;
  }

  /** The oldest segment that waits to be saved. */
  get next(): Segment | undefined {
    return this.#closed[0];
  }

  /** Forgets a segment that is in the store now. */
  confirm(segment: Segment): void {
    this.#closed = this.#closed.filter((other) => other !== segment);
    if (segment.run === this.mark?.run) this.saved = { run: segment.run, revision: segment.to, at: segment.until };
  }

  /**
   * For when memory is short. It has all saved now or, if the store is not taking it, gives up what is not saved.
   * Returns whether the run can go on.
   */
  makeRoom(now: number): boolean {
    this.close();
    if (!this.next || now - this.next.until <= savedWithinMs) return true;
    [this.#closed, this.mark] = [[], this.saved];
    return false;
  }

  /** The time up to which all that matters is in the store. */
  get safeUntil(): number | undefined {
    return (this.#closed[0] ?? this.#open)?.quietUntil ?? this.mark?.at;
  }

  get unsavedBytes(): number {
    return this.#closed.reduce((sum, { bytes }) => sum + bytes, this.#open?.bytes ?? 0);
  }
}
