import type { Command } from "commander";
import { managerKubeconfigOption } from "../../options.js";

export function register(program: Command): void {
  program
    .command("demo")
    .description("start the manager, make a cluster, and serve WordPress from it")
    .action(async () => (await import("./demo.js")).demo());

  program
    .command("up")
    .description("start the manager and the local cloud on this host")
    .option("--egress", "let machines reach the networks that this host can, so that pods can pull images")
    .option("--no-egress", "cut machines off from those networks again")
    .option("--systemd", "have systemd start it all again after a reboot (initially on, where the host runs systemd)")
    .option("--no-systemd", "install no unit, and run the services in this login's session")
    .option("--certificate-lifetime <duration>", "how long the manager's own certificates last (initially 365d)")
    .option("--listen <address>", "the IPv4 address of the manager's API (initially 127.0.0.1)")
    .option("--hostname <name>", "the name by which people reach it, for its certificate and their kubeconfigs")
    .option("--no-hostname", "forget that name, and use its address")
    .option("--oidc-issuer <url>", "let people log in with this OpenID Connect issuer's ID tokens")
    .option("--oidc-client-id <id>", "the audience that a token must have")
    .option("--oidc-username-claim <claim>", "the claim that names a person (initially email)")
    .option("--oidc-groups-claim <claim>", "the claim that lists their groups (initially groups)")
    .option("--oidc-ca-file <file>", "the authority of the issuer's certificate, if this host does not trust it")
    .option("--no-oidc", "turn logging in by OpenID Connect off")
    .addHelpText("after", "\nAn option that you leave out stays as it was. State is kept in $SENDAN_HOME.")
    .action(async (options) => (await import("./manager.js")).start(options));

  program
    .command("down")
    .description("stop the manager and every local machine")
    .option("--purge", "also delete every cluster, volume, backup and key (built images stay)")
    .option("-y, --yes", "do not ask before a purge")
    .action(async (options) => (await import("./manager.js")).stop(options));

  program
    .command("doctor")
    .description("check that this host can run Sendan, and that the manager and its clouds are well")
    .argument("[provider]", "check only this Provider's credentials, services, networks and quota")
    .addOption(managerKubeconfigOption())
    .action(async (provider, options, command: Command) => {
      if (!provider && command.getOptionValueSource("managerKubeconfig") === "cli")
        command.error("error: only a Provider can be checked on another manager. Name one.", { exitCode: 2 });
      await (await import("./doctor.js")).printFindings(provider, options);
    });
}
