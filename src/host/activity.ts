// What the kernel says that a process is doing.
import { readdirSync, readFileSync } from "node:fs";

/** Empty once the process has ended, or if it is closed to this user. */
export function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** The fields of a `stat` file, from the state on. The name before them may itself hold spaces and brackets. */
export function statFields(stat: string): string[] {
  return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
}

function threadsOf(pid: number): string[] {
  try {
    return readdirSync(`/proc/${pid}/task`);
  } catch {
    return [];
  }
}

/** Whether, at this moment, a thread of the process or of a descendant runs, or waits for a processor or a disk. */
export function isWorking(pid: number): boolean {
  const threads = threadsOf(pid);
  if (threads.some((thread) => /^[RD]$/.test(statFields(readProc(pid, `task/${thread}/stat`))[0] ?? ""))) return true;
  const children = threads.flatMap((thread) => readProc(pid, `task/${thread}/children`).match(/\d+/g) ?? []);
  return children.some((child) => isWorking(Number(child)));
}
