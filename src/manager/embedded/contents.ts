// What `up` keeps in the embedded manager's API.
import { systemNamespace } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { Secrets } from "../../kube/objects/kinds.js";
import type { Endpoint } from "../../providers/remote/endpoint.js";
import { controllersUser } from "../manifests/identities.js";
import { accessObjects, applyAll, binding, installApi } from "../manifests/definitions.js";
import { ensureInstallation } from "../runtime/installation.js";
import { publishWebhooks } from "./configuration.js";
import type { Home, Installation } from "./home.js";
import { administrator } from "./kubeconfig.js";
import { localStorage } from "./storage.js";

export async function installObjects(client: Client, { state }: Installation): Promise<void> {
  await installApi(client);
  await applyAll(client, [
    ...accessObjects({ kind: "User", name: controllersUser }),
    { apiVersion: "v1", kind: "ServiceAccount", metadata: administrator },
    binding({ name: "sendan-administrator" }, "cluster-admin", { kind: "ServiceAccount", ...administrator }),
  ]);
  await publishWebhooks(client, state);
  await ensureInstallation(client);
}

export async function publishEndpoint(client: Client, type: string, { url, token }: Endpoint): Promise<void> {
  const base64 = (text: string) => Buffer.from(text).toString("base64");
  const metadata = { namespace: systemNamespace, name: `provider-${type}` };
  await client.apply(Secrets, { metadata, data: { url: base64(url), token: base64(token) } });
}

/** One that exists is the administrator's, and is left alone. */
export async function ensureLocalProvider(client: Client, home: Home, paused: boolean): Promise<void> {
  const spec = Providers.spec.parse({
    type: "local",
    backups: { directory: home.backups },
    storage: localStorage,
    paused,
  });
  await client.create(Providers, { metadata: { name: "local" }, spec }).catch(ignore(409));
}
