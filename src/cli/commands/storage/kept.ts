import { stringify } from "yaml";
import { type Cluster, Clusters, clusterId } from "../../../api/cluster.js";
import { systemNamespace } from "../../../api/names.js";
import { KeptVolumeSets, keptName, StorageTenants } from "../../../api/storage-tenant.js";
import { Failure } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { columns } from "../../../table.js";
import { counted } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import type { ManagerOptions, WaitOptions } from "../../options.js";
import { note } from "../../progress.js";
import { existing, withManager } from "../../../client/session.js";
import { untilGone } from "../../../client/wait.js";

const summaryOf = ({ volumes, capacity }: { volumes: number; capacity: string }) =>
  `${counted(volumes, "volume")} (${capacity})`;

/** What deleting a cluster does to its volumes. `--volumes` overrides the Cluster's own field. */
export async function volumesOnDelete(
  client: Client,
  cluster: Cluster,
  onDelete = cluster.spec.storage.onDelete,
): Promise<{ warning: string; outcome?: string; record(): Promise<unknown> }> {
  const record = async (): Promise<void> => {
    // The person may have taken minutes over a question that was about the cluster as it was then.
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
  if (onDelete === "delete") return { record, warning: ` It also destroys its ${summaryOf(used)}, for good.` };
  const name = keptName(cluster.metadata, clusterId(cluster));
  const claims = volumes.map(({ claim, id }) => claim ?? id);
  const listed = claims.slice(0, 10).join(", ") + (claims.length > 10 ? ` and ${claims.length - 10} more` : "");
  return {
    record,
    warning: ` It keeps its ${summaryOf(used)}.`,
    outcome: `Kept ${summaryOf(used)}: ${listed}.\nTo destroy them, a storage administrator runs: sendan storage remove ${name}`,
  };
}

export function listKept(options: ManagerOptions): Promise<void> {
  return withManager(options, async ({ client }) => {
    const sets = (await client.list(KeptVolumeSets)).filter(
      ({ spec }) => spec.namespace === (options.namespace ?? spec.namespace),
    );
    if (sets.length === 0) return note("No volume of a deleted cluster is kept.");
    const rows = sets.flatMap(({ metadata, spec, status }) =>
      (status?.volumes ?? [{ id: "(not yet listed)", size: "", claim: "" }]).map(({ id, claim = "", size }) => [
        metadata.name,
        spec.provider,
        claim,
        size,
        id,
      ]),
    );
    console.log(columns([["NAME", "PROVIDER", "CLAIM", "SIZE", "VOLUME"], ...rows]).join("\n"));
  });
}

export function removeKept(name: string, options: ManagerOptions & WaitOptions & { yes?: boolean }): Promise<void> {
  return withManager(options, async (session) => {
    const kept = await existing(session, KeptVolumeSets, name);
    if (!options.yes) {
      const what = kept.status?.used ? summaryOf(kept.status.used) : "the volumes";
      const warning = `This destroys ${what} of the deleted cluster ${kept.spec.namespace}/${kept.spec.cluster}, for good.`;
      await confirmByName(warning, kept.spec.cluster);
    }
    await session.client.delete(KeptVolumeSets, kept.metadata);
    if (options.wait) await untilGone(session.client, KeptVolumeSets, kept, options.timeout);
    console.log(`keptvolumeset/${name} ${options.wait ? "deleted" : "is being deleted"}`);
  });
}

export async function printSecret(folder: string, { name }: { name: string }): Promise<void> {
  const { credentialsSecret, storageEndpointIn } = await import("../../../manager/admission/storage.js");
  const secret = credentialsSecret({ name, namespace: systemNamespace }, storageEndpointIn(folder));
  process.stdout.write(stringify(secret, { lineWidth: 0 }));
}
