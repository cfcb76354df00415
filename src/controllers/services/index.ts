import { type Cluster, Clusters } from "../../api/cluster.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { clusterRef } from "../../api/names.js";
import { Tenants } from "../../api/tenant.js";
import { waiting } from "../../domain/reasons/index.js";
import { hasCode } from "../../kube/client/transport.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { existence, watch } from "../../kube/controller/watches.js";
import { patchBetween } from "../../kube/objects/merge-patch.js";
import { type Context, whyPaused } from "../context.js";
import { watchClusterBasics } from "../watches.js";
import { decide, type SeenServices, type ServiceStep } from "./decide.js";

/** Gives each Service of type LoadBalancer in a cluster a LoadBalancer, within its tenant's quota. */
export function serviceController(context: Context): Reconciler<Cluster, SeenServices, ServiceStep> {
  const { clusters, workloadClusters } = context;
  return {
    kind: Clusters,
    statusField: "services",
    paused: (cluster) => whyPaused(context.store, cluster),
    watches: [
      ...watchClusterBasics(context),
      workloadClusters.watch("services"),
      watch(LoadBalancers, { only: ({ spec }) => spec.service, wakes: clusterRef }),
      // The quota is shared by all of a tenant's clusters.
      watch(LoadBalancers, {
        only: ({ spec }) => spec.service,
        fields: existence,
        wakes: ({ metadata }) => clusters.inNamespace(metadata.namespace),
      }),
      watch(Tenants, {
        fields: ({ spec }) => spec.quota.loadBalancers,
        wakes: ({ metadata }) => clusters.inNamespace(metadata.name),
      }),
    ],
    observe: (cluster) => observe(context, cluster),
    decide,
    act: (step, seen) => act(context, step, seen),
  };
}

async function observe(context: Context, cluster: Cluster): Promise<SeenServices> {
  const { store, workloadClusters } = context;
  const { namespace = "default" } = cluster.metadata;
  return {
    services: await (await workloadClusters.reach(cluster)).services.list(),
    now: context.now(),
    cluster,
    balancers: store.list(LoadBalancers, { namespace }).filter(({ spec }) => spec.service),
    quota: store.get(Tenants, { name: namespace })?.spec.quota.loadBalancers,
  };
}

async function act(
  { store, workloadClusters }: Context,
  step: ServiceStep,
  { cluster }: SeenServices,
): Promise<unknown> {
  switch (step.do) {
    case "request-load-balancer":
      return store.create(LoadBalancers, step.balancer).catch((error) => {
        if (!hasCode(error, 409)) throw error;
        return waiting("Progressing", "another Service came first", 250);
      });
    case "update-load-balancer": {
      // Names are used again, so each write is for this very object.
      const { metadata } = step.balancer;
      const spec = patchBetween(step.balancer.spec, step.spec);
      return store.patch(LoadBalancers, metadata, { metadata: { uid: metadata.uid }, spec });
    }
    case "release-load-balancer":
      return store.delete(LoadBalancers, step.balancer);
    case "report":
      return (await workloadClusters.of(cluster)).services.report(step.service, step.event);
  }
}
