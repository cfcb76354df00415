import { type Cluster, Clusters } from "../../api/cluster.js";
import { MachinePools } from "../../api/machine-pool.js";
import { clusterOf, partName, partsOf } from "../../api/names.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { expecting, NotYet, ready, released } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { type Context, machinesOf, pauseOf, providerOf } from "../context.js";
import { watchClusterBasics } from "../watches.js";
import { decide, type Outlook, outlookOn, type ScalingStep, statusOf } from "./decide.js";

/** Sets the size of each worker pool that has bounds. The pool does the rest, by its usual steps. */
export function autoscalerController(context: Context): Reconciler<Cluster, Outlook, ScalingStep> {
  const { store } = context;
  return {
    kind: Clusters,
    statusField: "autoscaler",
    gapMs: 1000,
    paused: (cluster) => pauseOf(store, cluster),
    watches: [
      ...watchClusterBasics(context),
      context.workloadClusters.watch("scheduling"),
      watch(MachinePools, {
        only: (pool) => store.get(Clusters, clusterOf(pool))?.spec.workers.some(({ autoscale }) => autoscale),
        wakes: clusterOf,
      }),
    ],
    observe: (cluster) => observe(context, cluster),
    decide,
    // Refused if the pool has changed since it was judged.
    act: ({ pool: { metadata }, replicas, removeFirst = null }) =>
      store.patch(MachinePools, metadata, {
        metadata: { resourceVersion: metadata.resourceVersion },
        spec: { replicas, removeFirst },
      }),
    status: statusOf,
  };
}

async function observe({ store, workloadClusters, now }: Context, cluster: Cluster): Promise<Outlook> {
  const { metadata, spec, status } = cluster;
  if (isDeleting(cluster)) throw new NotYet(released);
  if (!spec.workers.some(({ autoscale }) => autoscale)) {
    // Most clusters never autoscale, and get no report on it.
    if (!status?.autoscaler) throw new NotYet(released);
    (await workloadClusters.of(cluster)).scheduling.forget();
    throw new NotYet(ready("no pool autoscales"));
  }
  const workloadCluster = await workloadClusters.of(cluster);
  if (workloadCluster.unreachable()) throw new NotYet(expecting("Unreachable", "waiting for the cluster's API"));

  const scheduling = await workloadCluster.scheduling.view();
  const all = store.list(MachinePools, partsOf(metadata));
  const pools = spec.workers.flatMap(
    ({ name }) => all.find((pool) => pool.metadata.name === partName(metadata.name, name)) ?? [],
  );
  if (pools.some((pool) => pool.spec.asleep)) throw new NotYet(ready("the cluster is asleep"));
  const machines = machinesOf(store, cluster, "worker");
  return outlookOn({ ...scheduling, now: now(), cluster, provider: providerOf(store, cluster), pools, machines });
}
