// Finds deleted clusters, brings them back and purges them, with an administrator's rights or an owner's.
import pLimit from "p-limit";
import { type Cluster, Clusters } from "../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../api/deleted-cluster.js";
import { annotations } from "../api/names.js";
import { Tenants } from "../api/tenant.js";
import { newestFirst } from "../domain/deleted.js";
import type { Client } from "../kube/client/client.js";
import { hasCode, ignore } from "../kube/client/transport.js";
import { ownTenants } from "./membership.js";

const readsAtOnce = 8;

/** Those of one namespace or of all, the last deleted first. A member may read only those that their Tenant names. */
export async function listDeleted(client: Client, namespace?: string, labels?: string): Promise<DeletedCluster[]> {
  const all = await client.list(DeletedClusters, { labels }).catch(async (error) => {
    const own = hasCode(error, 403) ? await ownTenants(client) : [];
    if (own.length === 0) throw error;
    // Asking for the namespace's Clusters gets a stranger the usual refusal, which tells them their own Tenants.
    if (namespace && !own.includes(namespace)) await client.list(Clusters, { namespace });
    const tenants = await Promise.all(own.map((name) => client.get(Tenants, { name })));
    const names = tenants.flatMap((tenant) => tenant?.status?.deletedClusters ?? []);
    const read = (name: string) =>
      client.list(DeletedClusters, { labels, fields: `metadata.name=${name}` }).catch(ignore(403));
    return (await pLimit(readsAtOnce).map(names, read)).flatMap((found) => found ?? []);
  });
  const kept = all.filter(({ status }) => !status?.undeletedAt);
  return newestFirst(kept.filter(({ spec }) => spec.namespace === (namespace ?? spec.namespace)));
}

/** As people see and type it. */
export function shortId({ spec }: DeletedCluster): string {
  return spec.id.slice(0, 8);
}

/** The Cluster that brings it back. A paused one would never be made, so the pause is left out. */
export function returningCluster(deleted: DeletedCluster, version?: string): Cluster {
  const { metadata, spec } = deleted.spec.object;
  return {
    metadata: {
      ...metadata,
      annotations: { ...metadata.annotations, [annotations.undelete]: shortId(deleted) },
    },
    // Parsing raises a stored duration that a new Cluster may not have to its minimum.
    spec: { ...Clusters.spec.parse(spec), paused: false, ...(version && { version, image: undefined }) },
  };
}
