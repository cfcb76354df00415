import { Backups } from "../../api/backup.js";
import type { Problem } from "../../api/checks.js";
import { Clusters } from "../../api/cluster.js";
import { DeletedClusters } from "../../api/deleted-cluster.js";
import { labels } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { type Claim, pendingReservations, quotaClaims, quotaProblems, withReservation } from "../../api/quota.js";
import { type Amounts, type Tenant, Tenants } from "../../api/tenant.js";
import { batcher } from "../../concurrency.js";
import { deletedFrom } from "../../domain/deleted.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { pause } from "../../time.js";

/** Keeps a client that repeats a failing write from swelling the Tenant. */
const mostReservations = 500;

export interface QuotaRequest {
  wanted: Claim;
  before: Amounts;
  dryRun: boolean;
  /** When the API server stops waiting for the answer. */
  deadline: number;
}

/**
 * A write is admitted before it is stored, so counting what is stored is not enough. An admitted write is first put on
 * record in the Tenant's status, provided that the Tenant has not changed since the count. That holds across replicas.
 */
export class Reservations {
  /** Batching only saves calls. It is the check of the resourceVersion that keeps the quota. */
  readonly #add = batcher(async (requests: QuotaRequest[], namespace) => {
    for (; ; await pause(Math.random() * 50)) {
      const answers = await this.#attempt(namespace, requests).catch(ignore(409));
      if (answers) return answers;
    }
  });

  constructor(readonly client: Client) {}

  /** Reserves the quota, or returns the reasons why it cannot. */
  async reserve(namespace: string, request: QuotaRequest): Promise<Problem[]> {
    const { result, index } = await this.#add(request, namespace);
    return result[index] ?? [];
  }

  async #attempt(namespace: string, requests: QuotaRequest[]): Promise<Problem[][]> {
    const { client } = this;
    // The Tenant is read first: a reservation that is gone from it by then has its object in the lists.
    const tenant = await client.get(Tenants, { name: namespace });
    if (!tenant) return [];
    const stored = await storedClaims(client, tenant);
    const now = Date.now();
    const held = pendingReservations(tenant, stored, now);
    let pending = held;
    const answers = requests.map(({ wanted, before, dryRun, deadline }) => {
      const obstacle = findObstacle(tenant, pending.length, now > deadline);
      if (obstacle) return [{ field: "metadata.namespace", message: `the Tenant ${namespace} ${obstacle}` }];
      const problems = quotaProblems(tenant, { wanted, before, stored, pending });
      if (problems.length === 0 && !dryRun) pending = withReservation(pending, wanted, now);
      return problems;
    });
    const patch = { metadata: { resourceVersion: tenant.metadata.resourceVersion }, status: { reservations: pending } };
    if (pending !== held) await client.patch(Tenants, tenant.metadata, patch, { subresource: "status" });
    return answers;
  }
}

async function storedClaims(client: Client, tenant: Tenant): Promise<Claim[]> {
  const namespace = tenant.metadata.name;
  const [clusters, backups, providers, deleted] = await Promise.all([
    client.list(Clusters, { namespace }),
    client.list(Backups, { namespace }),
    client.list(Providers),
    client.list(DeletedClusters, { labels: `${labels.namespace}=${namespace}` }),
  ]);
  return quotaClaims(clusters, backups, providers, deletedFrom(tenant, deleted));
}

function findObstacle(tenant: Tenant, reservations: number, isLate: boolean): string | undefined {
  if (isDeleting(tenant)) return "is being deleted, and takes nothing new. Ask an administrator.";
  if (isLate || reservations >= mostReservations) return "has too many writes under way. Try again in a minute.";
  return undefined;
}
