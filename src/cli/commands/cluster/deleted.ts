// What the commands say about deleted clusters.
import type { DeletedCluster } from "../../../api/deleted-cluster.js";
import { listDeleted, shortId } from "../../../client/deleted.js";
import type { Session } from "../../../client/session.js";
import { isBeingPurged } from "../../../domain/deleted.js";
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
    const { namespace, cluster, object, deletedAt, keepUntil, backups } = deleted.spec;
    const volumes = deleted.status?.volumes;
    const contents = [backups[0]?.status?.takenAt ?? "none", volumes ? volumesText(volumes) : "none"];
    const cells = [namespace, cluster, shortId(deleted), object.spec.version, deletedAt, keepUntil, ...contents];
    return [...cells, remark(deleted)].map(oneLine);
  });
  return columns([header, ...rows].map((row) => row.slice(withNamespace ? 0 : 1))).join("\n");
}

function remark(deleted: DeletedCluster): string {
  const { state, message } = currentCondition(deleted);
  if (state !== "ready") return isBeingPurged(deleted) ? `being purged: ${message}` : message;
  return deleted.spec.noLastBackup ? `not backed up when deleted: ${deleted.spec.noLastBackup}` : "";
}

/** What it lacks if it is brought back, if anything. */
export function whatIsLost({ spec: { backups, noLastBackup } }: DeletedCluster): string | undefined {
  const takenAt = backups[0]?.status?.takenAt;
  const cause = noLastBackup ? ` (${noLastBackup})` : "";
  if (!takenAt) return `It has no backup${cause}, so it comes back without its Kubernetes objects.`;
  return (
    noLastBackup &&
    `It was not backed up when it was deleted${cause}. It comes back from its backup of ${takenAt}, and the changes that were saved since.`
  );
}
