import { type Cluster, Clusters } from "../../api/cluster.js";
import { MachinePools } from "../../api/machine-pool.js";
import { clusterRef, clusterSelector, partName } from "../../api/names.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { type Condition, idle, ready } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { type Context, listMachines, requireProvider, whyPaused } from "../context.js";
import { watchClusterBasics } from "../watches.js";
import { assessScaling, autoscalerStatus, decide, type ScalingState, type ScalingStep } from "./decide.js";

/** Sets the size of each worker pool that has bounds. The pool does the rest, by its usual steps. */
export function autoscalerController(context: Context): Reconciler<Cluster, ScalingState, ScalingStep> {
  const { store } = context;
  return {
    kind: Clusters,
    statusField: "autoscaler",
    gapMs: 1000,
    paused: (cluster) => whyPaused(store, cluster),
    watches: [
      ...watchClusterBasics(context),
      context.workloadClusters.watch("scheduling"),
      watch(MachinePools, {
        only: (pool) => store.get(Clusters, clusterRef(pool))?.spec.workers.some(({ autoscale }) => autoscale),
        wakes: clusterRef,
      }),
    ],
    settled: (cluster) => settled(context, cluster),
    observe: (cluster) => observe(context, cluster),
    decide,
    // The resource version makes this fail if the pool has changed since it was observed.
    act: ({ pool: { metadata }, replicas, removeFirst = null }) =>
      store.patch(MachinePools, metadata, {
        metadata: { resourceVersion: metadata.resourceVersion },
        spec: { replicas, removeFirst },
      }),
    status: autoscalerStatus,
  };
}

async function settled({ store, workloadClusters }: Context, cluster: Cluster): Promise<Condition | undefined> {
  const { metadata, spec, status } = cluster;
  const autoscales = spec.workers.some(({ autoscale }) => autoscale);
  if (isDeleting(cluster) || !(autoscales || status?.autoscaler)) return idle;
  if (autoscales) {
    const isAsleep = store.list(MachinePools, clusterSelector(metadata)).some((pool) => pool.spec.asleep);
    return isAsleep ? ready("the cluster is asleep") : undefined;
  }
  (await workloadClusters.of(cluster)).scheduling.forget();
  return ready("no pool autoscales");
}

async function observe({ store, workloadClusters, now }: Context, cluster: Cluster): Promise<ScalingState> {
  const { metadata, spec } = cluster;
  const scheduling = await (await workloadClusters.reach(cluster)).scheduling.view();
  const all = store.list(MachinePools, clusterSelector(metadata));
  const pools = spec.workers.flatMap(
    ({ name }) => all.find((pool) => pool.metadata.name === partName(metadata.name, name)) ?? [],
  );
  const machines = listMachines(store, cluster, "worker");
  return assessScaling({
    ...scheduling,
    now: now(),
    cluster,
    provider: requireProvider(store, cluster),
    pools,
    machines,
  });
}
