import { join } from "node:path";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { waitFor } from "../../time.js";
import type { Accounts } from "./accounts.js";
import type { Filter } from "./copy-before-write.js";
import type { Layout } from "./layout.js";
import { type Change, changesFor, type Live, type Wanted } from "./plan.js";
import { Tgtd } from "./tgtd.js";

export const lun = 1;

export function targetName(volume: string): string {
  return `iqn.2026-01.dev.sendan:volume:${volume}`;
}

/** Keeps tgtd's targets equal to the attachments on record. */
export class Targets {
  readonly #oneAtATime = pLimit(1);
  readonly #tgtd: Tgtd;
  /** A number is not used twice, so a login that began at an old target cannot end at a new one. */
  #lastTid = 0;
  /** By volume ID: the filter that it is served through, for as long as that runs. */
  readonly #filters = new Map<string, Filter>();

  constructor(
    private readonly layout: Layout,
    private readonly accounts: Accounts,
    readonly portal: string,
    private readonly log: Logger,
  ) {
    this.#tgtd = new Tgtd(layout);
  }

  /** Whether there is something to serve, and no tgtd. */
  isDown(): boolean {
    return !this.#tgtd.isRunning() && this.#wanted().length > 0;
  }

  /** Resolves once these volumes' targets are as on record. A fault with any other volume is only logged. */
  settle(...volumes: string[]): Promise<void> {
    return this.#oneAtATime(async () => {
      const faults = await this.#converge().catch(async (err) => {
        // Ending tgtd is a fence too. Other initiators log in again, and repeat what was not acknowledged.
        this.log.warn({ err }, "restarting tgtd");
        await this.#tgtd.kill();
        return this.#converge();
      });
      const fault = volumes.map((volume) => faults.get(targetName(volume))).find(Boolean);
      if (fault) throw fault;
    });
  }

  /**
   * Serves the volume through a filter, or from its own file again. Once it resolves, no write that took the other
   * way is under way. An initiator logs in again, and repeats what was not acknowledged.
   */
  serveThrough(volume: string, filter: Filter | undefined): Promise<void> {
    if (filter) this.#filters.set(volume, filter);
    else this.#filters.delete(volume);
    return this.settle(volume);
  }

  /** The files that tgtd has open. */
  async servedFiles(): Promise<string[]> {
    return this.#tgtd.isRunning() ? (await this.#tgtd.targets()).flatMap(({ file }) => file ?? []) : [];
  }

  /** Returns the targets that cannot be published, and why. */
  async #converge(): Promise<Map<string, unknown>> {
    const faults = new Map<string, unknown>();
    const wanted = new Map(this.#wanted().map((target) => [target.name, target]));
    if (!this.#tgtd.isRunning()) {
      await (wanted.size > 0 ? this.#tgtd.start() : this.#tgtd.kill());
      if (wanted.size === 0) return faults;
    }
    const live = new Map((await this.#tgtd.targets()).map((target) => [target.name, target]));
    this.#lastTid = Math.max(this.#lastTid, ...[...live.values()].map(({ tid }) => tid));
    // What a damaged record said is unknown, so its volumes are served as they were.
    for (const { volumes } of this.accounts.damaged.values()) for (const id of volumes) live.delete(targetName(id));
    for (const name of new Set([...live.keys(), ...wanted.keys()])) {
      for (const change of changesFor(live.get(name), wanted.get(name))) {
        await this.#make(change).catch((err) => {
          if (change.do !== "publish") throw err;
          this.log.error({ err, target: name }, "cannot publish");
          faults.set(name, err);
        });
      }
    }
    await this.#tgtd.listenAt(this.portal);
    return faults;
  }

  #wanted(): Wanted[] {
    return this.accounts.list().flatMap((account) =>
      account.volumes.flatMap(({ id, bytes, attachment }) => {
        const filter = this.#filters.get(id);
        const file = filter?.isRunning() ? filter.disk : join(this.layout.accountsLink, account.id, `${id}.img`);
        return attachment ? { name: targetName(id), serial: id, file, bytes, ...attachment } : [];
      }),
    );
  }

  #make(change: Change): Promise<void> {
    this.log.info({ target: ("live" in change ? change.live : change.wanted).name }, change.do);
    if (change.do === "publish") return this.#publish(change.wanted);
    return change.do === "withdraw" ? this.#withdraw(change.live) : this.#reopen(change.live, change.wanted);
  }

  /** A target admits nobody until the last step, by which time it asks for the secret. */
  async #publish({ name, serial, file, initiator, user, secret }: Wanted): Promise<void> {
    const [tgtd, tid] = [this.#tgtd, ++this.#lastTid];
    await tgtd.admin("target", "new", { tid, targetname: name });
    // Initiators outlive a power cut of this host, and never repeat a write that was acknowledged.
    await tgtd.admin("logicalunit", "new", { tid, lun, "backing-store": file, bsoflags: "sync" });
    // By default these follow from the target's number, and an initiator would see another disk after a restart.
    await tgtd.admin("logicalunit", "update", { tid, lun, params: `scsi_id=${serial},scsi_sn=${serial}` });
    if (!(await tgtd.admin("account", "show")).includes(user)) {
      await tgtd.admin("account", "new", { user, password: secret });
    }
    await tgtd.admin("account", "bind", { tid, user });
    await tgtd.admin("target", "bind", { tid, "initiator-name": initiator });
  }

  async #withdraw({ tid, users }: Live): Promise<void> {
    await this.#quiesce(tid);
    await this.#tgtd.admin("target", "delete", { tid });
    for (const user of users) await this.#tgtd.admin("account", "delete", { user });
  }

  /** For a file that has grown too, since tgtd reads its size only then. A command that ran meanwhile would fail. */
  async #reopen({ tid }: Live, { file }: Wanted): Promise<void> {
    await this.#quiesce(tid);
    await this.#tgtd.admin("logicalunit", "update", { tid, lun, params: `online=0,path=${file},online=1` });
    await this.#tgtd.admin("target", "update", { tid, name: "state", value: "ready" });
  }

  /** Turns logins away, closes the sessions, and waits for the commands that are under way. */
  async #quiesce(tid: number): Promise<void> {
    await this.#tgtd.admin("target", "update", { tid, name: "state", value: "offline" });
    const isQuiet = async () => {
      const sessions = (await this.#tgtd.targets()).find((target) => target.tid === tid)?.sessions ?? [];
      for (const session of sessions) await this.#tgtd.admin("conn", "delete", { tid, ...session });
      return sessions.length === 0;
    };
    await waitFor("the sessions to close", isQuiet, { intervalMs: 20, timeoutMs: 5000 });
  }
}
