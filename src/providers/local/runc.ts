import { join } from "node:path";
import { type Argv, type ProcessId, runningProcess } from "../../host/processes.js";
import { type Layout, machineLayout } from "./layout.js";

export const runcRoot = (layout: Layout): string => join(layout.run, "machines", "runc");

export function runc(layout: Layout, ...args: string[]): Argv {
  return ["runc", "--root", runcRoot(layout), ...args];
}

/** The machine's process 1, while it runs. */
export function findInit(layout: Layout, id: string): ProcessId | undefined {
  return runningProcess(machineLayout(layout, id).pidFile);
}
