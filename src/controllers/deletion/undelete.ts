// Makes a new Cluster the deleted one that it asks to be. It gets the ID last, and nothing else works on it until then.
import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import type { DeletedCluster } from "../../api/deleted-cluster.js";
import { finalizer, group, isUnder } from "../../api/names.js";
import type { Provider } from "../../api/provider.js";
import { newStorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import type { Tenant } from "../../api/tenant.js";
import { stillRuns } from "../../domain/deleted.js";
import { keysWayOut } from "../../domain/keys.js";
import { named } from "../../domain/parts.js";
import { stalled } from "../../domain/reasons/index.js";
import { mayUndelete, nothingToUndelete, returningRelease, undeleteProblems } from "../../domain/undelete.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { createdAt, type Labels } from "../../kube/objects/objects.js";
import type { Write } from "../writes.js";

export interface SeenReturning {
  now: number;
  cluster: Cluster;
  /** The ID that it asks for. */
  wanted: string;
  deleted?: DeletedCluster;
  hasKeys: boolean;
  provider?: Provider;
  tenant?: Tenant;
  neighbours: Cluster[];
  /** All of those in its namespace. */
  backups: Backup[];
  hasStorageTenant: boolean;
}

export type UndeleteStep = { say?: string } & (
  | Write
  | { do: "claim"; deleted: DeletedCluster }
  | { do: "describe-backup"; backup: Backup }
  | { do: "undelete"; status: Cluster["status"] }
);

export function decideUndelete(seen: SeenReturning): Decision<UndeleteStep> {
  const { cluster, wanted, deleted, provider, tenant } = seen;
  // A recovered manager can have both the Cluster and, from before it came back, its DeletedCluster.
  if (deleted && cluster.status?.id) return take({ do: "claim", deleted });
  if (!deleted || !mayUndelete(deleted, wanted, tenant))
    return rest(stalled("NothingToUndelete", nothingToUndelete(cluster).message));
  if (!seen.hasKeys) return rest(stalled("KeysLost", `the deleted cluster's keys are gone or damaged. ${keysWayOut}`));
  const problems = undeleteProblems(cluster, deleted, provider, seen.neighbours);
  if (!provider || problems.length > 0)
    return rest(stalled("InvalidSpec", problems.map(({ field, message }) => `${field}: ${message}`).join("\n")));
  if (!deleted.status?.undeletedAt) return take({ do: "claim", deleted });
  const steps = [...metadataSteps(cluster, deleted), ...storageSteps(seen, deleted), ...backupSteps(seen, deleted)];
  return steps.length > 0 ? take(...steps) : take(identityStep(seen, deleted, provider));
}

/** What an administrator has put on it is in no owner's file. */
function metadataSteps(cluster: Cluster, { spec: { object } }: DeletedCluster): UndeleteStep[] {
  const missing = (present: Labels = {}, earlier: Labels = {}): Labels =>
    Object.fromEntries(Object.entries(earlier).filter(([key]) => isUnder(key, group) && !(key in present)));
  const labels = missing(cluster.metadata.labels, object.metadata.labels);
  const annotations = missing(cluster.metadata.annotations, object.metadata.annotations);
  if (Object.keys({ ...labels, ...annotations }).length === 0) return [];
  return [{ do: "update", kind: Clusters, object: cluster, patch: { metadata: { labels, annotations } } }];
}

function storageSteps(
  { cluster, provider, hasStorageTenant }: SeenReturning,
  { spec }: DeletedCluster,
): UndeleteStep[] {
  if (hasStorageTenant || !spec.storageLimits || !provider?.spec.storage) return [];
  return [{ do: "create", kind: StorageTenants, object: newStorageTenant(cluster.metadata, spec.storageLimits) }];
}

/** A Backup whose name has been taken since comes back with part of the cluster's ID after it. */
function backupSteps({ backups }: SeenReturning, { spec }: DeletedCluster): UndeleteStep[] {
  return spec.backups.flatMap((kept): UndeleteStep[] => {
    if (backups.some(({ status }) => status?.key === kept.status?.key)) return [];
    const holder = named(backups, kept);
    const isTaken = holder && (holder.status?.key || createdAt(holder) !== createdAt(kept));
    const name = isTaken ? `${kept.metadata.name.slice(0, 240)}-${spec.id.slice(0, 8)}` : kept.metadata.name;
    const backup = { ...kept, metadata: { ...kept.metadata, name, finalizers: [finalizer] } };
    const describe: UndeleteStep = { do: "describe-backup", backup };
    return named(backups, backup) ? [describe] : [{ do: "create", kind: Backups, object: backup }, describe];
  });
}

function identityStep({ cluster }: SeenReturning, deleted: DeletedCluster, provider: Provider): UndeleteStep {
  const { id, object, backups } = deleted.spec;
  const status = { ...object.status, release: returningRelease(cluster, deleted, provider) };
  // Its machines hold newer data than any backup on record. They are adopted, as any that the manager has forgotten.
  if (stillRuns(id, provider))
    return { do: "undelete", status: { ...status, founded: true }, say: "took its running machines over again" };
  if (backups.length === 0)
    return { do: "undelete", status, say: "brought it back without its objects, since it has no backup" };
  // The restore controller takes it from here, to the newest point that is sound.
  const recovery = { id: `undelete-${cluster.metadata.uid?.slice(0, 8)}`, cause: "undeleted" as const };
  return { do: "undelete", status: { ...status, recovery }, say: "brought it back" };
}
