import { execa, type ResultPromise } from "execa";
import { dyingWithParent } from "../host/processes.js";

const options = { reject: false, stdin: "ignore", killSignal: "SIGKILL" } as const;

/**
 * Runs a build tool in mount and process namespaces of its own, which end when this process does.
 * So even a build that is killed leaves no mount behind, and nothing that still writes to its draft.
 */
export function confined(program: string, args: string[]): ResultPromise<typeof options> {
  const namespaces = ["--mount", "--pid", "--mount-proc", "--fork", "--kill-child"];
  const [first, ...rest] = dyingWithParent(["unshare", ...namespaces, program, ...args]);
  return execa(first, rest, options);
}
