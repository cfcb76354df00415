// Copies a fleet into a manager that is fenced off, for a move or a recovery. Every step is safe to repeat.
import { hostname } from "node:os";
import pLimit from "p-limit";
import { Clusters } from "../../api/cluster.js";
import { DeletedClusters } from "../../api/deleted-cluster.js";
import { KeptVolumeSets } from "../../api/storage-tenant.js";
import { Failure } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { whileLeading } from "../../kube/controller/election.js";
import { ConfigMaps, Namespaces, Secrets } from "../../kube/objects/kinds.js";
import {
  appliedFields,
  createdAt,
  firstCreated,
  isDeleting,
  type Kind,
  timestamp,
} from "../../kube/objects/objects.js";
import { waitFor } from "../../time.js";
import { type InstallationRecord, installationRef } from "../runtime/installation.js";
import { shardLease } from "../runtime/shard.js";
import type { Fleet, Stored } from "./fleet.js";
import { fetchRecipients, setRecipients } from "./recovery-key.js";

const copiesAtOnce = 16;

export async function copy(fleet: Fleet, to: Client): Promise<Fleet> {
  const ownRecipients = await fetchRecipients(to);
  for (const [kind, objects] of fleet) {
    // The new manager's webhook may take a moment to learn of the move.
    await pLimit(copiesAtOnce).map(objects, (object) =>
      waitFor(`${kind.kind} ${object.metadata.name} to be copied`, () => copyOne(kind, object, to)),
    );
    // Whoever set the new manager up was given a recovery key too, and it must not quietly stop working.
    if (kind === Secrets && ownRecipients.length > 0)
      await setRecipients(to, [...(await fetchRecipients(to)), ...ownRecipients]);
  }
  return fleet;
}

async function copyOne(kind: Kind<Stored>, object: Stored, to: Client): Promise<true> {
  const { name, namespace, labels, finalizers } = object.metadata;
  const annotations = { ...object.metadata.annotations, [firstCreated]: timestamp(createdAt(object)) };
  const metadata = { name, namespace, labels, annotations, finalizers };
  const existing = await to.get(kind, metadata);
  if (existing && kind === Namespaces) return true;
  const { resourceVersion } = existing?.metadata ?? {};
  const made = await (existing
    ? to.replace(kind, { ...object, metadata: { ...metadata, resourceVersion } })
    : to.create(kind, { ...object, metadata }));
  // The new manager may run other shards. Its default one hands each cluster on.
  if (object.status)
    await to.replace(kind, { ...made, status: { ...object.status, shard: undefined } }, { subresource: "status" });
  // Whoever creates an object owns all its fields, so a field that is later taken out of Git would stay.
  const managedFields = appliedFields(object);
  if (managedFields) await to.patch(kind, metadata, { metadata: { managedFields } });
  if (isDeleting(object)) await to.delete(kind, metadata).catch(ignore(409));
  return true;
}

/** Whether a manager has anything that another fleet's ID would cut it off from. */
export async function hasFleet(client: Client): Promise<boolean> {
  const kinds: Kind[] = [Clusters, DeletedClusters, KeptVolumeSets];
  return (await Promise.all(kinds.map((kind) => client.list(kind)))).flat().length > 0;
}

export function record(client: Client, data: { [Key in keyof InstallationRecord]: string | null }): Promise<unknown> {
  return client.patch(ConfigMaps, installationRef, { data });
}

export async function holdingLeases<T>(
  client: Client,
  [shard, ...others]: string[],
  work: () => Promise<T>,
): Promise<T> {
  if (!shard) return work();
  const results: T[] = [];
  const candidate = { client, lease: shardLease(shard), identity: `sendan on ${hostname()}` };
  await whileLeading(
    candidate,
    AbortSignal.timeout(120_000),
    async () => void results.push(await holdingLeases(client, others, work)),
  );
  const [result] = results;
  if (result !== undefined) return result;
  throw new Failure(`the controllers at ${client.connection.server} have not stopped. Stop them, and run this again.`);
}
