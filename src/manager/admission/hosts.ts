// The rules for a host: a cluster that runs other clusters' control planes. It holds their keys, data and audit logs,
// so it belongs to no tenant. Their APIs stop when its workers do, so it never sleeps.

import { isDeepStrictEqual } from "node:util";
import type { Problem } from "../../api/checks.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import type { Hibernation } from "../../api/hibernation.js";
import { hostChangeProblems } from "../../api/host-changes.js";
import { hostedOn, hostsIn, isHost, isHosted } from "../../api/hosting.js";
import type { Provider } from "../../api/provider.js";
import { type Tenant, Tenants } from "../../api/tenant.js";
import type { Client } from "../../kube/client/client.js";
import { namespacedName, type Ref } from "../../kube/objects/objects.js";
import type { Context } from "./context.js";

/** Matches, in CEL, the requests that could put a host in a Tenant's namespace. */
export const mayGiveHostAway =
  "request.kind.kind == 'Tenant' || has(object.spec.hosting) && (oldObject == null || oldObject.spec.?hosting.?cluster != object.spec.?hosting.?cluster)";

const why = "Its members could read the audit logs of the clusters that it hosts";
const neverSleeps = "the control planes on a host would stop with its workers";

/** Why a Provider cannot name this cluster as its host. */
export async function newHostProblems(client: Client, host?: Ref): Promise<Problem[]> {
  if (!host) return [];
  const { namespace = "default", name } = host;
  const [tenant, cluster] = await Promise.all([client.get(Tenants, { name: namespace }), client.get(Clusters, host)]);
  const { requested, schedule } = cluster?.spec.hibernation ?? {};
  const messages = [
    tenant && `${name} is the Tenant ${namespace}'s. ${why}. Choose a cluster in a namespace that has no Tenant.`,
    (requested || schedule?.length) && `${name} hibernates, and ${neverSleeps}. Remove its spec.hibernation first.`,
    cluster && isHosted(cluster) && `${name} is hosted itself. Choose a cluster with a dedicated control plane.`,
  ];
  return messages.flatMap((message) => (message ? { field: "spec.hosting.cluster", message } : []));
}

export function adoptionProblems({ metadata }: Tenant, providers: Provider[], clusters: Cluster[]): Problem[] {
  const host = hostsIn(providers, clusters).find(({ namespace }) => namespace === metadata.name);
  return host
    ? [{ field: "metadata.name", message: `${namespacedName(host)} is a host. ${why}. Choose another name.` }]
    : [];
}

/** Checks a change to any cluster, in case it is a host. A former host counts for as long as it still hosts a cluster. */
export async function validateHostChange(
  cluster: Cluster,
  old: Cluster | undefined,
  providers: Provider[],
  { read, byMember }: Context,
): Promise<Problem[]> {
  const { name, namespace } = cluster.metadata;
  const { restore, workers, provider: providerName } = cluster.spec;
  const willSleep = addsSleep(cluster.spec.hibernation, old?.spec.hibernation);
  const mayHarm = old && (restore || !isDeepStrictEqual(old.spec.workers, workers));
  // Listing every cluster is costly, and most fleets host nothing.
  if (!(byMember || willSleep || mayHarm) || !providers.some(({ spec }) => spec.hosting)) return [];
  const clusters = await read.clusters();
  if (!isHost(cluster.metadata, providers, clusters)) return [];

  // Only an earlier release could have let a host into a Tenant's namespace.
  if (byMember) {
    return [
      {
        field: "metadata.name",
        message: `${name} hosts other clusters' control planes, so only administrators change it.`,
      },
    ];
  }
  if (willSleep)
    return [{ field: "spec.hibernation", message: `${name} is a host, and ${neverSleeps}. Leave it out.` }];
  if (!old) return [];
  const machines = (await read.machines(namespace)).filter(({ spec }) => spec.cluster === name);
  const provider = providers.find(({ metadata }) => metadata.name === providerName);
  return [
    ...hostChangeProblems({ host: cluster, old, hosted: hostedOn(clusters, cluster.metadata), machines, provider }),
  ];
}

/** Waking a cluster, or keeping the schedule that it has, adds none. */
function addsSleep({ requested, schedule = [] }: Hibernation = {}, before: Hibernation = {}): boolean {
  return (
    Boolean(requested && !before.requested) || (schedule.length > 0 && !isDeepStrictEqual(schedule, before.schedule))
  );
}
