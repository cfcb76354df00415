// The programs that make up the cloud. Each outlives the daemon, which finds it again by its pid file.

import { readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../../errors.js";
import { listFolder, readIfPresent, writeAtomically } from "../../host/files.js";
import { capLog, describeLog } from "../../host/logs.js";
import { waitWhileWorking } from "../../host/patience.js";
import {
  type Argv,
  findProcesses,
  isRunning,
  runningProcess,
  startDaemon,
  stopDaemon,
  stopProcess,
} from "../../host/processes.js";
import { checkAppArmor } from "./apparmor.js";
import type { Layout } from "./layout.js";

export interface Service {
  name: string;
  /** The text of its config file. A service restarts when this changes. */
  config: string;
  argv(configFile: string): Argv;
  /** Truthy once it serves. May throw until then. */
  ready(pid: number): unknown;
}

const pidFolder = ({ run }: Layout) => join(run, "pids");
const logFolder = ({ folder }: Layout) => join(folder, "logs");

function serviceFiles(layout: Layout, name: string) {
  return {
    pidFile: join(pidFolder(layout), name),
    configFile: join(layout.run, `${name}.conf`),
    logFile: join(logFolder(layout), `${name}.log`),
  };
}

/** The services that have been started and not removed. */
export function serviceNames(layout: Layout): string[] {
  return listFolder(pidFolder(layout));
}

export function servicePid(layout: Layout, name: string): number | undefined {
  return runningProcess(serviceFiles(layout, name).pidFile)?.pid;
}

export function isServing(layout: Layout, name: string): boolean {
  return isRunning(serviceFiles(layout, name).pidFile);
}

/** Resolves when the service runs with this config. Spawns nothing if it already does. */
export async function ensureService(layout: Layout, { name, config, argv, ready }: Service): Promise<void> {
  const { pidFile, configFile, logFile } = serviceFiles(layout, name);
  if (isRunning(pidFile) && readIfPresent(configFile) === config) return;
  await stopDaemon(pidFile, { graceMs: 2000 });
  await writeAtomically(configFile, config);
  const env = { PATH: process.env.PATH, SENDAN_CLOUD: layout.name };
  await startDaemon({ argv: argv(configFile), pidFile, logFile, env });
  const readyOrGone = () => {
    const id = runningProcess(pidFile);
    return !id || ready(id.pid);
  };
  const workers = () => [servicePid(layout, name)];
  await waitWhileWorking(`${name} to start (its log is ${logFile})`, readyOrGone, { workers, intervalMs: 20 });
  if (isRunning(pidFile)) return;
  const { status, message } = checkAppArmor();
  throw new Failure(
    `${name} ended as soon as it started. ${describeLog(logFile)}${status === "ok" ? "" : `\n${message}`}`,
  );
}

export async function removeService(layout: Layout, name: string): Promise<void> {
  const { pidFile, configFile, logFile } = serviceFiles(layout, name);
  await stopDaemon(pidFile, { graceMs: 2000 });
  await Promise.all([configFile, logFile, `${logFile}.1`].map((file) => rm(file, { force: true })));
}

export async function capServiceLogs(layout: Layout): Promise<void> {
  const names = readdirSync(logFolder(layout)).filter((name) => name.endsWith(".log"));
  for (const name of names) await capLog(join(logFolder(layout), name));
}

/** Finds services by a variable in their environment. Strays have no pid file: the daemon died before it wrote one. */
export async function stopServices(layout: Layout, which: "all" | "strays"): Promise<void> {
  const files = which === "strays" ? serviceNames(layout) : [];
  const spared = files.map((file) => runningProcess(join(pidFolder(layout), file))?.pid);
  const marked = findProcesses("environ", (variables) => variables.includes(`SENDAN_CLOUD=${layout.name}`));
  const unwanted = marked.filter(({ pid }) => !spared.includes(pid));
  await Promise.all(unwanted.map((id) => stopProcess(id, { graceMs: 2000 })));
}
