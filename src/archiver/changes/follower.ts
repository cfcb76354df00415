import type { Cluster } from "../../api/cluster.js";
import { type ArchivedFile, parseRun, runName } from "../../backups/changes/files.js";
import { askEtcd, findControlPlane } from "../../controllers/context.js";
import { openArchive } from "../../controllers/snapshots.js";
import { healthyLeader } from "../../domain/quorum.js";
import { Failure, messageOf } from "../../errors.js";
import { elapsed } from "../../time.js";
import { type ChangeFeed, HistoryLost } from "../../workload-cluster/changes.js";
import { Alarm } from "./alarm.js";
import type { FollowerContext } from "./context.js";
import { beatMs, Journal, type Mark } from "./journal.js";
import { Reporter } from "./reporter.js";
import { Upkeep } from "./upkeep.js";

/** The least time between two readings, and so about the most that is lost if only etcd fails. */
const gapMs = 500;

/** Keeps one cluster's changes flowing from its etcd into the store, until it is stopped. */
export class Follower {
  readonly journal = new Journal();
  readonly upkeep: Upkeep;
  readonly #alarm: Alarm;
  readonly #reporter: Reporter;
  readonly #stopped = new AbortController();
  #connection?: { feed: ChangeFeed; via: string; restore?: string };
  #hasResumed = false;
  #isRunBroken = false;
  #reading: Promise<unknown> = Promise.resolve();
  #saving?: Promise<void>;
  #readProblem?: string;
  #saveProblem?: string;

  constructor(
    readonly context: FollowerContext,
    /** Its owner keeps this current. */
    public cluster: Cluster,
  ) {
    this.#alarm = new Alarm(context.clock);
    this.upkeep = new Upkeep(context, this, this.#stopped.signal);
    this.#reporter = new Reporter(context, this);
    void this.#run();
  }

  /** The member that is followed now. */
  get via(): string | undefined {
    return this.#connection?.via;
  }

  get problem(): string | undefined {
    return this.#saveProblem ?? this.#readProblem ?? this.upkeep.problem;
  }

  /** Has it look at its cluster now. */
  wake(): void {
    this.#alarm.ring();
  }

  /** Saves all that etcd has by now or, if that is away, all that was heard of it. Rejects if the store is away. */
  async flush(): Promise<void> {
    await this.#read();
    this.journal.close();
    // A save that was about to end may have missed the last segment.
    await this.#saving;
    await this.#save();
    if (this.journal.next) throw new Failure(this.#saveProblem);
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.wake();
    this.upkeep.wake();
    await this.flush().catch(() => {});
    this.#disconnect();
  }

  async #run(): Promise<void> {
    const { clock } = this.context;
    for (let failures = 0; !this.#stopped.signal.aborted; ) {
      await this.#read();
      void this.#save();
      this.upkeep.keepUp();
      // A report that fails is made again the next time.
      if (!this.#stopped.signal.aborted) await this.#reporter.report().catch(() => {});
      failures = this.#readProblem ? failures + 1 : 0;
      await elapsed(clock, gapMs);
      const nextMs = failures > 0 ? failures * gapMs : this.journal.dueAt - clock.now();
      await this.#alarm.sleep(Math.min(nextMs, beatMs - gapMs));
    }
  }

  /** One at a time. It never rejects. */
  #read(): Promise<unknown> {
    this.#reading = this.#reading.then(async () => {
      try {
        await this.#readBatch();
        this.#readProblem = undefined;
      } catch (error) {
        this.#readProblem = messageOf(error);
        this.#isRunBroken ||= error instanceof HistoryLost;
        this.#disconnect();
      }
    });
    return this.#reading;
  }

  async #readBatch(): Promise<void> {
    const { context, journal, cluster } = this;
    if (this.#connection?.restore !== cluster.status?.restore?.id) this.#disconnect();
    if (!this.#connection && this.#stopped.signal.aborted) return;
    if (!this.#hasResumed) await this.#resume();
    if (!this.#connection && findControlPlane(context.store, cluster).asleep) return this.#rest();
    this.#connection ??= await this.#connect();
    journal.add(await this.#connection.feed.read(), context.now());
    // A store that is slow or away must not fill the memory. A new snapshot makes up for what is dropped.
    if (journal.unsavedBytes > 2 ** 18 && context.isOverfull() && !journal.makeRoom(context.now()))
      throw new HistoryLost("the store has not kept up with etcd");
  }

  /** Finds the place where the last archiver left off. */
  async #resume(): Promise<void> {
    const files = await this.context.limits.lists(() => openArchive(this.context, this.cluster).list());
    const mark = lastMark(files);
    if (mark) this.journal.begin(mark);
    this.#hasResumed = true;
  }

  /** An etcd that sleeps does not change, so all that was saved as it fell asleep stays current. */
  #rest(): void {
    const { mark } = this.journal;
    const { archive } = this.cluster.status ?? {};
    if (!mark || !archive || archive.problem) throw new Failure("it fell asleep before its last changes were saved");
    this.journal.add({ revision: mark.revision, transactions: [], matters: false }, this.context.now());
  }

  async #connect(): Promise<{ feed: ChangeFeed; via: string; restore?: string }> {
    const { context, cluster, journal } = this;
    if (findControlPlane(context.store, cluster).isEtcdRestoring) throw new Failure("its etcd is being restored");
    const via = healthyLeader(await askEtcd(context, cluster))?.address;
    if (!via) throw new Failure("its etcd has no leader, or cannot be reached");
    const { etcd } = await context.workloadClusters.of(cluster);
    const { etcdId, revision } = await etcd.position(via);
    const { mark } = journal;
    const goesOn = mark && !this.#isRunBroken && parseRun(mark.run).etcdId === etcdId && mark.revision <= revision;
    if (!goesOn) journal.begin({ run: runName(context.now(), etcdId), revision, at: context.now() });
    this.#isRunBroken = false;
    const options = { after: goesOn ? mark.revision : revision, now: context.now, wake: () => this.wake() };
    const feed = await etcd.follow(via, options);
    return { feed, via, restore: cluster.status?.restore?.id };
  }

  /** What was heard is saved at once, since etcd may be gone for good. */
  #disconnect(): void {
    if (!this.#connection) return;
    this.#connection.feed.close();
    this.#connection = undefined;
    this.journal.close();
  }

  /** One at a time, beside the reading. It never rejects. */
  #save(): Promise<void> {
    const saveAll = async (): Promise<void> => {
      for (let segment = this.journal.next; segment; segment = this.journal.next) {
        const isAfterGap = segment.since !== this.journal.saved?.at;
        await openArchive(this.context, this.cluster).putSegment(segment);
        this.journal.confirm(segment);
        if (isAfterGap || this.#saveProblem) this.upkeep.wake();
        this.#saveProblem = undefined;
      }
    };
    this.#saving ??= saveAll()
      .catch((error) => {
        this.#saveProblem = `the store refuses: ${messageOf(error)}`;
      })
      .finally(() => {
        this.#saving = undefined;
      });
    return this.#saving;
  }
}

/** The end of the run that was written to last. */
function lastMark(files: ArchivedFile[]): Mark | undefined {
  const last = files.toSorted((a, b) => a.until - b.until).at(-1);
  if (!last) return undefined;
  const segments = files.filter(({ kind, run }) => kind === "segment" && run === last.run);
  const end = segments.sort((a, b) => a.to - b.to || a.until - b.until).at(-1);
  return { run: last.run, revision: end?.to ?? last.from, at: end?.until ?? last.since };
}
