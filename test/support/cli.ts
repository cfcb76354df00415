import { join } from "node:path";
import { execa } from "execa";
import { packageRoot } from "../../src/host/paths.js";

/** Runs the built command as a user would. A failure is an outcome like any other. `env` adds to this process's. */
export function sendan(args: string[], options = {}) {
  return execa(process.execPath, [join(packageRoot, "bin/sendan.js"), ...args], {
    input: "",
    ...options,
    reject: false,
  });
}

/** The standard output of a command that must succeed. */
export async function outputOf(command: ReturnType<typeof sendan>) {
  const { exitCode, stdout, stderr, escapedCommand } = await command;
  if (exitCode !== 0) throw new Error(`${escapedCommand} ended with ${exitCode}:\n${stderr.slice(-3000)}`);
  return stdout;
}

export const manifestOf = (name: string, spec: object) =>
  JSON.stringify({
    apiVersion: "sendan.dev/v1",
    kind: "Cluster",
    metadata: { name },
    spec: { version: "1.33.4", ...spec },
  });
