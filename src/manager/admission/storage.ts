import { isDeepStrictEqual } from "node:util";
import type { Problem } from "../../api/checks.js";
import { Clusters } from "../../api/cluster.js";
import { clusterRef } from "../../api/names.js";
import { type Provider, Providers } from "../../api/provider.js";
import { type StorageLimits, unenforceable } from "../../api/storage-limits.js";
import type { StorageTenant } from "../../api/storage-tenant.js";
import type { Client } from "../../kube/client/client.js";

/** Until the backend has said what it enforces, the controllers are left to find such a limit, and report it. */
function limitProblems(field: string, limits: StorageLimits, provider: Provider | undefined): Problem[] {
  const enforces = provider?.status?.storage?.enforces;
  const refused = enforces ? unenforceable(limits, enforces) : [];
  return refused.map(({ limit, message }) => ({ field: `${field}.${limit}`, message }));
}

/** Only updates are checked. The StorageTenant that a new Cluster makes must get in, since its nodes wait for it. */
export async function storageTenantProblems(client: Client, tenant: StorageTenant): Promise<Problem[]> {
  const cluster = await client.get(Clusters, clusterRef(tenant));
  const provider = cluster && (await client.get(Providers, { name: cluster.spec.provider }));
  return limitProblems("spec.limits", tenant.spec.limits, provider);
}

export function providerStorageProblems({ spec: { storage } }: Provider, old: Provider): Problem[] {
  const before = old.spec.storage;
  if (!storage || storage.secret !== before?.secret || isDeepStrictEqual(storage.limits, before.limits)) return [];
  return limitProblems("spec.storage.limits", storage.limits, old);
}
