import { type Cluster, Clusters, clusterId } from "../../../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../../../api/deleted-cluster.js";
import { listDeleted } from "../../../client/deleted.js";
import type { Session } from "../../../client/session.js";
import { InputError } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { currentCondition } from "../../../kube/objects/conditions.js";
import { waitFor } from "../../../time.js";
import { counted } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import type { WaitOptions } from "../../options.js";
import { step } from "../../progress.js";
import { volumesText } from "../storage/kept.js";
import { deletedNamed, deletedTable } from "./deleted.js";

/** Purges a cluster that was deleted earlier. */
export async function purgeDeleted(
  session: Session,
  name: string,
  options: WaitOptions & { yes?: boolean; id?: string },
): Promise<void> {
  const all = await deletedNamed(session, name, options.id);
  if (all.length > 1)
    throw new InputError(`${all.length} deleted clusters were called ${name}. Choose with --id:\n${deletedTable(all)}`);
  const [deleted] = all;
  const volumes = deleted.status?.volumes ? `, ${volumesText(deleted.status.volumes)}` : "";
  const what = `its keys${volumes} and ${counted(deleted.spec.backups.length, "backup")}`;
  const warning = `This destroys what is kept of ${name}, deleted at ${deleted.spec.deletedAt}: ${what}, for good.`;
  if (!options.yes) await confirmByName(warning, name);
  await session.client.delete(DeletedClusters, deleted.metadata);
  if (options.wait) await untilPurged(session.client, deleted.spec.object, options.timeout);
  console.log(`cluster/${name} ${options.wait ? "purged" : "is being purged"}`);
}

export async function findKept(client: Client, cluster: Cluster): Promise<DeletedCluster | undefined> {
  return (await listDeleted(client, cluster.metadata.namespace)).find(({ spec }) => spec.id === clusterId(cluster));
}

/** How long a member's right to a new DeletedCluster may lag behind the going of its Cluster. */
const rightsLagMs = 5000;

/** Purges a cluster that has just been deleted, as soon as the controllers have put it on record. */
export async function purgeOnceKept(client: Client, cluster: Cluster, timeoutMs: number): Promise<void> {
  let lastSeenAt = Date.now();
  const purge = async (): Promise<boolean> => {
    const deleted = await findKept(client, cluster);
    if (deleted) return client.delete(DeletedClusters, deleted.metadata).then(() => true);
    if ((await client.get(Clusters, cluster.metadata))?.metadata.uid === cluster.metadata.uid) lastSeenAt = Date.now();
    return Date.now() > lastSeenAt + rightsLagMs;
  };
  const what = `${cluster.metadata.name}, which is deleted but not yet purged, to be put on record`;
  await step(`Purging ${cluster.metadata.name}`, () => waitFor(what, purge, { timeoutMs, intervalMs: 200 }));
}

export async function untilPurged(client: Client, cluster: Cluster, timeoutMs: number): Promise<void> {
  await step(`Destroying what was kept of ${cluster.metadata.name}`, (progress) => {
    const isGone = async (): Promise<boolean> => {
      const deleted = await findKept(client, cluster);
      if (deleted) progress(currentCondition(deleted).message);
      return !deleted;
    };
    return waitFor("the purge. See: sendan get deleted", isGone, { timeoutMs, intervalMs: 200 });
  });
}
