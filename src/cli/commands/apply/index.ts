import type { Command } from "commander";
import { repeated, withManagerOptions, withWaitOptions } from "../../options.js";

export function register(program: Command): void {
  const command = program
    .command("apply")
    .description("make or change what a file describes")
    .requiredOption(
      "-f, --file <path>",
      "a YAML or JSON file, a folder of them, or - for standard input; may be repeated",
      repeated,
    )
    .option("--dry-run", "change nothing, and show which machines would be made, replaced or deleted")
    .action(async (options) => (await import("./apply.js")).apply(options));
  withManagerOptions(withWaitOptions(command, "all of it is ready"));
}
