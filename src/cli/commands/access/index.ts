import { type Command, Option } from "commander";
import { columns } from "../../../table.js";
import { parseDuration } from "../../../time.js";
import { repeated, withManagerOptions } from "../../options.js";
import { note } from "../../progress.js";

const modules = () => Promise.all([import("../../../client/session.js"), import("../../../manager/embedded/people.js")]);

export function register(program: Command): void {
  const person = program.command("person").description("let people into the manager without an identity provider");
  const command = (usage: string, description: string): Command =>
    withManagerOptions(person.command(usage).description(description));
  const lifetime = new Option("--lifetime <duration>", "how long it lasts").argParser(parseDuration);

  command("kubeconfig <name>", "print a manager kubeconfig for a person, whose rights come from their Tenants")
    .option("--group <group>", "a group that they are in; may be repeated, and replaces their earlier groups", repeated)
    .addOption(lifetime.default(parseDuration("90d"), "90d"))
    .action(async (username: string, options) => {
      const [{ withManager }, { issuePersonalKubeconfig, tenantsOf }] = await modules();
      const who = { username, groups: options.group ?? [] };
      await withManager(options, async ({ client, publicServer }) => {
        const [home] = await tenantsOf(client, who);
        const issue = { lifetimeMs: options.lifetime, server: publicServer, namespace: options.namespace ?? home };
        console.log((await issuePersonalKubeconfig(client, who, issue)).trimEnd());
        if (!home) note(`${username} may do nothing before a Tenant names them in spec.members.`);
      });
    });

  command("list", "list those who have been given one").action(async (options) => {
    const [{ withManager }, { listPeople }] = await modules();
    const people = await withManager(options, ({ client }) => listPeople(client));
    const rows = people.map(({ username, groups }) => [username, groups.join(", ")]);
    if (rows.length === 0) note("Nobody has been given a kubeconfig.");
    else console.log(columns([["NAME", "GROUPS"], ...rows]).join("\n"));
  });

  command("revoke <name>", "end every kubeconfig that a person has been given").action(
    async (username: string, options) => {
      const [{ withManager }, { revokePerson }] = await modules();
      await withManager(options, ({ client }) => revokePerson(client, username));
      console.log(`${username} revoked`);
    },
  );
}
