import { randomBytes } from "node:crypto";
import { Backups } from "../../../api/backup.js";
import { restorable } from "../../../api/changes.js";
import type { Cluster } from "../../../api/cluster.js";
import { latest, type RestoreRequest, restoreGrainMs } from "../../../api/restore.js";
import { type StorageTenant, StorageTenants } from "../../../api/storage-tenant.js";
import { typedName, withCluster } from "../../../client/session.js";
import { newestRestorePoint } from "../../../domain/restores.js";
import { isHostedEtcds, replacedBackend, volumeProblem, volumeSource } from "../../../domain/volume-backups.js";
import { Failure, InputError } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { isCondition } from "../../../kube/objects/conditions.js";
import { formatDuration } from "../../../time.js";
import { counted, shortList } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import { parseMoment } from "../../moment.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { editAndFollow } from "./change.js";

interface Options extends WaitOptions {
  backup?: string;
  at?: string;
  yes?: boolean;
  skipBackup?: boolean;
  volumes?: boolean;
}

interface Goal {
  request: Pick<RestoreRequest, "backup" | "at">;
  /** The time that it goes back to, in words. */
  time: string;
}

export function restore(name: string, options: Options): Promise<void> {
  // "Ten minutes ago" counts from when it was typed.
  const now = Date.now();
  const at = options.at === undefined ? undefined : parseTarget(options.at, now);
  return withCluster(name, options, async (cluster, client) => {
    const { request, time } =
      at === undefined ? await backupGoal(client, cluster, options) : timeGoal(cluster, at, now);
    const { skipBackup, volumes } = options;
    const storage = await client.get(StorageTenants, cluster.metadata);
    const lostBackend = replacedBackend(storage);
    const claims = lostBackend ? [] : livingClaims(storage);
    const fate =
      volumes && storage ? await aboutTakingBack(client, cluster, request, claims) : aboutLeavingAlone(claims);
    const data = lostBackend ? aboutGivingUp : fate;
    const since = skipBackup ? "is lost" : "is undone. It is backed up first, unless etcd is lost";
    const warning = `This takes ${name} back to ${time}. What its API has stored since then ${since}.`;
    if (!options.yes) await confirmByName([warning, data].join(" ").trim(), name);
    else if (data) note(data);
    const restore = { ...request, id: randomBytes(6).toString("hex"), skipBackup, volumes, lostBackend };
    const done = `is being restored ${request.backup ? `from ${request.backup}` : `to ${time}`}`;
    await editAndFollow(client, cluster, ({ spec }) => ({ ...spec, restore }), done, options);
    if (!options.wait || volumes || claims.length === 0) return;
    // "Ready" is the last thing on the screen, and could be taken to mean that the data is back.
    const goal = request.backup ? `--backup ${request.backup}` : `--at ${request.at}`;
    note(`\nThe data in these volumes was not restored: ${shortList(claims)}.`);
    note(`To take that back too, run: sendan restore ${typedName(cluster)} ${goal} --volumes`);
  });
}

const aboutGivingUp =
  "Another storage backend answers in the place of its own. The old one is given up, and every volume comes from the store.";

function livingClaims(storage: StorageTenant | undefined): string[] {
  const volumes = storage?.status?.volumes ?? [];
  return volumes.flatMap(({ id, claim, keptUntil }) => (keptUntil || isHostedEtcds(claim) ? [] : (claim ?? id)));
}

function aboutLeavingAlone(claims: string[]): string {
  if (claims.length === 0) return "";
  return `These volumes keep their present data, unless you add --volumes: ${shortList(claims)}.`;
}

/** Fails if living volumes cannot be taken back as asked. */
async function aboutTakingBack(
  client: Client,
  cluster: Cluster,
  request: Goal["request"],
  claims: string[],
): Promise<string> {
  const { name, namespace } = cluster.metadata;
  const refusal = (cause: string) =>
    new InputError(`${name}: ${cause}\nChoose another Backup, or leave out --volumes. See: sendan get backups`);
  const source = volumeSource(cluster, await client.list(Backups, { namespace }), request);
  const rest = "The present data is kept for a day. A volume that was made since stays as it is.";
  if (isCondition(source)) {
    if (source.state === "stalled") throw refusal(source.message);
    return `Its volumes go back to ${request.backup}, once that has them. ${rest}`;
  }
  const { saved, takenAt } = source.status?.volumes ?? {};
  if (saved) return `The data of ${counted(saved, "volume")} goes back to ${takenAt}. ${rest}`;
  if (claims.length === 0) return "";
  throw refusal(`${source.metadata.name} holds no volumes, so ${shortList(claims)} cannot go back to it`);
}

function parseTarget(text: string, now: number): number | typeof latest {
  if (/^\s*(latest|newest|now)\s*$/i.test(text)) return latest;
  const at = parseMoment(text, now);
  if (at <= now) return at;
  throw new InputError(
    `"${text}" is ${written(at)}, which is ${formatDuration(at - now)} from now. Check its time zone.`,
  );
}

function written(time: number): string {
  return new Date(time).toISOString().replace(".000", "");
}

async function backupGoal(client: Client, cluster: Cluster, { backup: wanted, volumes }: Options): Promise<Goal> {
  const { name, namespace } = cluster.metadata;
  const ready = restorable(cluster, await client.list(Backups, { namespace }));
  // A backup that was taken just before a restore holds the very state that somebody wanted to be rid of.
  const candidates = ready.filter(({ metadata, spec }) =>
    wanted ? metadata.name === wanted : spec.reason !== "restore",
  );
  const chosen = candidates.find((backup) => !(volumes && volumeProblem(backup))) ?? candidates[0];
  const skipped = candidates.slice(0, chosen ? candidates.indexOf(chosen) : 0).map(({ metadata }) => metadata.name);
  if (skipped.length > 0) note(`Warning: without all their volumes, and passed over: ${shortList(skipped)}.`);
  const damaged = cluster.status?.damagedBackups?.filter((one) => !ready.some(({ metadata }) => metadata.name === one));
  if (damaged?.length) note(`Warning: damaged, and passed over: ${shortList(damaged)}.`);
  const problem = chosen && !volumes && volumeProblem(chosen);
  if (problem) note(`Warning: ${chosen.metadata.name}: ${problem}.`);
  if (chosen) return { request: { backup: chosen.metadata.name }, time: String(chosen.status?.takenAt) };
  if (ready.length === 0)
    throw new Failure(`${name}: it has no Ready backup. See: sendan describe ${typedName(cluster)}`);
  const names = ready.map(({ metadata }) => metadata.name);
  const cause = wanted ? `"${wanted}" is not a Ready backup of it` : "give --backup";
  throw new InputError(`${name}: ${cause}. Choose from: ${shortList(names, 10)}`);
}

function timeGoal(cluster: Cluster, at: number | typeof latest, now: number): Goal {
  if (at === latest) return { request: { at }, time: "the newest point that was saved" };
  const nearest = nearestInstead(cluster, at, now);
  if (!nearest) return { request: { at: written(at) }, time: `${written(at)}, ${formatDuration(now - at)} ago` };
  const choices = nearest.length > 0 ? `The nearest that can be reached: ${nearest.map(written).join(" and ")}. ` : "";
  const cause = `nothing that was saved leads to ${written(at)}`;
  throw new InputError(`${cluster.metadata.name}: ${cause}. ${choices}For a Backup, see: sendan get backups`);
}

/** The times on either side, if the status shows that this one cannot be reached. The archiver has the last word. */
export function nearestInstead(cluster: Cluster, at: number, now: number): number[] | undefined {
  const { oldest, gaps = [] } = cluster.status?.archive ?? {};
  if (cluster.status?.noBackupStore) return [];
  if (oldest && at < Date.parse(oldest)) return [Date.parse(oldest)];
  const newest = newestRestorePoint(cluster, now) ?? Infinity;
  const holes = [...gaps.map(({ after, before }) => [Date.parse(after), Date.parse(before)]), [newest]];
  return holes.find(([after = 0, before = Infinity]) => at > after + restoreGrainMs && at < before);
}
