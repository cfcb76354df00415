import { AccessRequests } from "../../api/access-request.js";
import { type Backup, Backups } from "../../api/backup.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { resources } from "../../api/crds.js";
import { type DeletedCluster, DeletedClusters } from "../../api/deleted-cluster.js";
import { MachinePools } from "../../api/machine-pool.js";
import { systemNamespace } from "../../api/names.js";
import { type Provider, Providers } from "../../api/provider.js";
import { Rollouts } from "../../api/rollout.js";
import { KeptVolumeSets } from "../../api/storage-tenant.js";
import { Tenants, tenantId } from "../../api/tenant.js";
import { isPortable } from "../../domain/recovery.js";
import { wantedUndelete } from "../../domain/undelete.js";
import type { Client } from "../../kube/client/client.js";
import { Namespaces, type Secret, Secrets, secretText } from "../../kube/objects/kinds.js";
import { isDeleting, type Kind, type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import { counted, shortList } from "../../words.js";
import { webhookAuthoritySecret } from "../deployed/names.js";

export type Stored = KubeObject & { status?: unknown };

/** Objects by kind, in the order in which they can be made. */
export type Fleet = Map<Kind<Stored>, Stored[]>;

/**
 * All that another manager needs to take over, with every Provider paused. What only this host can reach stays behind,
 * and is a problem if a cluster, or what is kept of one, depends on it. With `keepLocal`, nothing stays behind.
 */
export async function readFleet(
  from: Pick<Client, "list">,
  { keepLocal = false } = {},
): Promise<{ fleet: Fleet; problems: string[] }> {
  const [namespaces, secrets, providers, clusters, tenants] = await Promise.all([
    from.list(Namespaces),
    from.list(Secrets, { namespace: systemNamespace }).then((all) => all.filter(isTheFleets)),
    from.list(Providers),
    from.list(Clusters),
    from.list(Tenants),
  ]);
  const movable = providers.filter((provider) => keepLocal || tiesToHost(provider, secrets).length === 0);
  const fleet: Fleet = new Map<Kind<Stored>, Stored[]>([
    [Namespaces, []],
    [Secrets, secrets.filter((secret) => keepLocal || !isOnLoopback(secret))],
    [Providers, movable.map((provider) => ({ ...provider, spec: { ...provider.spec, paused: true } }))],
    [Clusters, clusters.map(arriving)],
    [Tenants, tenants.map((tenant) => ({ ...tenant, status: { ...tenant.status, id: tenantId(tenant) } }))],
  ]);
  // An AccessRequest can be made only by its own user, and kubectl simply asks again.
  for (const kind of resources) if (!fleet.has(kind) && kind !== AccessRequests) fleet.set(kind, await from.list(kind));

  // A stored duration may be below its minimum, which the new manager would refuse. Parsing raises it to that.
  for (const kind of [Clusters, MachinePools, Rollouts]) {
    const objects = (fleet.get(kind) ?? []) as (Stored & { spec: unknown })[];
    fleet.set(
      kind,
      objects.map((object) => ({ ...object, spec: kind.spec.parse(object.spec) })),
    );
  }

  const inhabited = new Set([...fleet.values()].flat().map(({ metadata }) => metadata.namespace));
  const homes = namespaces.filter(({ metadata }) => inhabited.has(metadata.name) && metadata.name !== systemNamespace);
  fleet.set(
    Namespaces,
    homes.map(({ metadata }) => ({ metadata })),
  );

  const deleted = await from.list(DeletedClusters);
  const users = [...clusters, ...deleted.map(({ spec }) => spec.object), ...(await from.list(KeptVolumeSets))];
  const used = providers.filter(({ metadata }) => users.some(({ spec }) => spec.provider === metadata.name));
  const problems = used.flatMap((provider) => tiesToHost(provider, secrets));
  if (problems.length > 0) return { fleet, problems };
  return { fleet, problems: [...strandedBackups(await from.list(Backups)), ...strandedDeleted(deleted)] };
}

function strandedDeleted(deleted: DeletedCluster[]): string[] {
  const stranded = deleted.filter(({ spec }) => spec.backups.some(isInDirectory));
  if (stranded.length === 0) return [];
  const names = shortList(stranded.map(({ spec }) => namespacedName(spec.object.metadata)));
  const cause = `only a directory of this host has the backups of the deleted ${names}`;
  return [`cannot move yet: ${cause}. Undelete or purge each, or let it expire. See: sendan get deleted -A`];
}

const isInDirectory = ({ status }: Backup): unknown => status?.store?.directory ?? status?.volumes?.inDirectory;

/** The controllers copy each one to S3 once its Provider has a bucket. */
function strandedBackups(backups: Backup[]): string[] {
  const stranded = backups.filter((backup) => isInDirectory(backup) && !isDeleting(backup));
  if (stranded.length === 0) return [];
  const names = shortList(stranded.map(({ metadata }) => namespacedName(metadata)));
  const cause = `only a directory of this host has ${counted(stranded.length, "backup")}, such as ${names}`;
  const wayOut =
    "Set the Provider's spec.backups.s3 and wait for the copies, or delete them. See: sendan get backups -A";
  return [`cannot move yet: ${cause}. ${wayOut}`];
}

/** Its generation starts again at 1, and a Rollout's claim must still tell whether it has been changed since. */
function arriving(cluster: Cluster): Cluster {
  const claim = cluster.status?.rollout;
  const rollout = claim && { ...claim, generation: claim.generation === cluster.metadata.generation ? 1 : 0 };
  const id = wantedUndelete(cluster) === undefined ? clusterId(cluster) : undefined;
  // One that is being deleted is saved again, since a recovered DeletedCluster may be older than it, or missing.
  return { ...cluster, status: { ...cluster.status, id, rollout, deletion: undefined } };
}

function isTheFleets(secret: Secret): boolean {
  return isPortable(secret) && secret.metadata.name !== webhookAuthoritySecret;
}

function isOnLoopback(secret: Secret): boolean {
  return /^https?:\/\/(127\.|localhost\b|\[::1\])/.test(secretText(secret).url ?? "");
}

function tiesToHost({ metadata, spec }: Provider, secrets: Secret[]): string[] {
  const secret = secrets.find((one) => one.metadata.name === (spec.secret ?? `provider-${spec.type}`));
  return [
    secret && isOnLoopback(secret) && "its cloud listens on this host's loopback, where no other manager can reach it",
    spec.backups?.directory && "its backups go to a directory of this host. Set spec.backups.s3",
  ].flatMap((cause) => (cause ? `cannot move the Provider ${metadata.name}: ${cause}.` : []));
}
