import { existsSync } from "node:fs";
import { execa } from "execa";
import { Failure } from "../errors.js";

export function hasSystemd(): boolean {
  return existsSync("/run/systemd/system");
}

export async function systemctl(...args: string[]): Promise<void> {
  const { failed, stderr, shortMessage } = await execa("systemctl", args, { stdin: "ignore", reject: false });
  if (failed) throw new Failure(`systemctl ${args.join(" ")} failed: ${stderr || shortMessage}`);
}

/** One word of a setting in a unit file. */
export function unitWord(text: string): string {
  return JSON.stringify(text).replaceAll("%", "%%");
}

/** The value of `ExecStart=` and the like. Variables would be expanded in the arguments, but not in the program. */
export function unitCommand([program = "", ...args]: readonly string[]): string {
  return [program, ...args.map((arg) => arg.replaceAll("$", () => "$$"))].map(unitWord).join(" ");
}
