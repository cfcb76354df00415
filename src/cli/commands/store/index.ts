import { type Command, Option } from "commander";
import { withStoreArgument } from "../../options.js";

export function register(program: Command): void {
  const store = program.command("store").description("look into a store of backups, without a manager");
  withStoreArgument(store.command("list"))
    .description("list what a store holds")
    .addOption(new Option("-o, --output <format>", "print this instead of a table").choices(["json"]))
    .action(async (location: string, options) => (await import("./list.js")).list(location, options));
}
