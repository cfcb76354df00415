import { type Command, Option } from "commander";
import { withManagerOptions } from "../../options.js";
import { printMarked } from "../../progress.js";

export function register(program: Command): void {
  const get = program
    .command("get")
    .description("list clusters, machines, backups or any other kind")
    .argument("<kind>", "clusters, pools, machines, loadbalancers, backups, providers, addons, events...")
    .argument("[name]")
    .addOption(new Option("-o, --output <format>", "instead of a table").choices(["json", "yaml", "wide", "name"]))
    .option("-A, --all-namespaces", "of every tenant")
    .option("-l, --selector <labels>", "only those with these labels, such as sendan.dev/cluster=shop")
    .action(async (kind: string, name: string | undefined, options) => {
      const [{ withManager }, { get }] = await Promise.all([import("../../../client/session.js"), import("./get.js")]);
      const [word = "", afterSlash] = kind.split("/");
      await withManager(options, (session) => get(session, word, name ?? afterSlash, options));
    });

  const describe = program
    .command("describe")
    .description("show a cluster as a tree, with what each part waits for")
    .argument("<cluster>")
    .action(async (name: string, options) => {
      const { withCluster } = await import("../../../client/session.js");
      const { description, fetchParts } = await import("./describe.js");
      const { troubleLines } = await import("../../troubles.js");
      await withCluster(name, options, async (cluster, client) => {
        const troubles = troubleLines(client, cluster);
        printMarked(description(await fetchParts(client, cluster), Date.now()));
        console.log(["", ...(await troubles)].join("\n"));
      });
    });

  const kubeconfig = program
    .command("kubeconfig")
    .description("print a kubeconfig for a cluster, or for the manager")
    .argument("[cluster]")
    .option("--admin", "as the cluster's administrator, with no guardrails")
    .option("--manager", "for the manager itself")
    .action(async (name: string | undefined, options) => {
      const text = await (await import("../../../client/kubeconfig.js")).kubeconfig(name, options);
      console.log(text.trimEnd());
    });

  const token = program
    .command("token")
    .description("print your token for a cluster, as kubectl expects it of a credential plug-in")
    .argument("<cluster>")
    .action(async (name: string, options) => {
      console.log(JSON.stringify(await (await import("../../../client/token.js")).execCredential(name, options)));
    });

  for (const command of [get, describe, kubeconfig, token]) withManagerOptions(command);
}
