import { type LoadBalancer, LoadBalancers } from "../../api/load-balancer.js";
import { type Machine, Machines } from "../../api/machine.js";
import { clusterRef, clusterSelector, type Role } from "../../api/names.js";
import { indexBy, type Watch, watch } from "../../kube/controller/watches.js";
import type { Ref } from "../../kube/objects/objects.js";
import type { Context } from "../context.js";
import { watchClusterBasics } from "../watches.js";

export function watches(context: Context): Watch[] {
  const { store, clusters, clouds } = context;
  const balancersIn = (cluster: Ref): LoadBalancer[] => store.list(LoadBalancers, clusterSelector(cluster));
  const withRole = (role: Role, machine: Machine): LoadBalancer[] =>
    balancersIn(clusterRef(machine)).filter(({ spec }) => spec.role === role);
  // A hosted API's load balancer is in its host's namespace, and admits the machines of another.
  const admitting = indexBy(store, LoadBalancers, ({ spec }) => spec.allowedMachines?.namespace);
  return [
    ...watchClusterBasics(context, balancersIn),
    // Its members.
    watch(Machines, {
      fields: ({ spec, status }) => [
        status?.balancer,
        spec.retire,
        spec.role === "worker" && [status?.address, status?.health],
      ],
      wakes: (machine) => withRole(machine.spec.role, machine),
    }),
    // The machines that may call it.
    watch(Machines, {
      fields: ({ status }) => status?.address,
      wakes: (machine) => [
        ...admitting(machine.metadata.namespace),
        ...(machine.spec.role === "control-plane" ? withRole("etcd", machine) : []),
      ],
    }),
    clouds.watch((tags) => {
      const cluster = clusters.withId(tags.cluster);
      return cluster && balancersIn(cluster.metadata).filter(({ spec }) => spec.id === tags.owner);
    }),
  ];
}
