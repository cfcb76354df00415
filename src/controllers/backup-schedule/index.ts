import { Backups } from "../../api/backup.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { clusterRef } from "../../api/names.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { type Context, observeParts, unlessRunning, whyProviderPaused } from "../context.js";
import { watchClusterBasics, watchControlPlane } from "../watches.js";
import { type Write, write } from "../writes.js";
import { decide, type SeenSchedule } from "./decide.js";

/** Asks for a cluster's scheduled Backups, and deletes the old ones. The backup controller takes them. */
export function backupScheduleController(context: Context): Reconciler<Cluster, SeenSchedule, Write> {
  const { store } = context;
  return {
    kind: Clusters,
    statusField: "backups",
    independentSteps: true,
    watches: [...watchClusterBasics(context), ...watchControlPlane(), watch(Backups, { wakes: clusterRef })],
    settled: (cluster) => unlessRunning(store, cluster),
    observe: (cluster) => ({
      ...observeParts(context, cluster),
      paused: whyProviderPaused(store, cluster.spec.provider),
    }),
    decide,
    act: (step) => write(store, step),
  };
}
