// What the commands say about deleted clusters.
import type { DeletedCluster } from "../../../api/deleted-cluster.js";
import { listDeleted, shortId } from "../../../client/deleted.js";
import type { Session } from "../../../client/session.js";
import { describeKeptDamage, isBeingPurged, newestGoodBackup } from "../../../domain/deleted.js";
import { Failure } from "../../../errors.js";
import { currentCondition } from "../../../kube/objects/conditions.js";
import { columns } from "../../../table.js";
import { oneLine } from "../../output.js";
import { volumesText } from "../storage/kept.js";

/** The deleted clusters that had this name, and this ID if one is given. Fails if there is none. */
export async function deletedNamed(
  { client, namespace }: Session,
  name: string,
  id = "",
): Promise<[DeletedCluster, ...DeletedCluster[]]> {
  const all = await listDeleted(client, namespace);
  const [first, ...others] = all.filter(({ spec }) => spec.cluster === name && spec.id.startsWith(id));
  if (first) return [first, ...others];
  const what = `no deleted cluster "${name}"${id && ` with the ID ${id}`} is kept in the namespace ${namespace}`;
  throw new Failure(`${what}. List them with: sendan get deleted -A`);
}

export function deletedTable(all: DeletedCluster[], withNamespace = false): string {
  const header = ["NAMESPACE", "NAME", "ID", "VERSION", "DELETED", "KEPT UNTIL", "LAST BACKUP", "VOLUMES", "NOTE"];
  const rows = all.map((deleted) => {
    const { namespace, cluster, object, deletedAt, keepUntil } = deleted.spec;
    const volumes = deleted.status?.volumes;
    const contents = [newestGoodBackup(deleted)?.status?.takenAt ?? "none", volumes ? volumesText(volumes) : "none"];
    const cells = [namespace, cluster, shortId(deleted), object.spec.version, deletedAt, keepUntil, ...contents];
    return [...cells, remark(deleted)].map(oneLine);
  });
  return columns([header, ...rows].map((row) => row.slice(withNamespace ? 0 : 1))).join("\n");
}

function remark(deleted: DeletedCluster): string {
  const { state, message } = currentCondition(deleted);
  if (state !== "ready") return isBeingPurged(deleted) ? `being purged: ${message}` : message;
  const { noLastBackup } = deleted.spec;
  const flaws = [noLastBackup && `not backed up when deleted: ${noLastBackup}`, describeKeptDamage(deleted)];
  return flaws.filter(Boolean).join("; ");
}

/** What it lacks if it is brought back, if anything. */
export function whatIsLost(deleted: DeletedCluster): string | undefined {
  const { backups, noLastBackup } = deleted.spec;
  const cause = noLastBackup ? ` (${noLastBackup})` : "";
  if (backups.length === 0) return `It has no backup${cause}, so it comes back without its Kubernetes objects.`;
  const good = newestGoodBackup(deleted);
  if (!noLastBackup && good === backups[0]) return undefined;
  const flaw = noLastBackup ? `It was not backed up when it was deleted${cause}` : "Its last backup is damaged";
  const base = good ? `its backup of ${good.status?.takenAt}` : "the archiver's last snapshot";
  return `${flaw}. It comes back from ${base}, and the changes that were saved since.`;
}
