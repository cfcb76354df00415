import { type Cluster, Clusters } from "../../../api/cluster.js";
import { Machines } from "../../../api/machine.js";
import { clusterSelector } from "../../../api/names.js";
import { Providers } from "../../../api/provider.js";
import { type Change, changeLabel, changeOutcome, check, commit } from "../../../client/apply.js";
import { listDeleted } from "../../../client/deleted.js";
import { readManifests } from "../../../client/manifests.js";
import { fetchOffer } from "../../../client/membership.js";
import { typedName, withManager } from "../../../client/session.js";
import { storeWarning } from "../../../domain/backups.js";
import { isBeingPurged } from "../../../domain/deleted.js";
import { wantedUndelete } from "../../../domain/undelete.js";
import { InputError } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { ignore } from "../../../kube/client/transport.js";
import { isA } from "../../../kube/objects/objects.js";
import { columns } from "../../../table.js";
import { counted } from "../../../words.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { untilReady, untilServing } from "../../wait.js";

export async function apply(options: WaitOptions & { file: string[]; dryRun?: boolean }): Promise<void> {
  if (options.dryRun && options.wait)
    throw new InputError("A dry run has nothing to wait for. Drop --wait or --dry-run.");
  const manifests = await readManifests(options.file);
  await withManager(options, async (session) => {
    const { client } = session;
    const changes = await check(session, manifests, options.namespace);
    for (const { next } of changes) {
      const warning = isA(Providers, next) && storeWarning(next);
      if (warning) note(`Warning: ${warning}.`);
    }
    await noteDeletedNamesakes(client, changes);
    if (options.dryRun) return showPlans(client, changes);
    await commit(client, changes, (change) => console.log(`${changeLabel(change)} ${changeOutcome(change)}`));
    if (options.wait) return untilAllReady(client, changes, Date.now() + options.timeout);
    const changed = changes.find((change) => isA(Clusters, change.next) && changeOutcome(change) !== "unchanged");
    if (changed) note(`Follow it with: sendan describe ${typedName(changed.next)}`);
  });
}

/** Whoever applies a file again after deleting it by mistake may expect the cluster's data back. */
async function noteDeletedNamesakes(client: Client, changes: Change[]): Promise<void> {
  const made = changes.flatMap(({ live, next }) => (!live && isA(Clusters, next) && !wantedUndelete(next) ? next : []));
  const kept = made.length > 0 ? await listDeleted(client).catch(ignore(403)) : [];
  for (const cluster of made) {
    const { name, namespace } = cluster.metadata;
    const deleted = kept?.find(({ spec }) => spec.cluster === name && spec.namespace === namespace);
    if (deleted && !isBeingPurged(deleted))
      note(`This is a new, empty ${name}. For the one that was deleted, see: sendan get deleted ${typedName(cluster)}`);
  }
}

async function untilAllReady(client: Client, changes: Change[], deadline: number): Promise<void> {
  for (const { kind, result } of changes) {
    if (isA(Clusters, result)) await untilServing(client, result, deadline - Date.now());
    else if (result?.apiVersion === Clusters.apiVersion) await untilReady(client, kind, result, deadline - Date.now());
  }
}

async function showPlans(client: Client, changes: Change[]): Promise<void> {
  for (const change of changes) {
    const outcome = changeOutcome(change);
    console.log(`${changeLabel(change)} ${outcome === "unchanged" ? "is" : "would be"} ${outcome} (dry run)`);
    if (!change.result) console.log("  its machines cannot be planned before its Provider exists");
    if (!isA(Clusters, change.result)) continue;
    for (const line of await planLines(client, change.result)) console.log(`  ${line}`);
  }
}

async function planLines(client: Client, cluster: Cluster): Promise<string[]> {
  const [{ planFor }, provider, machines] = await Promise.all([
    import("../../../domain/plan.js"),
    fetchOffer(client, cluster.spec.provider, cluster.metadata.namespace),
    client.list(Machines, clusterSelector(cluster.metadata)),
  ]);
  if (!provider) return [`there is no Provider "${cluster.spec.provider}" to make machines`];
  const rows = planFor(cluster, provider, machines).flatMap(({ pool, create, replace, remove }) => [
    ...(create > 0 ? [[pool, "+ create", counted(create, "machine")]] : []),
    ...replace.map(({ name, why }) => [pool, "~ replace", `${name}: ${why}`]),
    ...remove.map((name) => [pool, "- delete", name]),
  ]);
  return rows.length > 0 ? columns(rows) : ["no machine would be made, replaced or deleted"];
}
