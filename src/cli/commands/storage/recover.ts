import { lostBackendAnnotation, StorageTenants } from "../../../api/storage-tenant.js";
import { type ManagerOptions, withManager } from "../../../client/session.js";
import { hasReason } from "../../../domain/reasons/index.js";
import { Failure } from "../../../errors.js";
import { currentCondition } from "../../../kube/objects/conditions.js";
import { namespacedName } from "../../../kube/objects/objects.js";
import { counted, shortList } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import { note } from "../../output.js";

export function recover(options: ManagerOptions & { yes?: boolean }): Promise<void> {
  return withManager(options, async ({ client }) => {
    const all = await client.list(StorageTenants, { namespace: options.namespace });
    const stranded = all.filter((tenant) => hasReason(currentCondition(tenant), "WrongBackend"));
    if (stranded.length === 0) {
      const wayOut = "Start the new one, and give the manager its Secret. See: sendan get storagetenants";
      throw new Failure(`no cluster finds another storage backend in the place of its own. ${wayOut}`);
    }
    const names = stranded.map(({ metadata }) => namespacedName(metadata));
    const cost = "Their volumes come back from the store, without what was written since their last backups.";
    const warning = `This gives up the old storage backend of ${counted(names.length, "cluster")}: ${shortList(names)}. ${cost}`;
    if (!options.yes) await confirmByName(warning, "recover", '"recover"');
    for (const { metadata, status } of stranded) {
      await client.patch(StorageTenants, metadata, {
        metadata: { annotations: { [lostBackendAnnotation]: status?.backend } },
      });
      console.log(`storagetenant ${namespacedName(metadata)} takes the new backend`);
    }
    note("\nEach cluster is Ready again once its volumes are back. See: sendan get clusters -A");
  });
}
