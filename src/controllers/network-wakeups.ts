import { Clusters } from "../api/cluster.js";
import { type LoadBalancer, LoadBalancers } from "../api/load-balancer.js";
import { Machines } from "../api/machine.js";
import { balancerOfRole, clusterOf, partName, partsOf } from "../api/names.js";
import { Tenants } from "../api/tenant.js";
import type { Store } from "../kube/client/store.js";
import { sameJson } from "../kube/objects/merge-patch.js";
import { type KubeObject, keyOf } from "../kube/objects/objects.js";
import type { ControllerName, Wake } from "./wakeups.js";

/** Who needs a pass for the sake of security groups, and of load balancers' members and sources. */
export function wakeForNetwork(store: Store, wake: Wake): void {
  const all = (controller: ControllerName, objects: KubeObject[]): void => {
    for (const { metadata } of objects) wake(controller, keyOf(metadata));
  };

  /** The load balancers that follow a namespace's machines. A hosted API's is in its host's namespace. */
  const followers = new Map<string | undefined, Set<string>>();
  const follow = ({ metadata, spec }: LoadBalancer, follows: boolean): void => {
    if (!spec.allowedMachines) return;
    const keys = followers.get(spec.allowedMachines.namespace) ?? new Set();
    followers.set(spec.allowedMachines.namespace, keys);
    if (follows) keys.add(keyOf(metadata));
    else keys.delete(keyOf(metadata));
  };
  for (const balancer of store.list(LoadBalancers)) follow(balancer, true);

  store.onChange(Clusters, ({ metadata, status }, { before: { status: was } = {} }) => {
    const differs = (aspect: (of: typeof status) => unknown) => !sameJson(aspect(status), aspect(was));
    if (differs((it) => [it?.release, it?.addons?.ingressBalancer])) wake("groups", keyOf(metadata));
    if (differs((it) => it?.securityGroups)) wake("cluster", keyOf(metadata));
    if (differs((it) => it?.securityGroups?.ids)) all("machine", store.list(Machines, partsOf(metadata)));
  });

  store.onChange(Machines, (machine, { before, gone }) => {
    const { spec, status } = machine;
    const cluster = clusterOf(machine);
    const moved = gone || !before || status?.address !== before.status?.address;
    // A new port is made in its groups, unless it is adopted. The last machine to go lets the groups go too.
    if (moved && (spec.adopted || store.get(Clusters, cluster)?.metadata.deletionTimestamp))
      wake("groups", keyOf(cluster));
    if (moved) for (const key of followers.get(cluster.namespace) ?? []) wake("balancer", key);
    if (moved && spec.role === "control-plane") {
      wake("balancer", keyOf({ ...cluster, name: partName(cluster.name, balancerOfRole.etcd) }));
    }
    if (spec.role === "worker" && (moved || status?.health !== before?.status?.health)) {
      all(
        "balancer",
        store.list(LoadBalancers, partsOf(cluster)).filter((balancer) => balancer.spec.service),
      );
    }
  });

  store.onChange(LoadBalancers, (balancer, { before, gone }) => {
    if (before) follow(before, false);
    follow(balancer, !gone);
    if (!balancer.spec.service) return;
    wake("groups", keyOf(clusterOf(balancer)));
    // One more or fewer changes what the tenant's other clusters may have.
    if (gone || !before) all("services", store.list(Clusters, { namespace: balancer.metadata.namespace }));
    else wake("services", keyOf(clusterOf(balancer)));
  });

  store.onChange(Tenants, ({ metadata, spec }, { before, gone }) => {
    if (gone || spec.quota.loadBalancers !== before?.spec.quota.loadBalancers) {
      all("services", store.list(Clusters, { namespace: metadata.name }));
    }
  });
}
