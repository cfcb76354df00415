import { type Cluster, Clusters, clusterId } from "../../../api/cluster.js";
import { keptName, StorageTenants } from "../../../api/storage-tenant.js";
import { withCluster } from "../../../client/session.js";
import { Failure } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { isDeleting } from "../../../kube/objects/objects.js";
import { shortList } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { untilGone } from "../../wait.js";
import { volumesText } from "../storage/kept.js";

export function deleteCluster(
  name: string,
  options: WaitOptions & { yes?: boolean; volumes?: "keep" | "delete" },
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

/** What deleting a cluster does to its volumes. `--volumes` overrides the Cluster's own field. */
async function volumesOnDelete(
  client: Client,
  cluster: Cluster,
  onDelete = cluster.spec.storage.onDelete,
): Promise<{ warning: string; outcome?: string; record(): Promise<unknown> }> {
  const record = async (): Promise<void> => {
    // The person may have taken minutes to answer, and agreed only to what the cluster was when they were asked.
    const now = await client.get(Clusters, cluster.metadata);
    if (now?.metadata.uid !== cluster.metadata.uid || now?.spec.storage.onDelete !== cluster.spec.storage.onDelete)
      throw new Failure(
        `${cluster.metadata.name} has changed meanwhile, so it was not deleted. Run the command again.`,
      );
    if (onDelete !== cluster.spec.storage.onDelete)
      await client.patch(Clusters, cluster.metadata, { spec: { storage: { onDelete } } });
  };
  const { used, volumes = [] } = (await client.get(StorageTenants, cluster.metadata))?.status ?? {};
  // The status may be some seconds behind the backend.
  if (!used?.volumes) return { record, warning: used && onDelete === "delete" ? " Any volume is destroyed too." : "" };
  if (onDelete === "delete") return { record, warning: ` It also destroys its ${volumesText(used)}, for good.` };
  const name = keptName(cluster.metadata, clusterId(cluster));
  const claims = volumes.map(({ claim, id }) => claim ?? id);

  return {
    record,
    warning: ` It keeps its ${volumesText(used)}.`,
    outcome: `Kept ${volumesText(used)}: ${shortList(claims, 10)}.\nTo destroy them, a storage administrator runs: sendan storage remove ${name}`,
  };
}
