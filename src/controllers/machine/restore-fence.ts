// An API server that outlives a restore judges callers by the roles that it remembers, for the seconds until it has read the
// restored ones. Where the data may hold Secrets from before they were sealed, it would show those to owners. So it is
// powered off before the restored etcd enters the load balancer.
import type { Cluster } from "../../api/cluster.js";
import type { Machine } from "../../api/machine.js";
import type { Provider } from "../../api/provider.js";
import { mayRestorePlainSecrets } from "../../domain/owner-rights.js";
import { type Context, listMachines } from "../context.js";

/** The control-plane machines that must be off now. There are none but while a restored etcd waits to be let in. */
export function machinesToFence({ store }: Context, cluster: Cluster): Machine[] {
  const restore = cluster.status?.restore;
  if (!restore || !mayRestorePlainSecrets(cluster)) return [];
  const isRestored = ({ spec }: Machine): boolean => spec.template.restore === restore.id;
  const etcd = listMachines(store, cluster, "etcd").filter(isRestored);
  if (!etcd.some(({ status }) => status?.joined) || etcd.some(({ status }) => status?.balancer)) return [];
  return listMachines(store, cluster, "control-plane").filter((machine) => !isRestored(machine));
}

export async function hasUnfencedApiServer(context: Context, cluster: Cluster, provider: Provider): Promise<boolean> {
  const owned = machinesToFence(context, cluster).map(({ spec }) => context.clouds.cached(provider, spec.id));
  const servers = (await Promise.all(owned)).flatMap(({ servers }) => servers);
  return servers.some(({ state }) => state !== "stopped" && state !== "failed");
}
