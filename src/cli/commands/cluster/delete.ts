import { type Cluster, Clusters, clusterId } from "../../../api/cluster.js";
import { keptName, StorageTenants } from "../../../api/storage-tenant.js";
import { listDeleted, shortId } from "../../../client/deleted.js";
import { notFound, typedName, withManager } from "../../../client/session.js";
import { volumesExpire } from "../../../domain/deleted.js";
import { Failure, InputError } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { ignore } from "../../../kube/client/transport.js";
import { isDeleting } from "../../../kube/objects/objects.js";
import { shortList } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { untilGone } from "../../wait.js";
import { volumesText } from "../storage/kept.js";
import { whatIsLost } from "./deleted.js";
import { findKept, purgeDeleted, purgeOnceKept, untilPurged } from "./purge.js";

type OnDelete = Cluster["spec"]["storage"]["onDelete"];
type Options = WaitOptions & { yes?: boolean; volumes?: OnDelete; purge?: boolean; id?: string };

export function deleteCluster(name: string, options: Options): Promise<void> {
  if (options.id !== undefined && !options.purge)
    throw new InputError("--id chooses a deleted cluster to purge. Add --purge, or drop it.");
  if (options.purge && options.volumes && options.volumes !== "delete")
    throw new InputError(`--purge destroys the volumes too. Drop it, or --volumes ${options.volumes}.`);
  return withManager(options, async (session) => {
    const { client, namespace } = session;
    const cluster = name && options.id === undefined ? await client.get(Clusters, { namespace, name }) : undefined;
    if (cluster) return deleteLiving(client, cluster, options);
    if (options.purge) return purgeDeleted(session, name, options);
    throw notFound(Clusters, name, namespace);
  });
}

async function deleteLiving(client: Client, cluster: Cluster, options: Options): Promise<void> {
  const { name } = cluster.metadata;
  if (cluster.spec.deletionProtection && !isDeleting(cluster)) {
    const wayOut = "Apply its file with `deletionProtection: false`, then delete it.";
    throw new Failure(`${name}: cannot delete it: spec.deletionProtection is true. ${wayOut}`);
  }
  const onDelete = options.volumes ?? cluster.spec.storage.onDelete;
  const volumes = await volumesOnDelete(client, cluster, options.purge ? "delete" : onDelete);
  const wayBack = options.purge ? await purgeWarning(client, cluster) : undeleteTerms(cluster);
  const warning = `This destroys the cluster ${name}, its machines and all that runs on them.${volumes.warning}`;
  if (!options.yes) await confirmByName(`${warning} ${wayBack}`, name);
  await setOnDelete(client, cluster, onDelete);
  const going = (await client.delete(Clusters, cluster.metadata)) ?? cluster;
  const isKept = going.status?.release !== undefined;
  if (options.purge && isKept) await purgeOnceKept(client, going, options.timeout);
  if (options.wait) await untilGone(client, Clusters, cluster, options.timeout);
  if (options.wait && options.purge) await untilPurged(client, going, options.timeout);
  console.log(`cluster/${name} ${options.wait ? "deleted" : "is being deleted"}`);
  if (volumes.outcome) note(volumes.outcome);
  if (isKept && !options.purge) await tellWayBack(client, going, options);
}

function undeleteTerms({ status }: Cluster): string {
  const terms = "For a while, sendan undelete can bring it back";
  return status?.lastBackup ? `${terms}.` : `${terms}, but it has no backup yet, so its objects may be lost.`;
}

async function purgeWarning(client: Client, { metadata, status }: Cluster): Promise<string> {
  const all = await listDeleted(client, metadata.namespace);
  const earlier = all.find(({ spec }) => spec.cluster === metadata.name && spec.id !== status?.id);
  const other =
    earlier && ` To purge the ${metadata.name} that was deleted earlier instead, add --id ${shortId(earlier)}.`;
  return `Its keys and backups go too, so nothing can bring it back.${other ?? ""}`;
}

async function tellWayBack(client: Client, cluster: Cluster, { wait }: Options): Promise<void> {
  const deleted = wait ? await findKept(client, cluster).catch(ignore(403)) : undefined;
  const until = deleted ? ` until ${deleted.spec.keepUntil}` : " for a while";
  note(`It is kept${until}. To bring it back, run: sendan undelete ${typedName(cluster)}`);
  const lost = deleted && whatIsLost(deleted);
  if (lost) note(lost);
}

/** The person may have taken minutes to answer, and agreed only to what the cluster was when they were asked. */
async function setOnDelete(client: Client, { metadata, spec }: Cluster, onDelete: OnDelete): Promise<void> {
  const now = await client.get(Clusters, metadata);
  if (now?.metadata.uid !== metadata.uid || now?.spec.storage.onDelete !== spec.storage.onDelete)
    throw new Failure(`${metadata.name} has changed meanwhile, so it was not deleted. Run the command again.`);
  if (onDelete !== spec.storage.onDelete) await client.patch(Clusters, metadata, { spec: { storage: { onDelete } } });
}

/** What deleting a cluster does to its volumes, in words. */
async function volumesOnDelete(
  client: Client,
  cluster: Cluster,
  onDelete: OnDelete,
): Promise<{ warning: string; outcome?: string }> {
  const { used, volumes = [] } = (await client.get(StorageTenants, cluster.metadata))?.status ?? {};
  // The status may be some seconds behind the backend.
  if (!used?.volumes) return { warning: used && onDelete === "delete" ? " Any volume is destroyed too." : "" };
  if (onDelete === "delete") return { warning: ` It also destroys its ${volumesText(used)}, for good.` };
  const name = keptName(cluster.metadata, clusterId(cluster));
  const claims = volumes.map(({ claim, id }) => claim ?? id);
  const end = volumesExpire(cluster, onDelete)
    ? "They are destroyed when the deleted cluster expires. To do that sooner"
    : "They never expire. To destroy them";
  return {
    warning: ` It keeps its ${volumesText(used)}.`,
    outcome: `Kept ${volumesText(used)}: ${shortList(claims, 10)}.\n${end}, a storage administrator runs: sendan storage remove ${name}`,
  };
}
