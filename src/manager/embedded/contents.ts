// What `up` keeps in the embedded manager's API.

import { imageLoaderRef } from "../../api/loaded-images.js";
import { systemNamespace } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { Secrets, secretWith } from "../../kube/objects/kinds.js";
import type { AnyObject } from "../../kube/objects/objects.js";
import { rbac, rbacBinding, rbacRole } from "../../kube/objects/rbac.js";
import type { Endpoint } from "../../providers/remote/endpoint.js";
import { accessObjects, binding } from "../manifests/controller-access.js";
import { applyAll, installApi } from "../manifests/definitions.js";
import { controllersUser } from "../manifests/identities.js";
import { ensureInstallation } from "../runtime/installation.js";
import { publishWebhooks } from "./configuration.js";
import type { Home, Installation } from "./home.js";
import { administrator } from "./people.js";
import { localStorage } from "./storage.js";

export async function installObjects(client: Client, { state }: Installation): Promise<void> {
  await installApi(client);
  await applyAll(client, [
    ...accessObjects({ kind: "User", name: controllersUser }),
    { apiVersion: "v1", kind: "ServiceAccount", metadata: administrator },
    binding({ name: "sendan-administrator" }, "cluster-admin", { kind: "ServiceAccount", ...administrator }),
    ...(state.ports.images ? imageLoaderObjects(state.ports.images) : []),
  ]);
  await publishWebhooks(client, state);
  await ensureInstallation(client);
}

/** How `sendan image load` finds the port that takes archives. */
function imageLoaderObjects(port: number): AnyObject[] {
  const { name } = imageLoaderRef;
  const everybody = { apiGroup: rbac, kind: "Group", name: "system:authenticated" };
  return [
    { apiVersion: "v1", kind: "ConfigMap", metadata: imageLoaderRef, data: { port: String(port) } },
    rbacRole(imageLoaderRef, [{ apiGroups: [""], resources: ["configmaps"], resourceNames: [name], verbs: ["get"] }]),
    rbacBinding(imageLoaderRef, name, [everybody], "Role"),
  ];
}

export async function publishEndpoint(client: Client, type: string, { url, token }: Endpoint): Promise<void> {
  const metadata = { namespace: systemNamespace, name: `provider-${type}` };
  await client.apply(Secrets, secretWith(metadata, { url, token }));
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
