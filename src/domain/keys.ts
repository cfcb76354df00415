// Where a cluster's keys are stored, and how they are read. Its Secrets are in the system namespace, which no tenant
// can read.

import { type Cluster, clusterId } from "../api/cluster.js";
import { systemNamespace } from "../api/names.js";
import type { ClusterKeys } from "../bootstrap/keys.js";
import { expiryOf } from "../bootstrap/pki.js";
import { type Secret, secretText } from "../kube/objects/kinds.js";
import { isDeleting, type Ref } from "../kube/objects/objects.js";

export const keysEntry = "keys.json";

export function keysRef(cluster: Cluster): Ref {
  return {
    namespace: systemNamespace,
    name: `${cluster.metadata.namespace}.${cluster.metadata.name}.${clusterId(cluster)}`,
  };
}

const parsedKeys = new WeakMap<Secret, ClusterKeys>();

/** Returns nothing if the keys are damaged. The error is dropped, because its message would quote them. */
export function keysIn(secret: Secret): ClusterKeys | undefined {
  try {
    const keys = parsedKeys.get(secret) ?? JSON.parse(String(secretText(secret)[keysEntry])).keys;
    parsedKeys.set(secret, keys);
    return keys?.authorities && keys;
  } catch {
    return undefined;
  }
}

/** A cluster with a pinned release has had keys, so missing ones are lost. Deleting a cluster needs none. */
export function needsKeys(cluster: Cluster): boolean {
  return cluster.status?.release !== undefined && !isDeleting(cluster);
}

export const keysWayOut =
  "Put the keys back from a backup of the manager. For the embedded one, run: sendan manager restore FILE --force";

/** Every pass over a Cluster asks for this, and reading a certificate costs more than the rest of the pass. */
const expiries = new Map<string, number>();

export function authorityExpiry({ authorities: { cluster } }: ClusterKeys): number {
  const expiry = expiries.get(cluster.cert) ?? expiryOf(cluster.cert);
  expiries.set(cluster.cert, expiry);
  return expiry;
}
