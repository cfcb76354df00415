import { Clusters } from "../../api/cluster.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { type Machine, Machines } from "../../api/machine.js";
import { clusterRef, clusterSelector } from "../../api/names.js";
import { StorageTenants } from "../../api/storage-tenant.js";
import { type Watch, watch } from "../../kube/controller/watches.js";
import type { Ref } from "../../kube/objects/objects.js";
import type { Context } from "../context.js";
import { watchClusterBasics } from "../watches.js";

/** What wakes the machine controller, besides what wakes every controller: see "A controller" in the architecture. */
export function watches(context: Context): Watch[] {
  const { store, clusters, clouds, workloadClusters } = context;
  const machinesIn = (cluster: Ref): Machine[] => store.list(Machines, clusterSelector(cluster));
  return [
    // Its Cluster's spec, addresses, restore, pause and keys, its Provider, and whether the cluster's API answers.
    ...watchClusterBasics(context, machinesIn),
    // Its port is made in the cluster's security groups.
    watch(Clusters, {
      fields: ({ status }) => status?.securityGroups?.ids,
      wakes: ({ metadata }) => machinesIn(metadata),
    }),
    // Its load balancer tells whether it is healthy, and whether it has been drained.
    watch(LoadBalancers, {
      fields: ({ metadata, status }) => [metadata.generation, status?.members],
      wakes: (balancer) => machinesIn(clusterRef(balancer)).filter(({ spec }) => spec.role === balancer.spec.role),
    }),
    // A restored etcd may have to wait for the old API servers to be powered off.
    watch(Machines, {
      only: ({ spec }) => spec.role === "etcd" && spec.template.restore !== undefined,
      fields: ({ status }) => status?.joined,
      wakes: (etcd) => machinesIn(clusterRef(etcd)).filter(({ spec }) => spec.role === "control-plane"),
    }),
    // A new Node takes no pods until it is on the storage access list.
    watch(StorageTenants, {
      wakes: (storage) => machinesIn(clusterRef(storage)).filter(({ status }) => !status?.served),
    }),
    // Its server and its port.
    clouds.watch((tags) => {
      const cluster = clusters.withId(tags.cluster);
      return cluster && machinesIn(cluster.metadata).filter(({ spec }) => spec.id === tags.owner);
    }),
    // Its Node, its leave to join, and its kubelet's requests for certificates.
    workloadClusters.watch("node", ({ namespace }, name) => store.get(Machines, { namespace, name })),
  ];
}
