// Looks after one cluster's files: a snapshot for the segments to be replayed on, checks, and pruning.
import { addAbortSignal } from "node:stream";
import type { Cluster } from "../../api/cluster.js";
import { type BackupStoreSettings, Providers } from "../../api/provider.js";
import { restoreGrainMs } from "../../api/restore.js";
import { type Archive, isLost } from "../../backups/changes/archive.js";
import { type ArchivedFile, fileName, parseRun } from "../../backups/changes/files.js";
import { type Interval, outdated, ownBases, reachableTimes, reaches } from "../../backups/changes/timeline.js";
import { findControlPlane, whyProviderPaused } from "../../controllers/context.js";
import { openArchive } from "../../controllers/snapshots.js";
import { Failure, messageOf } from "../../errors.js";
import { parseDuration } from "../../time.js";
import { Alarm } from "./alarm.js";
import { backupBases, type FollowerContext } from "./context.js";
import type { Journal } from "./journal.js";

const [hourMs, dayMs] = [parseDuration("1h"), parseDuration("1d")];

/** Every minute of the last day can be reached, with an hour to spare for typing it. */
const keptMs = dayMs + hourMs;

export interface Followed {
  readonly cluster: Cluster;
  readonly journal: Journal;
  readonly via: string | undefined;
  wake(): void;
}

/** What the store held when it was last listed. */
export interface Survey {
  /** The run that was followed then. */
  run?: string;
  /** A sound snapshot and its segments led up to the end of that run. */
  isWhole: boolean;
  times: Interval[];
}

export class Upkeep {
  survey?: Survey;
  problem?: string;
  /** By name. */
  readonly damaged: Set<string>;
  readonly #alarm: Alarm;
  #situation?: string;
  /** The files up to this time have been read back. */
  #checkedUntil: number;
  #checkAllAt: number;
  /** A directory that has been the store, and whose files are not yet in the bucket that is. */
  #directory?: BackupStoreSettings;

  constructor(
    readonly context: FollowerContext,
    readonly followed: Followed,
    readonly stopped: AbortSignal,
  ) {
    const { clock } = context;
    this.#alarm = new Alarm(clock);
    this.damaged = new Set(followed.cluster.status?.archive?.damaged);
    this.#checkedUntil = clock.now() - hourMs;
    this.#checkAllAt = clock.now() + clock.random() * dayMs;
    void this.#run();
  }

  wake(): void {
    this.#alarm.ring();
  }

  /** Has every file read again soon. */
  checkAll(): void {
    this.#checkAllAt = 0;
    this.wake();
  }

  /** Wakes it if there is a new run or a new store, or if a snapshot that is wanted can be taken now. */
  keepUp(): void {
    const { journal, via } = this.followed;
    const settings = this.#settings();
    const situation = JSON.stringify([journal.mark?.run, settings, Boolean(this.survey?.isWhole || via)]);
    if (situation !== this.#situation) this.wake();
    this.#situation = situation;
    if (settings?.directory) this.#directory = settings;
  }

  #settings(): BackupStoreSettings | undefined {
    return this.context.store.get(Providers, { name: this.followed.cluster.spec.provider })?.spec.backups;
  }

  async #run(): Promise<void> {
    for (let failures = 0; ; ) {
      const restMs = hourMs * (0.5 + this.context.clock.random());
      await this.#alarm.sleep(failures > 0 ? Math.min(5000 * 2 ** failures, hourMs / 12) : restMs);
      if (this.stopped.aborted) return;
      this.problem = await this.#pass().then(() => undefined, messageOf);
      failures = this.problem ? failures + 1 : 0;
      this.followed.wake();
    }
  }

  async #pass(): Promise<void> {
    const { context, followed } = this;
    const archive = openArchive(context, followed.cluster);
    let files = await this.#list(archive);
    if (this.#wantsSnapshot(files)) {
      await context.limits.snapshots(() => this.#takeSnapshot(archive));
      files = await this.#list(archive);
    }
    if (await context.limits.reads(() => this.#findsDamage(archive, files))) {
      await this.#list(archive);
      throw new Failure("a file that it needs is damaged");
    }
    const changed = [await this.#moveToBucket(archive, files), await this.#prune(archive, files)];
    if (changed.includes(true)) await this.#list(archive);
  }

  async #list(archive: Archive): Promise<ArchivedFile[]> {
    const { saved } = this.followed.journal;
    const files = await this.context.limits.lists(() => archive.list());
    const names = new Set(files.map(fileName));
    for (const name of this.damaged) if (!names.has(name)) this.damaged.delete(name);
    const sound = this.#sound(files);
    const bases = [...ownBases(sound), ...backupBases(this.context.store, this.followed.cluster)];
    this.survey = {
      run: saved?.run,
      isWhole: saved !== undefined && reaches(sound, saved.run, saved.revision),
      times: reachableTimes(bases, sound, restoreGrainMs),
    };
    this.followed.wake();
    return files;
  }

  #sound(files: ArchivedFile[]): ArchivedFile[] {
    return files.filter((file) => !this.damaged.has(fileName(file)));
  }

  /** One a day keeps a replay short, and lets older files go. */
  #wantsSnapshot(files: ArchivedFile[]): boolean {
    const { mark } = this.followed.journal;
    const isRecent = ({ kind, run, from, until }: ArchivedFile): boolean =>
      kind === "snapshot" && run === mark?.run && (from >= mark.revision || until > this.context.now() - dayMs);
    return this.followed.via !== undefined && !(this.survey?.isWhole && this.#sound(files).some(isRecent));
  }

  async #takeSnapshot(archive: Archive): Promise<void> {
    const { cluster, via, journal } = this.followed;
    const run = journal.mark?.run;
    if (!via || !run || this.stopped.aborted) return;
    const since = this.context.now();
    const { etcd } = await this.context.workloadClusters.of(cluster);
    await etcd.snapshot(via, async (snapshot, { etcdId, from, to }) => {
      if (etcdId !== parseRun(run).etcdId) throw new Failure(`another etcd answers at ${via}`);
      const file = { kind: "snapshot", run, from, to, since, until: this.context.now() } as const;
      await archive.put(file, addAbortSignal(this.stopped, snapshot));
    });
  }

  /** Reads each file back soon after it is written, and all of them once a day. */
  async #findsDamage(archive: Archive, files: ArchivedFile[]): Promise<boolean> {
    const { store, now } = this.context;
    const isAllDue = now() >= this.#checkAllAt;
    const before = new Set(this.damaged);
    for (const file of files.filter(({ until }) => isAllDue || until > this.#checkedUntil)) {
      this.stopped.throwIfAborted();
      const name = fileName(file);
      try {
        await archive.verify(file);
        this.damaged.delete(name);
      } catch (error) {
        if (!isLost(error)) throw error;
        const message = `the archiver's file ${name} is passed over: ${messageOf(error)}`;
        if (!before.has(name)) store.record(this.followed.cluster, { type: "Warning", reason: "BadBackup", message });
        this.damaged.add(name);
      }
    }
    this.#checkedUntil = files.reduce((time, { until }) => Math.max(time, until), this.#checkedUntil);
    if (isAllDue) this.#checkAllAt = now() + dayMs;
    return [...this.damaged].some((name) => !before.has(name));
  }

  /** As with Backups: a directory is lost with its host, and no manager that takes the fleet over can read it. */
  async #moveToBucket(bucket: Archive, present: ArchivedFile[]): Promise<boolean> {
    const { cluster } = this.followed;
    if (!this.#directory || !this.#settings()?.s3) return false;
    const directory = openArchive(this.context, cluster, this.#directory);
    const copied = new Set(present.map(fileName));
    for (const file of await directory.list()) {
      if (!copied.has(fileName(file))) await this.context.limits.reads(() => directory.copyTo(bucket, file));
      await directory.remove(file);
    }
    this.#directory = undefined;
    return true;
  }

  /** Nothing goes while a restore may need it, or while what would stay is not known to be whole. */
  async #prune(archive: Archive, files: ArchivedFile[]): Promise<boolean> {
    const { store, now } = this.context;
    const mayPrune = ({ cluster }: Followed): boolean =>
      !cluster.status?.restorePlan &&
      !findControlPlane(store, cluster).isEtcdRestoring &&
      !whyProviderPaused(store, cluster.spec.provider) &&
      !this.stopped.aborted;
    const { run, isWhole } = this.survey ?? {};
    const old = run && isWhole ? outdated(files, this.#sound(files), now() - keptMs, run) : [];
    // The later files of a bucket with object lock are locked for longer still.
    for (const file of old) if (!mayPrune(this.followed) || !(await archive.remove(file))) break;
    return old.length > 0;
  }
}
