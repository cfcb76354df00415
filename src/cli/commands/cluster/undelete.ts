import { Clusters } from "../../../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../../../api/deleted-cluster.js";
import { annotations } from "../../../api/names.js";
import { type Tenant, Tenants, tenantId } from "../../../api/tenant.js";
import { listDeleted, returningCluster, shortId } from "../../../client/deleted.js";
import { ownTenants } from "../../../client/membership.js";
import { explainRefusal, isRefusal } from "../../../client/refusals.js";
import { type Session, typedName, withManager } from "../../../client/session.js";
import { belongsTo, isBeingPurged } from "../../../domain/deleted.js";
import { Failure, InputError, messageOf } from "../../../errors.js";
import { hasCode } from "../../../kube/client/transport.js";
import { Namespaces } from "../../../kube/objects/kinds.js";
import { isDeleting } from "../../../kube/objects/objects.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { untilGone, untilServing } from "../../wait.js";
import { deletedNamed, deletedTable, whatIsLost } from "./deleted.js";

type Options = WaitOptions & { id?: string; to?: string; handOver?: boolean };

export function undelete(name: string, options: Options): Promise<void> {
  return withManager(options, async (session) => {
    const { client, namespace } = session;
    await untilNameIsFree(session, name, options);
    const all = await deletedNamed(session, name, options.id);
    const tenant = await lastingTenant(session, options);
    const deleted = choose(all, tenant, options);
    const wanted = returningCluster(deleted, options.to?.replace(/^v/, ""));
    if (tenant && !belongsTo(deleted, tenant))
      await client.patch(DeletedClusters, deleted.metadata, { spec: { tenant: tenantId(tenant) } });
    if (!tenant) await ensureNamespace(session, options);
    const cluster = await client.create(Clusters, wanted).catch((error) => {
      if (hasCode(error, 409)) throw nameTaken(deleted);
      if (!isRefusal(error)) throw error;
      const refusal = messageOf(explainRefusal(error, wanted, `${name}: `));
      const wayOut = `To bring it back with another spec, apply its file with the annotation ${annotation(deleted)}`;
      throw new InputError(`${refusal}\nIt is still kept. ${wayOut}`);
    });

    console.log(`cluster/${name} is being undeleted, as it was at ${deleted.spec.deletedAt}`);
    const others = all.filter((other) => other !== deleted);
    const notes = [
      whatIsLost(deleted),
      others.length > 0 && `Others of this name are still kept. Choose one with --id:\n${deletedTable(others)}`,
      deleted.spec.tenant && !tenant && `Its Tenant is gone. A new Tenant ${namespace} would adopt it.`,
    ];
    for (const text of notes) if (text) note(text);
    if (options.wait) await untilServing(client, cluster, options.timeout);
    else note(`Follow it with: sendan describe ${typedName(cluster)}`);
  });
}

/** A deletion cannot be stopped once it has begun, so one that is under way is waited out. */
async function untilNameIsFree({ client, namespace }: Session, name: string, options: Options): Promise<void> {
  const present = await client.get(Clusters, { namespace, name });
  if (!present) return;
  if (isDeleting(present)) return untilGone(client, Clusters, present, options.timeout);
  const earlier = (await listDeleted(client, namespace)).find(
    ({ spec }) => spec.cluster === name && spec.id.startsWith(options.id ?? ""),
  );
  throw earlier
    ? nameTaken(earlier)
    : new Failure(`${name} is not deleted. See: sendan describe ${typedName(present)}`);
}

/** A Tenant that is being deleted takes no cluster, so it is waited out too. */
async function lastingTenant({ client, namespace: name }: Session, { timeout }: Options): Promise<Tenant | undefined> {
  const tenant = await client.get(Tenants, { name });
  if (!tenant || !isDeleting(tenant)) return tenant;
  if ((await ownTenants(client)).includes(name))
    throw new Failure(
      `the Tenant ${name} is being deleted. Its clusters are kept: ask an administrator to undelete them.`,
    );
  await untilGone(client, Tenants, tenant, timeout);
  return undefined;
}

function annotation(deleted: DeletedCluster): string {
  return `${annotations.undelete}: "${shortId(deleted)}"`;
}

function nameTaken(deleted: DeletedCluster): Failure {
  const typed = typedName(deleted.spec.object);
  const lines = [
    `${deleted.spec.cluster}: another cluster has this name now. The deleted one is kept until ${deleted.spec.keepUntil}.`,
    `To have it back in place of the present one, run: sendan delete ${typed} && sendan undelete ${typed} --id ${shortId(deleted)}`,
    `If a tool applies the file by itself, first add this annotation there: ${annotation(deleted)}`,
  ];
  return new Failure(lines.join("\n"));
}

/** The one deleted last. An earlier Tenant's goes to the present one only if an administrator says so. */
function choose(all: DeletedCluster[], tenant: Tenant | undefined, { handOver }: Options): DeletedCluster {
  const kept = all.filter((deleted) => !isBeingPurged(deleted));
  const chosen = kept.find((deleted) => !tenant || handOver || belongsTo(deleted, tenant));
  if (chosen) return chosen;
  const name = all[0]?.spec.cluster;
  if (kept.length === 0) throw new Failure(`${name} is being purged, and cannot be brought back.`);
  const cause = `${name} was deleted before the present Tenant ${tenant?.metadata.name} was made, so it is not theirs`;
  throw new Failure(`${cause}. To give them the cluster with all of its data, add --hand-over.`);
}

async function ensureNamespace({ client, namespace: name }: Session, { timeout }: Options): Promise<void> {
  const namespace = await client.get(Namespaces, { name });
  if (namespace && !isDeleting(namespace)) return;
  if (namespace) await untilGone(client, Namespaces, namespace, timeout);
  await client.create(Namespaces, { metadata: { name } });
  console.log(`namespace/${name} created`);
}
