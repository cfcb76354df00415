// A member may not list Tenants or read Providers, so these functions find out by other means.

import { type Provider, Providers } from "../api/provider.js";
import { type Tenant, Tenants } from "../api/tenant.js";
import { Failure } from "../errors.js";
import type { Client, Selection } from "../kube/client/client.js";
import { type ApiError, hasCode } from "../kube/client/transport.js";
import type { Kind, KubeObject } from "../kube/objects/objects.js";
import { shortList } from "../words.js";

export interface Place {
  namespace?: string;
  name?: string;
  fields?: string;
}

/** The Tenants that the caller may read by name, which are those that they are a member of. */
export async function ownTenants(client: Client): Promise<string[]> {
  type Review = { status: { resourceRules?: { resources?: string[]; resourceNames?: string[] }[] } };
  const { status } = await client.json<Review>({
    method: "POST",
    path: "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
    body: { spec: { namespace: "default" } },
  });
  const rules = status.resourceRules?.filter(({ resources }) => resources?.includes(Tenants.plural)) ?? [];
  return [...new Set(rules.flatMap(({ resourceNames }) => resourceNames ?? []))].sort();
}

/** Asks once, or once for each of their Tenants if the caller is a member, who may not look at everything. */
export async function askVisible<T>(
  client: Client,
  kind: Kind,
  place: Place,
  ask: (at: Place) => Promise<T>,
): Promise<T[]> {
  try {
    return [await ask(place)];
  } catch (error) {
    const isOfAll = kind.namespaced ? !place.namespace : kind.kind === Tenants.kind && !place.name;
    const own = hasCode(error, 403) && isOfAll ? await ownTenants(client) : [];
    if (own.length === 0) throw error;
    return Promise.all(
      own.map((name) => ask(kind.namespaced ? { namespace: name } : { fields: `metadata.name=${name}` })),
    );
  }
}

/** The Providers that a Tenant may use, with only what they offer. */
export function tenantOffers(tenant: Tenant | undefined): Pick<Provider, "metadata" | "status">[] {
  return tenant?.status?.providers?.map(({ name, ...status }) => ({ metadata: { name }, status })) ?? [];
}

/** What a Provider offers: from the Provider itself or, for a member, from their Tenant. */
export function fetchOffer(
  client: Client,
  name: string,
  namespace = "default",
): Promise<Pick<Provider, "metadata" | "status"> | undefined> {
  return client.get(Providers, { name }).catch(async (error) => {
    if (!hasCode(error, 403)) throw error;
    return tenantOffers(await client.get(Tenants, { name: namespace })).find(({ metadata }) => metadata.name === name);
  });
}

/** Adds to RBAC's refusal what this caller can do about it. */
export async function explainForbidden(client: Client, { message }: ApiError): Promise<Failure> {
  const tenants = await ownTenants(client).catch(() => undefined);
  const namespace = /in the namespace "([^"]+)"/.exec(message)?.[1];
  return new Failure(`${message}\n${wayOutFor(tenants, namespace)}`);
}

function wayOutFor(tenants: string[] | undefined, namespace?: string): string {
  if (!tenants) return "Ask an administrator for a new kubeconfig.";
  if (tenants.length === 0) return "You are a member of no Tenant. Ask an administrator to add you to one.";
  if (!namespace) return "That is for administrators.";
  if (tenants.includes(namespace)) return "A viewer only reads, and an owner writes only Clusters and Backups.";
  return `You are a member of: ${shortList(tenants, 10)}. Choose with: -n ${tenants[0]}`;
}

/** Lists the objects of every tenant that the caller may see, unless the selection names one. */
export async function listVisible<T extends KubeObject>(
  client: Client,
  kind: Kind<T>,
  selection: Selection,
): Promise<T[]> {
  return (await askVisible(client, kind, selection, (at) => client.list(kind, { ...selection, ...at }))).flat();
}
