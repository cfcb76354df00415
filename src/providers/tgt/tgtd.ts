import { statSync } from "node:fs";
import { execa } from "execa";
import { Failure, messageOf } from "../../errors.js";
import { describeLog } from "../../host/logs.js";
import { killIfIdle, waitWhileWorking } from "../../host/patience.js";
import { firstOfFreePorts } from "../../host/ports.js";
import { dyingWithParent, findProcesses, runningProcess, startDaemon, stopProcess } from "../../host/processes.js";
import type { Layout } from "./layout.js";
import { type Live, parseTargets } from "./plan.js";

const networkNamespace = (pid: number | "self") => statSync(`/proc/${pid}/ns/net`, { throwIfNoEntry: false })?.ino;

/** One backend's tgtd. It outlives the daemon, so volumes are served while that restarts. */
export class Tgtd {
  readonly #workers = () => [runningProcess(this.layout.tgtdPidFile)?.pid];

  constructor(private readonly layout: Layout) {}

  /** A tgtd that was left in an earlier network namespace serves nobody, so it does not count. */
  isRunning(): boolean {
    const id = runningProcess(this.layout.tgtdPidFile);
    return id !== undefined && networkNamespace(id.pid) === networkNamespace("self");
  }

  /**
   * It first listens only on loopback, until its targets are back. An initiator that is told "no such target" may give
   * up for good.
   */
  async start(): Promise<void> {
    const { tgtdPidFile: pidFile, tgtdLog: logFile } = this.layout;
    await this.kill();
    // With no portal of its own, it would listen on every address.
    const parked = `portal=127.0.0.1:${await firstOfFreePorts(1, { from: 30_000, below: 32_000 })}`;
    const argv = ["tgtd", "--foreground", "--nr_iothreads", "4", "--iscsi", parked] as const;
    await startDaemon({ argv, pidFile, logFile, env: this.#environment() });
    const answersOrGone = async () => !this.isRunning() || (await this.targets());
    await waitWhileWorking("tgtd to answer", answersOrGone, { workers: this.#workers, intervalMs: 20, idleMs: 20_000 });
    if (!this.isRunning()) throw new Failure(`tgtd ended as soon as it started. ${describeLog(logFile)}`);
  }

  /**
   * It keeps nothing in memory that it has acknowledged, and ignores a gentler signal while it has targets. It is found
   * by its environment, which even one that was never written to the pid file has.
   */
  async kill(): Promise<void> {
    const mark = `TGT_IPC_SOCKET=${this.layout.tgtdSocket}`;
    // Any user can start a program with that variable, so only root's count.
    const isRoots = ({ pid }: { pid: number }) => statSync(`/proc/${pid}`, { throwIfNoEntry: false })?.uid === 0;
    const found = findProcesses("environ", (variables) => variables.includes(mark)).filter(isRoots);
    await Promise.all(found.map((id) => stopProcess(id, { graceMs: 0 })));
  }

  async targets(): Promise<Live[]> {
    return parseTargets(await this.admin("target", "show"));
  }

  /** Listens at this portal and no other. */
  async listenAt(portal: string): Promise<void> {
    const open: string[] = (await this.admin("portal", "show")).match(/(?<=^Portal: )[^,]+/gm) ?? [];
    for (const other of open.filter((found) => found !== portal)) {
      await this.admin("portal", "delete", { param: `portal=${other}` });
    }
    if (open.includes(portal)) return;
    await this.admin("portal", "new", { param: `portal=${portal}` }).catch((error) => {
      throw new Failure(`tgtd cannot listen at ${portal}: ${messageOf(error)}. Free that port.`);
    });
  }

  async admin(mode: string, op: string, options: Record<string, string | number> = {}): Promise<string> {
    const flags = Object.entries({ lld: "iscsi", mode, op, ...options }).map(([key, value]) => `--${key}=${value}`);
    const [program, ...args] = dyingWithParent(["tgtadm", ...flags]);
    const settings = { env: this.#environment(), reject: false, stripFinalNewline: false };
    const child = execa(program, args, settings);
    const { failed, stdout, stderr } = await killIfIdle(child, child, { workers: this.#workers, idleMs: 5000 });
    // Not execa's own message, which would quote a CHAP secret.
    if (failed) throw new Failure(`tgtd failed at "${mode} ${op}": ${stderr.trim() || "it did not answer"}`);
    return stdout;
  }

  #environment(): NodeJS.ProcessEnv {
    return { PATH: process.env.PATH, TGT_IPC_SOCKET: this.layout.tgtdSocket };
  }
}
