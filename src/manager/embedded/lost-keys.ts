import { Clusters } from "../../api/cluster.js";
import { systemNamespace } from "../../api/names.js";
import { keysIn, keysRef, keysWayOut, needsKeys } from "../../domain/keys.js";
import type { Client } from "../../kube/client/client.js";
import { type Secret, Secrets } from "../../kube/objects/kinds.js";
import { namespacedName } from "../../kube/objects/objects.js";
import { shortList } from "../../words.js";

/** Which clusters have lost their keys, and the way out. It needs no controller to be running. */
export async function describeLostKeys(client: Client): Promise<string | undefined> {
  // A cluster gets its keys before its release. Reading clusters first means that a new one never seems to lack them.
  const clusters = (await client.list(Clusters)).filter(needsKeys);
  const secrets: Secret[] = await client.list(Secrets, { namespace: systemNamespace });
  const whole = new Set(secrets.filter(keysIn).map(({ metadata }) => metadata.name));
  const lost = clusters
    .filter((cluster) => !whole.has(keysRef(cluster).name))
    .map(({ metadata }) => namespacedName(metadata));
  if (lost.length === 0) return undefined;

  const cause = `the keys of ${shortList(lost)} are gone from ${systemNamespace}, or damaged`;
  return `${cause}. Their machines run on, but nothing is healed and no backup can be opened. ${keysWayOut}`;
}
