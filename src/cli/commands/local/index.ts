import type { Command } from "commander";
import { packageRoot } from "../../../host/paths.js";
import type { UpOptions } from "../../../manager/embedded/prepare.js";
import { note, step, typedPath } from "../../progress.js";

const example = `${packageRoot}/examples/cluster.yaml`;

export function register(program: Command): void {
  program
    .command("up")
    .description("start the manager and the local cloud on this host")
    .option("--egress", "give machines a way out, so that pods can pull images")
    .option("--no-egress", "take that way out away again")
    .option("--certificate-lifetime <duration>", "of the manager's own certificates (at first: 365d)")
    .option("--listen <address>", "the IPv4 address of the manager's API (at first: 127.0.0.1)")
    .option("--hostname <name>", "the name by which people reach it, for its certificate and their kubeconfigs")
    .option("--no-hostname", "go by its address again")
    .option("--oidc-issuer <url>", "let people log in with this OpenID Connect issuer's ID tokens")
    .option("--oidc-client-id <id>", "the audience that a token must have")
    .option("--oidc-username-claim <claim>", "the claim that names a person (at first: email)")
    .option("--oidc-groups-claim <claim>", "the claim that lists their groups (at first: groups)")
    .option("--oidc-ca-file <file>", "the authority of the issuer's certificate, if this host does not trust it")
    .option("--no-oidc", "take no issuer's tokens any more")
    .addHelpText("after", "\nAn option that you leave out stays as it was. State is kept in $SENDAN_HOME.")
    .action(async (options: UpOptions) => {
      const { up } = await import("../../../manager/embedded/up.js");
      const { server, home, egress, paused } = await up(options, step);
      note(`\nThe manager is ready at ${server}, with its state in ${home}.`);
      note(egress ? "Machines have a way out." : "Machines have no way out. For one, run: sendan up --egress");
      if (paused) note("The Provider local is paused. To let it act again:\n\n  sendan resume --all");
      else note(`Now make a cluster:\n\n  sendan apply -f ${typedPath(example)} --wait`);
    });
}
