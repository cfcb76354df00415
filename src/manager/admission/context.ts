import { Clusters } from "../../api/cluster.js";
import { Machines } from "../../api/machine.js";
import { Providers } from "../../api/provider.js";
import { Tenants } from "../../api/tenant.js";
import { coalesced } from "../../concurrency.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import type { Reservations } from "./reservations.js";

/** What the checks of one request may use. */
export interface Context {
  client: Client;
  read: ReturnType<typeof sharedReads>;
  reservations: Reservations;
  /** The sender is not an administrator. */
  byMember: boolean;
  dryRun: boolean;
  /** When the API server stops waiting for the answer. */
  deadline: number;
}

/** A burst of requests shares these reads. None is cached, so no check goes by what was stored before its request. */
export function sharedReads(client: Client) {
  return {
    tenant: coalesced((name) => client.get(Tenants, { name })),
    providers: coalesced(() => client.list(Providers)),
    // Uninstalling may have removed the kind already.
    clusters: coalesced(async (namespace) => (await client.list(Clusters, { namespace }).catch(ignore(404))) ?? []),
    machines: coalesced((namespace) => client.list(Machines, { namespace })),
  };
}
