// Says in a Cluster's status which times it can be restored to.
import { Clusters } from "../../api/cluster.js";
import { type ArchiveStatus, restoreGrainMs } from "../../api/restore.js";
import type { Interval } from "../../backups/changes/timeline.js";
import { findControlPlane } from "../../controllers/context.js";
import { patchBetween } from "../../kube/objects/merge-patch.js";
import { timestamp } from "../../kube/objects/objects.js";
import { exactTime, type FollowerContext } from "./context.js";
import type { Followed, Upkeep } from "./upkeep.js";

/** The words of a problem that goes on are renewed no more often than this. */
const rewordMs = 300_000;

const mostListed = 10;

export class Reporter {
  readonly #startedAt: number;
  #safeUntil?: number;
  #problem?: { text: string; at: number };

  constructor(
    readonly context: FollowerContext,
    readonly follower: Followed & { upkeep: Upkeep; problem: string | undefined },
  ) {
    this.#startedAt = context.now();
  }

  /** Writes only if something has changed. */
  async report(): Promise<void> {
    const { store } = this.context;
    const { cluster } = this.follower;
    const before = cluster.status?.archive ?? {};
    const after = this.#status(before);
    const archive = after && patchBetween(before, after);
    if (!archive) return;
    const patch = { metadata: { uid: cluster.metadata.uid }, status: { archive } };
    await store.patch(Clusters, cluster.metadata, patch, "status");
    if (before.problem || !after.problem || findControlPlane(store, cluster).isEtcdRestoring) return;
    const message = `its latest changes are not being saved: ${after.problem}`;
    store.record(cluster, { type: "Warning", reason: "ChangesNotSaved", message });
  }

  #status(before: ArchiveStatus): ArchiveStatus | undefined {
    const { journal, upkeep, cluster } = this.follower;
    const { survey } = upkeep;
    const now = this.context.now();
    // A new run counts only once it has been surveyed.
    if (survey && survey.run === journal.mark?.run)
      this.#safeUntil = survey.isWhole ? journal.safeUntil : survey.times.at(-1)?.until;
    const files = survey && {
      oldest: survey.times[0] && exactTime(survey.times[0].since),
      gaps: listed(gapsBetween(survey.times)),
      damaged: listed([...upkeep.damaged].sort()),
    };
    if (now - (this.#safeUntil ?? 0) <= restoreGrainMs) {
      this.#problem = undefined;
      return files;
    }
    // An archiver that has just started, and one whose cluster sleeps, have missed nothing that they know of.
    const isResting = findControlPlane(this.context.store, cluster).asleep && !journal.next;
    if (now - this.#startedAt <= restoreGrainMs || isResting) return undefined;
    if (!this.#problem || now - this.#problem.at > rewordMs)
      this.#problem = { text: this.follower.problem ?? "waiting for a snapshot to be saved", at: now };
    const unsurveyed = before.newest ?? (before.oldest && timestamp(this.#startedAt));
    const newest = this.#safeUntil ? exactTime(this.#safeUntil) : survey ? undefined : unsurveyed;
    return { ...before, ...files, newest, problem: this.#problem.text };
  }
}

function gapsBetween(times: Interval[]): NonNullable<ArchiveStatus["gaps"]> {
  return times.flatMap(({ until }, index) => {
    const next = times[index + 1];
    return next ? { after: exactTime(until), before: exactTime(next.since) } : [];
  });
}

/** The last few, or nothing for none. */
function listed<T>(all: T[]): T[] | undefined {
  return all.length > 0 ? all.slice(-mostListed) : undefined;
}
