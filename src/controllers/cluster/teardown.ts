import { Backups } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { MachinePools } from "../../api/machine-pool.js";
import { StorageTenants } from "../../api/storage-tenant.js";
import { awaitsSaving } from "../../domain/deleted.js";
import { keysRef } from "../../domain/keys.js";
import { hasReason, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { currentCondition, released } from "../../kube/objects/conditions.js";
import { Secrets } from "../../kube/objects/kinds.js";
import { isDeleting, type Kind, type KubeObject } from "../../kube/objects/objects.js";
import { counted } from "../../words.js";
import { keptLedgerRef } from "../token-ledger.js";
import type { SeenCluster } from "./observe.js";
import { deletion, securityGroups } from "./reports.js";
import type { ClusterStep } from "./steps.js";

/**
 * Once the cluster is saved, each kind is gone before the next is touched. Its security groups go by themselves. Its keys,
 * and the files of its Backups, stay with its DeletedCluster.
 */
export function teardown(seen: SeenCluster): Decision<ClusterStep> {
  const { cluster, controlPlane, now } = seen;
  if (awaitsSaving(cluster)) return rest(deletion(cluster));
  const kept = cluster.status?.deletion?.saved ? [keysRef(cluster).name, keptLedgerRef(cluster).name] : [];
  const stages: [Kind, KubeObject[]][] = [
    [MachinePools, seen.pools],
    [Machines, seen.machines],
    [LoadBalancers, seen.balancers],
    [StorageTenants, seen.storage ? [seen.storage] : []],
    [Backups, seen.backups],
    [Secrets, seen.secrets.filter(({ metadata }) => !kept.includes(metadata.name))],
  ];
  const [kind, objects] = stages.find(([, left]) => left.length > 0) ?? [];
  if ((!kind || kind === Backups || kind === Secrets) && !haveOthersStopped(cluster))
    return rest(waiting("Deleting", "waiting for the work on its backups and credentials to end"));
  if (!kind || !objects) return rest(securityGroups(seen).blocker ?? controlPlane.blocker(now) ?? released);
  const steps = objects
    .filter((object) => !isDeleting(object))
    .map((object) => ({ do: "delete", kind, object }) as const);
  if (steps.length > 0) return take(...steps);
  const failing = objects.find(
    (object) => hasReason(currentCondition(object), "Retrying") || currentCondition(object).state === "stalled",
  );
  const cause = failing ? `; ${failing.metadata.name}: ${currentCondition(failing).message}` : "";
  return rest(waiting("Deleting", `deleting ${counted(objects.length, kind.kind)}${cause}`));
}

/** Until they have seen the deletion, these controllers may still add a Backup or a Secret. */
function haveOthersStopped(cluster: Cluster): boolean {
  const { backups, restoring, credentials } = cluster.status ?? {};
  return [backups, restoring, credentials].every((report) => currentCondition(cluster, report).state === "ready");
}
