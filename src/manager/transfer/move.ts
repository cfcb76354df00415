// Hands a fleet from one manager to another. At no moment may both act, and a move that is cut short can be run again.

import { Clusters } from "../../api/cluster.js";
import { defaultShard, holdingShard, wantedShard } from "../../api/shards.js";
import { Failure, InputError } from "../../errors.js";
import type { Steps } from "../../host/steps.js";
import type { Client } from "../../kube/client/client.js";
import { whoAmI } from "../../kube/client/who-am-i.js";
import { type InstallationRecord, readInstallation } from "../runtime/installation.js";
import { type Fleet, readFleet } from "./fleet.js";
import { copy, hasFleet, holdingLeases, record } from "./receive.js";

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

  const { recoveredAt } = await readInstallation(from);
  await record(to, { id, recoveredAt, arrivingFrom: (await whoAmI(to)).username });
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
  const isInUse = target.id !== undefined && (await hasFleet(to));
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

function tally(fleet: Fleet): Map<string, number> {
  return new Map([...fleet].map(([{ plural }, objects]) => [plural, objects.length]));
}
