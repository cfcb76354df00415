import { type Cluster, clusterId } from "../api/cluster.js";
import { group, systemNamespace } from "../api/names.js";
import type { ClusterKeys } from "../bootstrap/keys.js";
import { expiryOf } from "../bootstrap/pki.js";
import type { Store } from "../kube/client/store.js";
import { NotYet, stalled, waiting } from "../kube/objects/conditions.js";
import { type Secret, Secrets, secretText } from "../kube/objects/kinds.js";
import { isDeleting, type Labels, type Ref } from "../kube/objects/objects.js";

// A cluster's Secrets live in the system namespace, where no tenant can read them.

const formatVersion = 1;

export const keysEntry = "keys.json";

const ownerLabel = `${group}/cluster-id`;

function ownedBy(cluster: Cluster): Labels {
  return { [ownerLabel]: clusterId(cluster) };
}

export function clusterIdOf({ metadata }: Secret): string | undefined {
  return metadata.labels?.[ownerLabel];
}

export function keysRef(cluster: Cluster): Ref {
  return {
    namespace: systemNamespace,
    name: `${cluster.metadata.namespace}.${cluster.metadata.name}.${clusterId(cluster)}`,
  };
}

export function secretsSelection(cluster: Cluster): { namespace: string; labels: Labels } {
  return { namespace: systemNamespace, labels: ownedBy(cluster) };
}

export function secretsOf(store: Store, cluster: Cluster): Secret[] {
  return store.list(Secrets, secretsSelection(cluster));
}

export function readSecret(store: Store, name: string): Record<string, string> | undefined {
  const secret = store.get(Secrets, { namespace: systemNamespace, name });
  return secret && secretText(secret);
}

/** Creates the Secret, or updates the one seen. A Secret that the cache has yet to show is never overwritten. */
export function writeSecret(store: Store, cluster: Cluster, ref: Ref, text: Record<string, string>): Promise<Secret> {
  const entries = Object.entries(text).map(([key, value]) => [key, Buffer.from(value).toString("base64")]);
  const secret = { metadata: { ...ref, labels: ownedBy(cluster) }, data: Object.fromEntries(entries) };
  return store.get(Secrets, ref) ? store.patch(Secrets, ref, secret) : store.create(Secrets, secret);
}

const parsedKeys = new WeakMap<Secret, ClusterKeys>();

export function findKeys(store: Store, cluster: Cluster): ClusterKeys | undefined {
  const secret = store.get(Secrets, keysRef(cluster));
  return secret && keysIn(secret);
}

/** Nothing if they are damaged. A syntax error's message would quote them. */
export function keysIn(secret: Secret): ClusterKeys | undefined {
  try {
    const keys = parsedKeys.get(secret) ?? JSON.parse(String(secretText(secret)[keysEntry])).keys;
    parsedKeys.set(secret, keys);
    return keys?.authorities && keys;
  } catch {
    return undefined;
  }
}

/** Its release is pinned only once its keys are stored. Deleting it takes no keys. */
export function needsKeys(cluster: Cluster): boolean {
  return cluster.status?.release !== undefined && !isDeleting(cluster);
}

export const keysWayOut =
  "Put the keys back from a backup of the manager. For the embedded one, run: sendan manager restore FILE --force";

/** Why nothing may be done for this cluster, if its keys are lost. New ones would open neither it nor its backups. */
export function lostKeys(store: Store, cluster: Cluster): string | undefined {
  if (!needsKeys(cluster) || findKeys(store, cluster)) return undefined;
  const cause = `the cluster's keys, in the Secret ${systemNamespace}/${keysRef(cluster).name}, are gone or damaged`;
  return `${cause}. Its machines run on, but nothing is healed and no backup can be opened. ${keysWayOut}`;
}

export function checkKeysKept(store: Store, cluster: Cluster): void {
  const cause = lostKeys(store, cluster);
  if (cause) throw new NotYet(stalled("KeysLost", cause));
}

export function keysOf(store: Store, cluster: Cluster): ClusterKeys {
  checkKeysKept(store, cluster);
  const keys = findKeys(store, cluster);
  if (!keys) throw new NotYet(waiting("NoKeys", "waiting for the cluster's keys", 1000));
  return keys;
}

/** Every pass over a Cluster asks for this, and reading a certificate costs more than the rest of the pass. */
const expiries = new Map<string, number>();

export function authorityExpiry({ authorities: { cluster } }: ClusterKeys): number {
  const expiry = expiries.get(cluster.cert) ?? expiryOf(cluster.cert);
  expiries.set(cluster.cert, expiry);
  return expiry;
}

export function writeKeys(store: Store, cluster: Cluster, keys: ClusterKeys): Promise<Secret> {
  return writeSecret(store, cluster, keysRef(cluster), { [keysEntry]: JSON.stringify({ formatVersion, keys }) });
}
