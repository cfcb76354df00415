import type { Command } from "commander";
import { Failure } from "../../../errors.js";
import { requireRoot } from "../../../host/root.js";
import type { ApplianceSettings } from "../../../manager/runtime/appliance.js";
import { note } from "../../progress.js";

export function register(program: Command): void {
  const appliance = program.command("appliance").description("run this host as a load-balancer appliance");
  const subcommand = (name: string, description: string) =>
    appliance.command(name).description(description).requiredOption("--folder <dir>", "where it keeps its state");
  subcommand("serve", "serve its API until it is ended; its load balancers outlive that")
    .requiredOption("--url <url>", "where its API listens, such as https://192.0.2.10:7443")
    .requiredOption("--link <name>", "the network link that carries load balancers' addresses")
    .requiredOption("--addresses <range>", "the range that those are taken from, such as 192.0.2.64/26")
    .requiredOption("--members <range...>", "the ranges that machines are in")
    .action(serve);
  subcommand("stop", "take its load balancers off this host, until it serves again").action(stop);
}

async function serve(settings: ApplianceSettings): Promise<void> {
  requireRoot("run an appliance");
  const { appliancePackages, startAppliance } = await import("../../../manager/runtime/appliance.js");
  const missing = await (await import("../../../host/packages.js")).missingPackages(appliancePackages);
  if (missing.length > 0) throw new Failure(`an appliance needs more programs. Run: apt install ${missing.join(" ")}`);
  const { daemonLog } = await import("../../../host/logger.js");
  const secret = await startAppliance(settings, daemonLog());
  note(`Serving at ${settings.url}. Give the manager its credentials with:\n`);
  note(`  kubectl create secret generic NAME --namespace sendan-system --from-file ${secret}`);
  await new Promise(() => {});
}

async function stop({ folder }: { folder: string }): Promise<void> {
  requireRoot("stop an appliance");
  await (await import("../../../manager/runtime/appliance.js")).stopAppliance(folder);
}
