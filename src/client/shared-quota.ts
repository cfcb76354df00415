import type { Problem } from "../api/checks.js";
import { type Cluster, Clusters } from "../api/cluster.js";
import { type Claim, clusterClaim, nothing, quotaProblems } from "../api/quota.js";
import { Tenants } from "../api/tenant.js";
import type { Client } from "../kube/client/client.js";
import { ignore } from "../kube/client/transport.js";
import { tenantOffers } from "./membership.js";

/**
 * A dry run reserves nothing, so each of a file's Clusters may fit in the quota though all of them do not. Returns
 * the first that the webhook would refuse, were they written in this order.
 */
export async function firstOverQuota(
  client: Client,
  namespace: string,
  clusters: Cluster[],
): Promise<{ cluster: Cluster; problems: Problem[] } | undefined> {
  const tenant = await client.get(Tenants, { name: namespace }).catch(ignore(403));
  if (!tenant) return undefined;
  const offers = tenantOffers(tenant);
  const quotaClaim = (cluster: Cluster): Claim => clusterClaim(cluster, offers);
  const stored = new Map(
    (await client.list(Clusters, { namespace })).map((one) => [one.metadata.name, quotaClaim(one)]),
  );
  for (const cluster of clusters) {
    const [wanted, before] = [quotaClaim(cluster), stored.get(cluster.metadata.name)?.amounts ?? nothing];
    const problems = quotaProblems(tenant, { wanted, before, stored: [...stored.values()], pending: [] });
    if (problems.length > 0) return { cluster, problems };
    stored.set(cluster.metadata.name, wanted);
  }
  return undefined;
}
