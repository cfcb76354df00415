import type { Command } from "commander";

export function register(program: Command): void {
  const manager = program.command("manager").description("back up or restore the manager's own state");
  const subcommand = (name: string, description: string, force: string) =>
    manager
      .command(name)
      .description(description)
      .argument("<file>", "the encrypted backup")
      .option("--passphrase-file <file>", "a file that holds the passphrase (default: $SENDAN_PASSPHRASE)")
      .option("--force", force);
  subcommand("backup", "write the manager's resources and keys to a file", "replace the file").action(
    async (file: string, options) => (await import("./backup.js")).backup(file, options),
  );
  subcommand(
    "restore",
    "start the manager from a backup, with every Provider paused",
    "replace a manager that is running",
  ).action(async (file: string, options) => (await import("./backup.js")).restore(file, options));
}
