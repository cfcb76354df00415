import { execa, type Options } from "execa";
import { Failure } from "../../errors.js";
import { killIfIdle } from "../../host/patience.js";
import { type Argv, dyingWithParent } from "../../host/processes.js";
import type { Layout } from "./layout.js";

export function inCloud({ namespace }: Layout, argv: Argv): Argv {
  return ["nsenter", `--net=${namespace}`, "--", ...argv];
}

/**
 * Runs a short command to its end, and returns what it printed. It dies with its caller, so that a killed daemon's
 * last step cannot run into its successor's first.
 */
export async function run(argv: Argv, options: Pick<Options, "input" | "cwd"> = {}): Promise<string> {
  const [program, ...args] = dyingWithParent(argv);
  const child = execa(program, args, { ...options, reject: false });
  const result = await killIfIdle(child, child);
  if (result.failed) throw new Failure(`${argv.join(" ")} failed: ${result.stderr || result.shortMessage}`);
  return result.stdout;
}

/** Runs several `ip` commands in one process, on the host or in the cloud. */
export function ip(where: Layout | "host", ...commands: string[]): Promise<string> {
  const argv: Argv = ["ip", "-json", "-batch", "-"];
  return run(where === "host" ? argv : inCloud(where, argv), { input: `${commands.join("\n")}\n` });
}
