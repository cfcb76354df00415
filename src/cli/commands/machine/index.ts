import type { Command } from "commander";
import { withManagerOptions, withWaitOptions } from "../../options.js";

const machines = () => import("./actions.js");

const faults = {
  kill: "for drills: cut a machine's power",
  freeze: "for drills: stop all of a machine's processes",
  isolate: "for drills: cut a machine off from the network",
  recover: "undo kill, freeze or isolate",
} as const;

export function register(program: Command): void {
  const machine = withManagerOptions(program.command("machine")).description(
    "enter a machine, replace it, or make it fail for a drill",
  );
  const command = (name: string, description: string): Command =>
    withManagerOptions(machine.command(name).description(description).argument("<machine>"));

  command("exec", "run a command on a machine, or open a shell")
    .argument("[command...]", "the command, after -- (default: a shell)")
    .action(async (name: string, argv: string[], options) => (await machines()).exec(name, argv, options));

  withWaitOptions(
    command("replace", "replace a machine: the new one first, and then the old one is drained"),
    "the cluster is ready again",
  ).action(async (name: string, options) => (await machines()).replace(name, options));

  for (const fault of Object.keys(faults) as (keyof typeof faults)[]) {
    command(fault, faults[fault]).action(async (name: string, options) =>
      (await machines()).drill(name, fault, options),
    );
  }
}
