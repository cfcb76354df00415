import { stringify } from "yaml";
import { systemNamespace } from "../../api/names.js";
import type { Client } from "../../kube/client/client.js";
import { kubeconfigFor } from "../../kube/client/kubeconfig-file.js";
import { parseDuration } from "../../time.js";
import { publicUrl } from "./api-access.js";
import { requireInstallation } from "./home.js";
import { tokenFor } from "./people.js";

/** The account whose tokens administrators get. Deleting it revokes them all, and `up` makes it again. */
export const administrator = { namespace: systemNamespace, name: "administrator" };

/** A kubeconfig that needs no other file. It holds a new token. */
export async function issueKubeconfig(client: Client): Promise<string> {
  const user = { token: await tokenFor(client, administrator, parseDuration("90d")) };
  const server = publicUrl(requireInstallation().state);
  const { ca = "" } = await client.connection.credentials();
  return stringify(kubeconfigFor({ name: "sendan-manager", server, ca, user }), { lineWidth: 0 });
}
