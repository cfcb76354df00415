import { type Command, Option } from "commander";
import { withManagerOptions } from "../../options.js";

export function register(program: Command): void {
  const get = program
    .command("get")
    .description("list clusters, machines, backups or any other kind")
    .argument("<kind>", "clusters, pools, machines, loadbalancers, backups, deleted, providers, addons, events...")
    .argument("[name]", "just this one")
    .addOption(
      new Option("-o, --output <format>", "print this instead of the usual table").choices([
        "json",
        "yaml",
        "wide",
        "name",
      ]),
    )
    .option("-A, --all-namespaces", "list those of every tenant")
    .option("-l, --selector <labels>", "only those with these labels, such as sendan.dev/cluster=shop")
    .action(async (kind: string, name: string | undefined, options) =>
      (await import("./get.js")).get(kind, name, options),
    );

  const describe = program
    .command("describe")
    .description("show a cluster as a tree, with what each part waits for")
    .argument("<cluster>")
    .action(async (name: string, options) => (await import("./describe.js")).describe(name, options));

  for (const command of [get, describe]) withManagerOptions(command);
}
