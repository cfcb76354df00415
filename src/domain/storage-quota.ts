// A Tenant's quota of storage. Volumes are made inside clusters, so it is each cluster's account that enforces it.
import type { KeptVolumeSet, StorageTenant } from "../api/storage-tenant.js";
import type { Tenant } from "../api/tenant.js";
import { toBytes } from "../kube/objects/quantity.js";
import { belongsTo } from "./deleted.js";

export interface TenantStorage {
  /** Each with the ID of its cluster. */
  living: { storage: StorageTenant; id?: string }[];
  /** Of any Tenant. */
  kept: KeptVolumeSet[];
}

/** The bytes in each of the Tenant's accounts, by its cluster's ID. One that is going or coming back counts once. */
function bytesByAccount(tenant: Tenant, { living, kept }: TenantStorage): Map<string | undefined, number> {
  const accounts = [
    ...kept.filter((set) => belongsTo(set, tenant)).map(({ spec, status }) => ({ id: spec.account, status })),
    ...living.map(({ storage: { metadata, status }, id = metadata.name }) => ({ id, status })),
  ];
  return new Map(accounts.flatMap(({ id, status }) => (status?.used ? [[id, toBytes(status.used.capacity)]] : [])));
}

export function storageUsed(tenant: Tenant, storage: TenantStorage, exceptCluster?: string): number {
  return [...bytesByAccount(tenant, storage)].reduce((sum, [id, bytes]) => sum + (id === exceptCluster ? 0 : bytes), 0);
}

export function storageQuota({ spec }: Tenant): number {
  return spec.quota.storage === undefined ? Infinity : toBytes(spec.quota.storage);
}
