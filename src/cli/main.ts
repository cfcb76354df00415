import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, CommanderError } from "commander";
import { Failure, InputError } from "../errors.js";
import { packageRoot } from "../host/paths.js";
import { registerCommands } from "./menu.js";
import { withManagerOptions } from "./options.js";
import { escapeControls, escapingConsole, note } from "./output.js";

const examples = `
Examples:
  sendan demo                                 a cluster that serves WordPress, from nothing
  sendan apply -f cluster.yaml --wait         make or change a cluster
  sendan kubeconfig shop > shop.kubeconfig    use it with kubectl
  sendan scale shop --pool main --replicas 3
  sendan upgrade shop --to 1.34.3 --wait

Exit status: 0 done, 1 failed, 2 wrong usage or input.`;

globalThis.console = escapingConsole();

const { version } = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));
const program = withManagerOptions(new Command("sendan"))
  .description("Kubernetes as a service: clusters that heal, scale and upgrade themselves.")
  .version(version)
  .enablePositionalOptions()
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(escapeControls(text)) })
  .addHelpText("after", examples)
  .hook("preAction", (_, command) => inheritOptions(command));

await registerCommands(program, process.argv.slice(2));

// A reader such as `head` has seen enough.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});
// Work goes on when nobody reads its progress any more.
process.stderr.on("error", () => {});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  // A failed system call, as on a full disk, names its file and is no bug.
  if (!(error instanceof Failure || (error instanceof Error && "syscall" in error))) {
    console.error(error);
    process.exit(1);
  }
  note(error.message);
  process.exitCode = error instanceof InputError ? 2 : 1;
}

/** An option such as `-n` may come before the command. The one nearest to the command counts. */
function inheritOptions(command: Command): void {
  for (let parent = command.parent; parent; parent = parent.parent) {
    for (const [key, value] of Object.entries(parent.opts())) {
      if (parent.getOptionValueSource(key) === "cli" && command.getOptionValueSource(key) !== "cli") {
        command.setOptionValueWithSource(key, value, "cli");
      }
    }
  }
}
