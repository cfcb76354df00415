// Reads and writes clusters' Secrets.
import { type Cluster, clusterId } from "../api/cluster.js";
import { labels, systemNamespace } from "../api/names.js";
import { authorityLifetime, type ClusterKeys } from "../bootstrap/keys.js";
import { keysEntry, keysIn, keysRef, keysWayOut, needsKeys } from "../domain/keys.js";
import { stalled, waiting } from "../domain/reasons/index.js";
import type { Store } from "../kube/client/store.js";
import { NotYet } from "../kube/objects/conditions.js";
import { type Secret, Secrets, secretText, secretWith } from "../kube/objects/kinds.js";
import type { Labels, Ref } from "../kube/objects/objects.js";
import type { Context } from "./context.js";

const formatVersion = 1;

function ownedBy(cluster: Cluster): Labels {
  return { [labels.clusterId]: clusterId(cluster) };
}

export function owningClusterId({ metadata }: Secret): string | undefined {
  return metadata.labels?.[labels.clusterId];
}

export function secretsSelection(cluster: Cluster): { namespace: string; labels: Labels } {
  return { namespace: systemNamespace, labels: ownedBy(cluster) };
}

export function listSecrets(store: Store, cluster: Cluster): Secret[] {
  return store.list(Secrets, secretsSelection(cluster));
}

export function readSecret(store: Store, name: string): Record<string, string> | undefined {
  const secret = store.get(Secrets, { namespace: systemNamespace, name });
  return secret && secretText(secret);
}

/** Creates the Secret, or updates the one seen. A Secret that the cache has yet to show is never overwritten. */
export function writeSecret(store: Store, cluster: Cluster, ref: Ref, text: Record<string, string>): Promise<Secret> {
  const metadata = { ...ref, labels: ownedBy(cluster) };
  const secret = secretWith(metadata, text);
  return store.get(Secrets, ref) ? store.patch(Secrets, ref, secret) : store.create(Secrets, secret);
}

export function findKeys(store: Store, cluster: Cluster): ClusterKeys | undefined {
  const secret = store.get(Secrets, keysRef(cluster));
  return secret && keysIn(secret);
}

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

export function requireKeys(store: Store, cluster: Cluster): ClusterKeys {
  checkKeysKept(store, cluster);
  const keys = findKeys(store, cluster);
  if (!keys) throw new NotYet(waiting("NoKeys", "waiting for the cluster's keys", 1000));
  return keys;
}

export function writeKeys(store: Store, cluster: Cluster, keys: ClusterKeys): Promise<Secret> {
  return writeSecret(store, cluster, keysRef(cluster), { [keysEntry]: JSON.stringify({ formatVersion, keys }) });
}

/** Makes a cluster's keys or, given the old ones, renews their authorities. */
export async function issueKeys({ store, clusterKeys }: Context, cluster: Cluster, old?: ClusterKeys): Promise<Secret> {
  return writeKeys(store, cluster, await clusterKeys(authorityLifetime(cluster.spec.certificateLifetime), old));
}
