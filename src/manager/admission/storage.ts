// The manager's side of storage: what it admits, who administers it, and the backend that Sendan brings.
import { isIPv4 } from "node:net";
import { isDeepStrictEqual } from "node:util";
import type { Problem } from "../../api/checks.js";
import { Clusters } from "../../api/cluster.js";
import { clusterOf, group } from "../../api/names.js";
import { type Provider, Providers } from "../../api/provider.js";
import { type StorageLimits, unenforceable } from "../../api/storage-limits.js";
import { KeptVolumeSets, type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import { type Access, ClusterRoles } from "../../controllers/tenant/access.js";
import { Failure, InputError } from "../../errors.js";
import { daemonLog } from "../../host/logger.js";
import { installPackages } from "../../host/packages.js";
import { requireRoot } from "../../host/root.js";
import type { Client } from "../../kube/client/client.js";
import type { Secret } from "../../kube/objects/kinds.js";
import type { Ref } from "../../kube/objects/objects.js";
import type { StorageEndpoint } from "../../providers/remote/storage.js";
import { readStorageEndpoint, startStorage, stopStorage, storagePackages } from "../../providers/tgt/index.js";

export const storageAdministratorRole: Access = {
  apiVersion: ClusterRoles.apiVersion,
  kind: ClusterRoles.kind,
  metadata: { name: "sendan-storage-administrator" },
  rules: [
    { apiGroups: [group], resources: [StorageTenants.plural], verbs: ["get", "list", "watch", "update", "patch"] },
    { apiGroups: [group], resources: [KeptVolumeSets.plural], verbs: ["get", "list", "watch", "delete"] },
    { apiGroups: [group], resources: [Providers.plural], verbs: ["get", "list", "watch"] },
  ],
};

/** Until the backend has said what it enforces, the controllers are left to find such a limit, and report it. */
function limitProblems(field: string, limits: StorageLimits, provider: Provider | undefined): Problem[] {
  const enforces = provider?.status?.storage?.enforces;
  const refused = enforces ? unenforceable(limits, enforces) : [];
  return refused.map(({ limit, message }) => ({ field: `${field}.${limit}`, message }));
}

/** For an update only: the one that a Cluster makes must get in, whatever the defaults, since its nodes wait for it. */
export async function storageTenantProblems(client: Client, tenant: StorageTenant): Promise<Problem[]> {
  const cluster = await client.get(Clusters, clusterOf(tenant));
  const provider = cluster && (await client.get(Providers, { name: cluster.spec.provider }));
  return limitProblems("spec.limits", tenant.spec.limits, provider);
}

export function providerStorageProblems({ spec: { storage } }: Provider, old: Provider): Problem[] {
  const before = old.spec.storage;
  if (!storage || storage.secret !== before?.secret || isDeepStrictEqual(storage.limits, before.limits)) return [];
  return limitProblems("spec.storage.limits", storage.limits, old);
}

export function credentialsSecret(metadata: Ref, endpoint: StorageEndpoint): Secret {
  const data = Object.entries(endpoint).map(([key, text]) => [key, Buffer.from(text).toString("base64")]);
  return { apiVersion: "v1", kind: "Secret", metadata, data: Object.fromEntries(data) };
}

export function storageEndpointIn(folder: string): StorageEndpoint {
  requireRoot("read the storage backend's credentials");
  const endpoint = readStorageEndpoint(folder);
  if (endpoint) return endpoint;
  throw new Failure(`no storage backend has run in ${folder}.\nRun: sendan storage serve ${folder} --address ADDRESS`);
}

/** Runs the backend by itself, on a storage host. */
export async function serveStorage(folder: string, address: string): Promise<void> {
  if (!isIPv4(address) || address === "0.0.0.0") {
    throw new InputError(
      `--address ${address}: write the IPv4 address at which nodes and the manager reach this host.`,
    );
  }
  requireRoot("serve volumes");
  const log = daemonLog();
  await installPackages(storagePackages, (line) => log.info(line));
  await startStorage(folder, address, log);
}

export async function stopServing(folder: string): Promise<void> {
  storageEndpointIn(folder);
  await stopStorage(folder);
}
