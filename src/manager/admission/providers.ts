import type { Problem } from "../../api/checks.js";
import type { Cluster } from "../../api/cluster.js";
import { usesOvn } from "../../api/openstack.js";
import type { Provider } from "../../api/provider.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import type { Context } from "./context.js";
import { newHostProblems } from "./hosts.js";
import { providerStorageProblems } from "./storage.js";

export async function validateProvider(
  provider: Provider,
  old: Provider | undefined,
  { client, read }: Context,
): Promise<Problem[]> {
  const host = provider.spec.hosting?.cluster;
  return [
    ...(sameJson(host, old?.spec.hosting?.cluster) ? [] : await newHostProblems(client, host)),
    ...(old
      ? [...providerStorageProblems(provider, old), ...changeProblems(provider, old, await read.clusters())]
      : []),
  ];
}

/** Clusters' addresses and host names come from these, and cannot follow a change. */
const fixedSettings = ["machineSubnet", "balancerSubnet", "floatingNetwork", "dnsZone", "domain"] as const;

/** What may not change in a Provider while it has clusters. */
function changeProblems(provider: Provider, old: Provider, clusters: Cluster[]): Problem[] {
  const user = clusters.find(({ spec }) => spec.provider === provider.metadata.name)?.metadata;
  if (!user) return [];
  const message = `cannot change under clusters such as ${user.namespace}/${user.name}. Make another Provider.`;
  const [now, before] = [provider.spec.openstack, old.spec.openstack];
  // Load balancers stay as they were made, and security groups could not suit both OVN's and the others.
  const changed = [
    ...fixedSettings.filter((setting) => now?.[setting] !== before?.[setting]),
    ...(usesOvn(now) === usesOvn(before) ? [] : ["octavia.provider"]),
  ];
  return changed.map((setting) => ({ field: `spec.openstack.${setting}`, message }));
}
