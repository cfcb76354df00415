import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Failure, messageOf } from "../errors.js";
import { parseJson } from "../json.js";
import { pause } from "../time.js";
import { readProc, statFields } from "./activity.js";
import { readIfPresent, withLock } from "./files.js";
import { waitWhileWorking, withPatience } from "./patience.js";

/** Identifies one process for good. The kernel reuses a pid, but never with the same start time in the same boot. */
export interface ProcessId {
  pid: number;
  startTime: string;
  boot: string;
}

export type Argv = readonly [string, ...string[]];

export interface Daemon {
  argv: Argv;
  pidFile: string;
  /** Standard output and standard error are appended here. */
  logFile: string;
  /** The whole environment. The default is this process's own. */
  env?: NodeJS.ProcessEnv;
}

const pidFileVersion = 1;
let thisBoot: string | undefined;

/** The command, made to die with this process, however that ends. */
export function dyingWithParent(argv: Argv): Argv {
  return ["setpriv", "--pdeathsig", "KILL", "--", ...argv];
}

/** Undefined once the process has ended. A zombie has ended: in a container, nobody may ever reap it. */
export function identify(pid: number): ProcessId | undefined {
  const stat = readProc(pid, "stat");
  if (!stat) return undefined;
  const fields = statFields(stat);
  const [state, threads, startTime = ""] = [fields[0], fields[17], fields[19]];
  // The main thread turns zombie first, while the others still hold the ports and locks.
  if (state === "X" || (state === "Z" && Number(threads) <= 1)) return undefined;
  thisBoot ??= readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  return { pid, startTime, boot: thisBoot };
}

/** The processes whose arguments, or whose `NAME=value` variables, pass the test. */
export function findProcesses(file: "cmdline" | "environ", matches: (words: string[]) => boolean): ProcessId[] {
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 0 && matches(readProc(pid, file).split("\0").slice(0, -1)))
    .flatMap((pid) => identify(pid) ?? []);
}

function isAlive({ pid, startTime, boot }: ProcessId): boolean {
  const now = identify(pid);
  return now?.startTime === startTime && now.boot === boot;
}

/** Does nothing if the process has ended, whoever has its pid now. */
export function signalProcess(id: ProcessId, signal: NodeJS.Signals | number): void {
  try {
    if (isAlive(id)) process.kill(id.pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

/** Sends SIGTERM, and SIGKILL after a grace period that its work stretches. Resolves when the process has ended. */
export async function stopProcess(id: ProcessId, { graceMs = 10_000 } = {}): Promise<void> {
  const workers = () => [id.pid];
  signalProcess(id, "SIGTERM");
  if (graceMs > 0) {
    await withPatience({ workers, idleMs: graceMs }, async (givenUp) => {
      while (isAlive(id) && !givenUp.aborted) await pause(20);
    });
  }
  signalProcess(id, "SIGKILL");
  await waitWhileWorking(`process ${id.pid} to end`, () => !isAlive(id), { workers, intervalMs: 20 });
}

export function writePidFile(pidFile: string, id: ProcessId): void {
  const draft = `${pidFile}.${process.pid}`;
  mkdirSync(dirname(pidFile), { recursive: true });
  writeFileSync(draft, JSON.stringify({ version: pidFileVersion, ...id }));
  renameSync(draft, pidFile);
}

/** The process that a pid file names, if it still runs. */
export function runningProcess(pidFile: string): ProcessId | undefined {
  // A file that is cut short names no process. Callers that must find it all the same look in /proc.
  const { version, ...id } = (parseJson(readIfPresent(pidFile)) ?? {}) as ProcessId & { version?: number };
  if (version === undefined) return undefined;
  if (version !== pidFileVersion) {
    throw new Failure(`${pidFile} was written by another release of Sendan. Stop its process with that release.`);
  }
  return isAlive(id) ? id : undefined;
}

export function isRunning(pidFile: string): boolean {
  return runningProcess(pidFile) !== undefined;
}

/** Puts this process in the pid file, unless another that is there still runs. */
export function claimPidFile(pidFile: string, what: string): Promise<void> {
  return withLock(join(dirname(pidFile), "daemon.lock"), () => {
    const [other, self] = [runningProcess(pidFile), identify(process.pid)];
    if (other) throw new Failure(`${what} already runs, as process ${other.pid}.`);
    if (self) writePidFile(pidFile, self);
  });
}

/** Starts a program that outlives this one, unless its pid file shows that it already runs. */
export async function startDaemon({ argv: [program, ...args], pidFile, logFile, env }: Daemon): Promise<void> {
  if (isRunning(pidFile)) return;
  mkdirSync(dirname(logFile), { recursive: true });
  const log = openSync(logFile, "a", 0o600);
  const child = spawn(program, args, { detached: true, stdio: ["ignore", log, log], cwd: "/", env });
  // Nothing is awaited before the pid file is written, so two calls cannot both start the program.
  const id = child.pid && identify(child.pid);
  closeSync(log);
  child.unref();
  if (id) writePidFile(pidFile, id);
  await once(child, "spawn").catch((error) => {
    throw new Failure(`cannot start ${program}: ${messageOf(error)}. Check this host with: sendan doctor`);
  });
}

/** Stops the process that a pid file names, if it runs, and removes the file. */
export async function stopDaemon(pidFile: string, options: { graceMs?: number } = {}): Promise<void> {
  const id = runningProcess(pidFile);
  if (id) await stopProcess(id, options);
  rmSync(pidFile, { force: true });
}
