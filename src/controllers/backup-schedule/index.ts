import { Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { clusterRef, clusterSelector } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { type Context, findControlPlane, unlessRunning, whyProviderPaused } from "../context.js";
import { watchClusterBasics, watchControlPlane } from "../watches.js";
import { type Write, write } from "../writes.js";
import { decide, type SeenSchedule } from "./decide.js";

/** Asks for a cluster's scheduled Backups, and deletes the old ones. The backup controller takes them. */
export function backupScheduleController(context: Context): Reconciler<Cluster, SeenSchedule, Write> {
  const { store, now } = context;
  return {
    kind: Clusters,
    statusField: "backups",
    independentSteps: true,
    watches: [...watchClusterBasics(context), ...watchControlPlane(), watch(Backups, { wakes: clusterRef })],
    settled: (cluster) => unlessRunning(store, cluster),
    observe: (cluster) => ({
      now: now(),
      cluster,
      provider: store.get(Providers, { name: cluster.spec.provider }),
      controlPlane: findControlPlane(store, cluster),
      backups: store.list(Backups, clusterSelector(cluster.metadata)),
      paused: whyProviderPaused(store, cluster.spec.provider),
    }),
    decide,
    act: (step) => write(store, step),
  };
}
