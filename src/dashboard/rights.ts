import { Clusters } from "../api/cluster.js";
import { group } from "../api/names.js";
import { Providers } from "../api/provider.js";
import { Rollouts } from "../api/rollout.js";
import { type Tenant, Tenants } from "../api/tenant.js";
import { byVersion } from "../api/versions.js";
import { ownTenants } from "../client/membership.js";
import type { Client } from "../kube/client/client.js";
import { ignore } from "../kube/client/transport.js";
import { canI, whoAmI } from "../kube/client/who-am-i.js";
import type { Kind } from "../kube/objects/objects.js";
import type { Caller } from "./caller.js";
import type { Offer, Rights } from "./model.js";

/**
 * What the manager would let the caller do, so that the page offers no more than that. It guards nothing: every call is
 * made with the caller's credentials. `occupied` are the namespaces that hold clusters, which need not be Tenants.
 */
export async function fetchRights(caller: Caller, occupied: string[]): Promise<Rights> {
  const { client } = caller;
  const { namespace } = caller.options;
  const [{ username }, listsAll, writesAll, seesRollouts, allTenants, providers] = await Promise.all([
    whoAmI(client),
    may(client, "watch", Clusters),
    may(client, "patch", Clusters),
    may(client, "watch", Rollouts),
    client.list(Tenants).catch(ignore(403)),
    client.list(Providers).catch(ignore(403)),
  ]);
  const known = new Map(allTenants?.map((tenant) => [tenant.metadata.name, tenant]));
  const visible = listsAll ? [...new Set(["default", ...known.keys(), ...occupied])].sort() : await ownTenants(client);
  const everyOffer = providers?.map(({ metadata, status }) => ({ ...status, name: metadata.name })) ?? [];
  const tenants = (namespace ? [namespace] : visible).map(async (name) => {
    const tenant = allTenants ? known.get(name) : await client.get(Tenants, { name }).catch(ignore(403));
    const offers = (tenant ? (tenant.status?.providers ?? []) : everyOffer).map(offerView);
    return { name, mayWrite: writesAll || (await may(client, "patch", Clusters, name)), offers };
  });
  return { username, seesFleet: listsAll && !namespace, seesRollouts, tenants: await Promise.all(tenants) };
}

function may(client: Client, verb: string, { plural }: Kind, namespace?: string): Promise<boolean> {
  return canI(client, { verb, group, resource: plural, namespace });
}

type Offered = NonNullable<NonNullable<Tenant["status"]>["providers"]>[number];

function offerView({ name, images = [], flavors = [], defaultReplicas }: Offered): Offer {
  const versions = [...new Set(images.map(({ version }) => version))].sort(byVersion).reverse();
  const { etcd, controlPlane, ingress } = defaultReplicas ?? {};
  return { provider: name, versions, images, flavors, replicas: { etcd, "control-plane": controlPlane, ingress } };
}
