import { stringify } from "yaml";
import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { adminKubeconfigSecret, finalizer, partsOf } from "../../api/names.js";
import { authorityLifetime, clusterKeys } from "../../bootstrap/keys.js";
import { ports } from "../../bootstrap/ports.js";
import { messageOf } from "../../errors.js";
import { kubeconfigFor } from "../../kube/client/kubeconfig-file.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { NotYet } from "../../kube/objects/conditions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { type Transfer, transferDeadlineMs, verifySnapshot } from "../snapshots.js";
import type { Context } from "../context.js";
import { keysOf, writeKeys, writeSecret } from "../vault.js";
import { write } from "../writes.js";
import { decide } from "./decide.js";
import { observe, type SeenCluster } from "./observe.js";
import { badBackup } from "./restore.js";
import { status } from "./status.js";
import type { ClusterStep } from "./steps.js";
import { watches } from "./watches.js";

/** Turns a Cluster into keys, load balancers and pools, orders its upgrades and restores, and sums up how it stands. */
export function clusterController(context: Context): Reconciler<Cluster, SeenCluster, ClusterStep> {
  return {
    kind: Clusters,
    finalizer,
    deadlineMs: transferDeadlineMs,
    watches: watches(context),
    observe: (cluster) => observe(context, cluster),
    decide,
    act: (step, seen, signal) => act({ ...context, signal }, step, seen),
    status,
    decisive: ({ status: { endpoints, founded, apiVersion, hosted, bootstrapRevision, pauseLiftedFor } = {} }) => [
      endpoints?.api && endpoints.ingress && (endpoints.etcd || hosted) && endpoints,
      Boolean(founded),
      apiVersion,
      bootstrapRevision,
      pauseLiftedFor,
    ],
  };
}

async function act(context: Transfer, step: ClusterStep, { cluster, keys, now }: SeenCluster): Promise<unknown> {
  const { store, workloadClusters } = context;
  const { metadata, spec } = cluster;
  switch (step.do) {
    case "create":
    case "update":
    case "delete":
      return write(store, step);
    case "pin-release":
    case "begin-upgrade":
    case "begin-restore":
      return store.patch(Clusters, metadata, { status: step.status }, "status");
    case "issue-authorities":
      return writeKeys(store, cluster, await clusterKeys(authorityLifetime(spec.certificateLifetime), keys));
    case "issue-kubeconfig": {
      const { lifetimeMs, stamp } = step;
      const kubeconfig = kubeconfigFor({
        name: `${metadata.name}.${metadata.namespace}`,
        server: `https://${cluster.status?.endpoints?.api?.address}:${ports.api}`,
        ca: keysOf(store, cluster).authorities.cluster.cert,
        user: { token: await (await workloadClusters.of(cluster)).issueAdminToken(lifetimeMs) },
      });
      const text = { kubeconfig: stringify(kubeconfig, { lineWidth: 0 }), expires: timestamp(now + lifetimeMs), stamp };
      return writeSecret(store, cluster, adminKubeconfigSecret(metadata), text);
    }
    case "back-up":
      return store.create(Backups, {
        metadata: { name: step.name, ...partsOf(metadata), finalizers: [finalizer] },
        spec: { cluster: metadata.name, reason: step.reason },
      });
    case "verify-backup":
      return verify(context, cluster, step.backup);
    case "remove-node":
      return (await workloadClusters.of(cluster)).nodes.remove(step.name);
  }
}

/** A failure goes on record, so that the next passes see to the cluster's other concerns before they read it again. */
async function verify(context: Transfer, cluster: Cluster, backup: Backup): Promise<void> {
  try {
    await verifySnapshot(context, cluster, backup);
  } catch (error) {
    const unreadableBackup = { name: backup.metadata.name, cause: messageOf(error), triedAt: timestamp(context.now()) };
    await context.store.patch(Clusters, cluster.metadata, { status: { unreadableBackup } }, "status");
    throw new NotYet({ ...badBackup(unreadableBackup), againMs: 0 });
  }
}
