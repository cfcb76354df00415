import { type ManagerOptions, withManager } from "../../../client/session.js";
import { issuePersonalKubeconfig, listPeople, revokePerson, tenantsNaming } from "../../../manager/embedded/people.js";
import { columns } from "../../../table.js";
import { note } from "../../output.js";

export function issue(
  username: string,
  options: ManagerOptions & { group?: string[]; lifetime: number },
): Promise<void> {
  const who = { username, groups: options.group ?? [] };
  return withManager(options, async ({ client, publicServer }) => {
    const [home] = await tenantsNaming(client, who);
    const terms = { lifetimeMs: options.lifetime, server: publicServer, namespace: options.namespace ?? home };
    console.log((await issuePersonalKubeconfig(client, who, terms)).trimEnd());
    if (client.connection.proxy) note(`You reach the manager through a proxy. ${username} may need a proxy-url too.`);
    if (client.connection.insecure)
      note("Your kubeconfig does not check the manager's certificate, but this one does.");
    if (!home) note(`${username} may do nothing before a Tenant names them in spec.members.`);
  });
}

export async function list(options: ManagerOptions): Promise<void> {
  const people = await withManager(options, ({ client }) => listPeople(client));
  const rows = people.map(({ username, groups }) => [username, groups.join(", ")]);
  if (rows.length === 0) note("Nobody has been given a kubeconfig.");
  else console.log(columns([["NAME", "GROUPS"], ...rows]).join("\n"));
}

export async function revoke(username: string, options: ManagerOptions): Promise<void> {
  await withManager(options, ({ client }) => revokePerson(client, username));
  console.log(`${username} revoked`);
}
