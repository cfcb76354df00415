import { randomBytes } from "node:crypto";
import { Backups } from "../../../api/backup.js";
import { restorable } from "../../../api/changes.js";
import { type Cluster, Clusters } from "../../../api/cluster.js";
import { partsOf } from "../../../api/names.js";
import { Providers } from "../../../api/provider.js";
import { Tenants } from "../../../api/tenant.js";
import { Failure, InputError } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { retryOnConflict } from "../../../kube/client/declare.js";
import { patchBetween, sameJson } from "../../../kube/objects/merge-patch.js";
import { isDeleting, timestamp } from "../../../kube/objects/objects.js";
import { confirmByName } from "../../confirm.js";
import type { ManagerOptions, WaitOptions } from "../../options.js";
import { note } from "../../progress.js";
import { isRefusal, problemsIn, problemText } from "../../../client/refusals.js";
import { existing, typedName, withCluster, withManager } from "../../../client/session.js";
import { volumesOnDelete } from "../storage/kept.js";
import { follow, untilGone, untilReady, untilServing } from "../../../client/wait.js";

type Options = ManagerOptions & WaitOptions;
type Edit = (cluster: Cluster) => Cluster["spec"];

/** Changes a cluster's spec. If someone else wrote first, the edit is made again on what they wrote. */
export function edit(client: Client, seen: Cluster, change: Edit): Promise<Cluster> {
  const { name, namespace = "default", uid } = seen.metadata;
  return retryOnConflict(async (isRetry) => {
    const live = isRetry ? await existing({ client, namespace }, Clusters, name) : seen;
    if (isDeleting(live)) throw new Failure(`${name} is being deleted. See: sendan describe ${typedName(live)}`);
    if (live.metadata.uid !== uid) throw new Failure(`${name} was deleted and made again. Nothing was changed.`);
    const next = { ...live, spec: change(live) };
    const patch = patchBetween(live, next);
    if (!patch) return live;
    // A patch replaces the whole list of pools. Any other, such as a pause, need not race a busy cluster's reports.
    const { resourceVersion } = live.metadata;
    const guard = sameJson(live.spec.workers, next.spec.workers) ? { uid } : { resourceVersion };
    return client.patch(Clusters, live.metadata, { ...patch, metadata: guard }).catch((error) => {
      if (!isRefusal(error)) throw error;
      const lines = problemsIn(error, next).map((problem) => `${name}: ${problemText(problem)}`);
      throw new InputError(lines.join("\n"));
    });
  });
}

async function editAndFollow(
  client: Client,
  cluster: Cluster,
  change: Edit,
  done: string,
  options: Options,
): Promise<void> {
  const edited = await edit(client, cluster, change);
  const isSame = edited.metadata.generation === cluster.metadata.generation;
  console.log(`cluster/${cluster.metadata.name} ${isSame ? "unchanged" : done}`);
  if (edited.spec.paused) note(`It is paused, so nothing happens before: sendan resume ${typedName(cluster)}`);
  if (options.wait) await untilServing(client, edited, options.timeout);
  else if (!isSame) note(`Follow it with: sendan describe ${typedName(cluster)}`);
}

export function changeCluster(name: string, options: Options, done: string, change: Edit): Promise<void> {
  return withCluster(name, options, (cluster, client) => editAndFollow(client, cluster, change, done, options));
}

export function pauseCluster(name: string, options: Options): Promise<void> {
  return withCluster(name, options, async (cluster, client) => {
    const paused = await edit(client, cluster, ({ spec }) => ({ ...spec, paused: true }));
    console.log(`cluster/${name} paused`);
    const isDone = (now?: Cluster): boolean =>
      (now?.status?.observedGeneration ?? 0) >= (paused.metadata.generation ?? 0);
    const wait = { title: "Waiting for the controllers to see it", timeoutMs: options.timeout, isDone };
    if (options.wait) await follow(client, Clusters, paused, wait);
    note(`It is neither healed nor changed before: sendan resume ${typedName(cluster)}`);
  });
}

export function resumeProviders(options: Options): Promise<void> {
  return withManager(options, async ({ client }) => {
    const paused = (await client.list(Providers)).filter(({ spec }) => spec.paused);
    if (paused.length === 0) note("No Provider is paused.");
    for (const { metadata } of paused) {
      await client.patch(Providers, metadata, { spec: { paused: false } });
      console.log(`provider/${metadata.name} resumed`);
    }
    for (const { metadata, spec } of (await client.list(Tenants)).filter(({ spec }) => spec.paused)) {
      await client.patch(Tenants, metadata, { spec: { paused: null } });
      console.log(
        `tenant/${metadata.name} resumed, for ${spec.members.map(({ name }) => name).join(", ") || "nobody"}`,
      );
    }
    for (const cluster of await client.list(Clusters)) {
      if (cluster.spec.paused) note(`A cluster that was paused by name stays so: sendan resume ${typedName(cluster)}`);
      else if (options.wait && !isDeleting(cluster)) await untilReady(client, Clusters, cluster, options.timeout);
    }
  });
}

export function deleteCluster(
  name: string,
  options: Options & { yes?: boolean; volumes?: "keep" | "delete" },
): Promise<void> {
  return withCluster(name, options, async (cluster, client) => {
    if (cluster.spec.deletionProtection && !isDeleting(cluster)) {
      const wayOut = "Apply its file with `deletionProtection: false`, then delete it.";
      throw new Failure(`${name}: cannot delete it: spec.deletionProtection is true. ${wayOut}`);
    }
    const volumes = await volumesOnDelete(client, cluster, options.volumes);
    if (!options.yes) {
      const warning = `This destroys the cluster ${name}, its machines and all that runs on them.${volumes.warning}`;
      await confirmByName(warning, name);
    }
    await volumes.record();
    await client.delete(Clusters, cluster.metadata);
    if (options.wait) await untilGone(client, Clusters, cluster, options.timeout);
    console.log(`cluster/${name} ${options.wait ? "deleted" : "is being deleted"}`);
    if (volumes.outcome) note(volumes.outcome);
  });
}

export function backUp(name: string, options: Options): Promise<void> {
  return withCluster(name, options, async (cluster, client) => {
    const time = timestamp(Date.now()).replace(/[-:Z]/g, "").replace("T", "-");
    const metadata = { name: `${name}-${time}-${randomBytes(2).toString("hex")}`, ...partsOf(cluster.metadata) };
    const backup = await client.create(Backups, { metadata, spec: { cluster: name, reason: "manual" } });
    console.log(`backup/${metadata.name} created`);
    if (options.wait) await untilReady(client, Backups, backup, options.timeout);
  });
}

export function restore(
  name: string,
  options: Options & { backup?: string; yes?: boolean; skipBackup?: boolean },
): Promise<void> {
  return withCluster(name, options, async (cluster, client) => {
    const ready = restorable(cluster, await client.list(Backups, { namespace: cluster.metadata.namespace }));
    // One that was taken before a restore holds the very state that somebody wanted to be rid of.
    const chosen = ready.find(({ metadata, spec }) =>
      options.backup ? metadata.name === options.backup : spec.reason !== "restore",
    );
    if (ready.length === 0)
      throw new Failure(`${name}: it has no Ready backup. See: sendan describe ${typedName(cluster)}`);
    if (!chosen) {
      const names = ready.map(({ metadata }) => metadata.name).join(", ");
      const cause = options.backup ? `"${options.backup}" is not a Ready backup of it` : "give --backup";
      throw new InputError(`${name}: ${cause}. Choose from: ${names}`);
    }
    const { skipBackup } = options;
    const since = skipBackup ? "is lost" : "is undone. It is backed up first, unless etcd is lost";
    const warning = `This takes ${name} back to ${chosen.status?.takenAt}. What its API has stored since then ${since}.`;
    if (!options.yes) await confirmByName(warning, name);
    const request = { backup: chosen.metadata.name, id: randomBytes(6).toString("hex"), skipBackup };
    const done = `is being restored from ${request.backup}`;
    await editAndFollow(client, cluster, ({ spec }) => ({ ...spec, restore: request }), done, options);
  });
}
