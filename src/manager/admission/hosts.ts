// A host holds other clusters' keys, data and audit logs, so it belongs to no tenant.
import type { Problem } from "../../api/checks.js";
import type { Cluster } from "../../api/cluster.js";
import { hostsIn, isHost } from "../../api/hosting.js";
import type { Provider } from "../../api/provider.js";
import { type Tenant, Tenants } from "../../api/tenant.js";
import type { Client } from "../../kube/client/client.js";
import { keyOf, type Ref } from "../../kube/objects/objects.js";

/** Matches, in CEL, the requests that could put a host in a Tenant's namespace. */
export const mayGiveHostAway =
  "request.kind.kind == 'Tenant' || has(object.spec.hosting) && (oldObject == null || oldObject.spec.?hosting.?cluster != object.spec.?hosting.?cluster)";

const why = "Its members could read the audit logs of the clusters that it hosts";

export async function tenantHostProblems(client: Client, host?: Ref): Promise<Problem[]> {
  const { namespace = "default", name } = host ?? {};
  if (!host || !(await client.get(Tenants, { name: namespace }))) return [];
  const message = `${name} is the Tenant ${namespace}'s. ${why}. Choose a cluster in a namespace that has no Tenant.`;
  return [{ field: "spec.hosting.cluster", message }];
}

export function adoptionProblems({ metadata }: Tenant, providers: Provider[], clusters: Cluster[]): Problem[] {
  const host = hostsIn(providers, clusters).find(({ namespace }) => namespace === metadata.name);
  return host ? [{ field: "metadata.name", message: `${keyOf(host)} is a host. ${why}. Choose another name.` }] : [];
}

/** For a host that an earlier release let into a Tenant's namespace. */
export function memberProblems(cluster: Cluster, providers: Provider[]): Problem[] {
  const message = `${cluster.metadata.name} hosts other clusters' control planes, so only administrators change it.`;
  return isHost(cluster.metadata, providers, []) ? [{ field: "metadata.name", message }] : [];
}

/** For a change that a cluster cannot take while it hosts others. */
export function hostingProblems({ metadata }: Cluster, all: Cluster[], field: string): Problem[] {
  const { length } = hostedOn(all, metadata);
  return length > 0
    ? [{ field, message: `${metadata.name} runs the control planes of ${counted(length, "cluster")}. Delete those first.` }]
    : [];
}

export async function validateHostChange(host: Cluster, old: Cluster, providers: Provider[], { read }: Context): Promise<Problem[]> {
  // Most fleets host nothing, and need not be listed.
  if (!providers.some(({ spec }) => spec.hosting)) return [];
  const hosted = hostedOn(await read.clusters(), host.metadata);
  if (hosted.length === 0) return [];
  const machines = (await read.machines(host.metadata.namespace)).filter(
    ({ spec }) => spec.cluster === host.metadata.name,
  );
  const provider = providers.find(({ metadata }) => metadata.name === host.spec.provider);
  return [...hostChangeProblems({ host, old, hosted, machines, provider })];
}

