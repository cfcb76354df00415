// Hands a fleet from one manager to another. At no moment may both act, and a move that is cut short can be run again.

import { hostname } from "node:os";
import pLimit from "p-limit";
import { Clusters } from "../../api/cluster.js";
import { defaultShard, holdingShard, wantedShard } from "../../api/shards.js";
import { Failure, InputError } from "../../errors.js";
import type { Steps } from "../../host/steps.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { whoAmI } from "../../kube/client/who-am-i.js";
import { whileLeading } from "../../kube/controller/election.js";
import { ConfigMaps, Namespaces } from "../../kube/objects/kinds.js";
import { createdAt, firstCreated, isDeleting, type Kind, timestamp } from "../../kube/objects/objects.js";
import { waitFor } from "../../time.js";
import { type InstallationRecord, installationRef, readInstallation } from "../runtime/installation.js";
import { shardLease } from "../runtime/shard.js";
import { type Fleet, readFleet, type Stored } from "./fleet.js";

/** Returns how many objects of each kind go over. */
export async function move(
  from: Client,
  to: Client,
  step: Steps,
  { dryRun = false } = {},
): Promise<Map<string, number>> {
  const movedTo = to.connection.server;
  const { id, fleet } = await step("Checking both managers", () => check(from, to));
  if (dryRun) return tally(fleet);

  await record(to, { id, arrivingFrom: (await whoAmI(to)).username });
  await record(from, { movedTo });
  const shards = new Set([
    defaultShard,
    ...(await from.list(Clusters)).flatMap((one) => [holdingShard(one), wantedShard(one)]),
  ]);
  const copying = () => holdingLeases(to, [defaultShard], async () => copy((await readFleet(from)).fleet, to));
  const moved = await step("Stopping the controllers, and copying", () =>
    // Controllers that learn of the move give up their Lease, so holding it proves that they have stopped.
    holdingLeases(from, [...shards], copying),
  );
  await record(to, { arrivingFrom: null });
  return tally(moved);
}

async function check(from: Client, to: Client): Promise<{ id: string; fleet: Fleet }> {
  const [source, target] = await Promise.all([readInstallation(from), readInstallation(to)]);
  const { server } = to.connection;
  if (!source.id) throw new Failure(`there is no manager at ${from.connection.server}.`);
  const isInUse = target.id !== undefined && (await to.list(Clusters)).length > 0;
  const refusal = whyCannotMove(source, { ...target, server, isInUse });
  if (refusal) throw new InputError(refusal);
  const { fleet, problems } = await readFleet(from);
  if (problems.length > 0) throw new InputError(`${problems.join("\n")}\nNothing was changed.`);
  return { id: source.id, fleet };
}

/** Why a fleet cannot move from the one manager to the other, if so. */
export function whyCannotMove(
  source: InstallationRecord,
  target: InstallationRecord & { server: string; isInUse: boolean },
): string | undefined {
  const { server } = target;
  const hasThisFleet = target.id === source.id && !target.movedTo;
  if (!target.id) return `no manager runs at ${server}. Run: sendan install --apply`;
  if (source.arrivingFrom) return "a move to this manager is not finished. Run that one again first.";
  if (hasThisFleet && !target.arrivingFrom) return `the manager at ${server} already has this fleet.`;
  if (source.movedTo && source.movedTo !== server)
    return `this fleet has moved to ${source.movedTo}. Move it from there.`;
  if (!hasThisFleet && (target.isInUse || target.movedTo || target.arrivingFrom)) {
    return `the manager at ${server} has, or has had, a fleet of its own. Move to a new one.`;
  }
  return undefined;
}

const copiesAtOnce = 16;

async function copy(fleet: Fleet, to: Client): Promise<Fleet> {
  for (const [kind, objects] of fleet) {
    // The new manager's webhook may take a moment to learn of the move.
    await pLimit(copiesAtOnce).map(objects, (object) =>
      waitFor(`${kind.kind} ${object.metadata.name} to be copied`, () => copyOne(kind, object, to)),
    );
  }
  return fleet;
}

async function copyOne(kind: Kind<Stored>, object: Stored, to: Client): Promise<true> {
  const { name, namespace, labels, finalizers, managedFields } = object.metadata;
  const annotations = { ...object.metadata.annotations, [firstCreated]: timestamp(createdAt(object)) };
  const metadata = { name, namespace, labels, annotations, finalizers, managedFields };
  const existing = await to.get(kind, metadata);
  if (existing && kind === Namespaces) return true;
  const { resourceVersion } = existing?.metadata ?? {};
  const made = await (existing
    ? to.replace(kind, { ...object, metadata: { ...metadata, resourceVersion } })
    : to.create(kind, { ...object, metadata }));
  // The new manager may run other shards. Its default one hands each cluster on.
  if (object.status)
    await to.replace(kind, { ...made, status: { ...object.status, shard: undefined } }, { subresource: "status" });
  if (isDeleting(object)) await to.delete(kind, metadata).catch(ignore(409));
  return true;
}

function record(client: Client, data: { [Key in keyof InstallationRecord]: string | null }): Promise<unknown> {
  return client.patch(ConfigMaps, installationRef, { data });
}

async function holdingLeases<T>(client: Client, [shard, ...others]: string[], work: () => Promise<T>): Promise<T> {
  if (!shard) return work();
  const results: T[] = [];
  const candidate = { client, lease: shardLease(shard), identity: `sendan move on ${hostname()}` };
  await whileLeading(
    candidate,
    AbortSignal.timeout(120_000),
    async () => void results.push(await holdingLeases(client, others, work)),
  );
  const [result] = results;
  if (result !== undefined) return result;
  throw new Failure(`the controllers at ${client.connection.server} have not stopped. Stop them, and run this again.`);
}

function tally(fleet: Fleet): Map<string, number> {
  return new Map([...fleet].map(([{ plural }, objects]) => [plural, objects.length]));
}
