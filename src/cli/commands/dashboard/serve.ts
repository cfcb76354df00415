import { once } from "node:events";
import { type Cluster, Clusters } from "../../../api/cluster.js";
import type { Caller } from "../../../dashboard/caller.js";
import { serveDashboard } from "../../../dashboard/server.js";
import { InputError, messageOf } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { hasCode } from "../../../kube/client/transport.js";
import { whoAmI } from "../../../kube/client/who-am-i.js";
import { lookInside } from "../../../client/inside.js";
import { kubeconfig } from "../../../client/kubeconfig.js";
import { ownTenants } from "../../../client/membership.js";
import { edit } from "../cluster/change.js";
import type { ManagerOptions } from "../../options.js";
import { note } from "../../progress.js";
import { isRefusal, problemsIn, problemText } from "../../../client/refusals.js";
import { withManager } from "../../../client/session.js";

export function runDashboard(options: ManagerOptions & { address: string; port: number }): Promise<void> {
  return withManager(options, async ({ client }, explain) => {
    const caller: Caller = {
      client,
      namespace: options.namespace,
      username: async () => (await whoAmI(client)).username,
      ownTenants: () => ownTenants(client),
      create: (cluster) => create(client, cluster),
      edit: (cluster, change) => edit(client, cluster, change),
      kubeconfig: ({ metadata: { name, namespace } }) => kubeconfig(name, { ...options, namespace }),
      lookInside: (cluster, look) => lookInside(client, cluster, look),
      explain: (error) => explain(error).then(messageOf),
    };
    const stop = new AbortController();
    try {
      const { link } = await serveDashboard(caller, options, stop.signal);
      const ended = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
      console.log(link);
      note("Whoever has this link acts as you. Ctrl-C ends the dashboard, and the link with it.");
      if (!/^(127\.|::1$)/.test(options.address)) {
        note(`Warning: ${options.address} is not loopback, and this is plain HTTP. An SSH tunnel is safer.`);
      }
      await ended;
    } finally {
      stop.abort();
    }
  });
}

async function create(client: Client, cluster: Cluster): Promise<void> {
  const { name, namespace } = cluster.metadata;
  await client.create(Clusters, cluster).catch((error) => {
    if (isRefusal(error)) throw new InputError(problemsIn(error, cluster).map(problemText).join("\n"));
    if (hasCode(error, 409))
      throw new InputError(`the tenant ${namespace} already has a cluster ${name}. Choose another name.`);
    throw error;
  });
}
