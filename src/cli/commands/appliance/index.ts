import type { Command } from "commander";

export function register(program: Command): void {
  const appliance = program.command("appliance").description("run this host as a load-balancer appliance");
  const subcommand = (name: string, description: string) =>
    appliance.command(name).description(description).requiredOption("--folder <dir>", "where it keeps its state");
  subcommand("serve", "serve its API until it is ended; its load balancers outlive that")
    .requiredOption("--url <url>", "where its API listens, such as https://192.0.2.10:7443")
    .requiredOption("--link <name>", "the network link that carries load balancers' addresses")
    .requiredOption("--addresses <range>", "the range that those are taken from, such as 192.0.2.64/26")
    .requiredOption("--members <range...>", "the ranges that machines are in")
    .action(async (options) => (await import("./serve.js")).serve(options));
  subcommand("stop", "take its load balancers off this host, until it serves again").action(async (options) =>
    (await import("./serve.js")).stop(options),
  );
}
