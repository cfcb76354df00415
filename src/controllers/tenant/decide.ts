import { isDeepStrictEqual } from "node:util";
import { type Cluster, Clusters } from "../../api/cluster.js";
import type { Provider } from "../../api/provider.js";
import { type Claim, pendingReservations, quotaExcess, totalClaimed } from "../../api/quota.js";
import type { Reservation, Tenant } from "../../api/tenant.js";
import { stalled, waiting } from "../../domain/reasons/index.js";
import { storageQuota } from "../../domain/storage-quota.js";
import { type Grant, tenantLabel } from "../../domain/tenant-access.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, ready, released } from "../../kube/objects/conditions.js";
import { Namespaces } from "../../kube/objects/kinds.js";
import { isDeleting, type KubeObject } from "../../kube/objects/objects.js";
import type { Access } from "../../kube/objects/rbac.js";
import { formatSize } from "../../providers/storage.js";
import { counted } from "../../words.js";
import type { Write } from "../writes.js";

export interface SeenTenant {
  now: number;
  tenant: Tenant;
  namespace?: KubeObject;
  grants: (Grant & { found?: Access })[];
  clusters: Cluster[];
  stored: Claim[];
  /** Those that it may use, and that exist. */
  providers: Provider[];
  /** The names of all Providers that have a store. */
  withStore: string[];
  loadBalancers: number;
  storageBytes: number;
  /** The names of its DeletedClusters. They outlive it. */
  deletedClusters: string[];
}

export type TenantStep = { say?: string } & (Write | { do: "release-reservations"; keep: Reservation[] });

export function decide(seen: SeenTenant): Decision<TenantStep> {
  const { tenant, namespace, clusters, stored, now } = seen;
  const { name } = tenant.metadata;
  const pending = pendingReservations(tenant, stored, now);
  if (isDeleting(tenant) && clusters.length === 0 && pending.length === 0) return teardown(seen);

  const hasNamespace = namespace !== undefined && !isDeleting(namespace);
  // Nothing can be made in a namespace that is going, but a member who has left must still lose what is there.
  const access = seen.grants.filter(({ kind, found }) => hasNamespace || found || !kind.namespaced).flatMap(grantSteps);
  if (!namespace) {
    const object = { metadata: { name, labels: { [tenantLabel]: name } } };
    return take({ do: "create", kind: Namespaces, object, say: "made its namespace" }, ...access);
  }
  if (access.length > 0) return take(...access);
  if (pending.length < (tenant.status?.reservations?.length ?? 0))
    return take({ do: "release-reservations", keep: pending });

  const leaving = waiting("NamespaceLeaving", `waiting for the old namespace ${name} to go`);
  const { steps, condition } = isDeleting(tenant)
    ? deleteClusters(seen)
    : rest(hasNamespace ? summarize(seen) : leaving);
  if (steps.length > 0) return take(...steps);
  return rest({ ...condition, againMs: Math.min(...pending.map(({ expires }) => Date.parse(expires))) - now });
}

function grantSteps({ kind, wanted, found }: SeenTenant["grants"][number]): TenantStep[] {
  if (!found) return [{ do: "create", kind, object: wanted }];
  const what = `the ${kind.kind} ${wanted.metadata.name}`;
  // A binding's role cannot be changed.
  if (!isDeepStrictEqual(found.roleRef, wanted.roleRef))
    return [{ do: "delete", kind, object: found, say: `removed ${what}, which gave another role` }];
  const content = ({ rules, subjects, aggregationRule }: Access): object => ({
    rules: rules?.length ? rules : null,
    subjects: subjects?.length ? subjects : null,
    aggregationRule: aggregationRule ?? null,
  });
  if (isDeepStrictEqual(content(found), content(wanted))) return [];
  return [{ do: "update", kind, object: found, patch: content(wanted), say: `brought ${what} up to date` }];
}

function summarize({ tenant, stored, providers, storageBytes }: SeenTenant): Condition {
  const { spec } = tenant;
  const missing = spec.providers.filter((name) => !providers.some(({ metadata }) => metadata.name === name));
  const excess = quotaExcess(tenant, totalClaimed(stored));
  if (storageBytes > storageQuota(tenant)) excess.push(`storage ${formatSize(storageBytes)} of ${spec.quota.storage}`);
  const remarks = [
    counted(spec.members.length, "member"),
    ...(spec.paused ? ["paused, so they have no rights. Check who they are, then run: sendan resume --all"] : []),
    ...(excess.length > 0 ? [`over quota: ${excess.join(", ")}`] : []),
    ...(missing.length > 0 ? [`there is no Provider ${missing.join(", ")}`] : []),
  ];
  return ready(remarks.join("; "));
}

/** All go or none does, since no cluster can be undeleted into a Tenant that is still being deleted. */
function deleteClusters(seen: SeenTenant): Decision<TenantStep> {
  const living = seen.clusters.filter((cluster) => !isDeleting(cluster));
  for (const cluster of living) {
    const cause = whyNotDeleted(cluster, seen);
    if (!cause) continue;
    const command = `sendan delete ${cluster.metadata.name} -n ${cluster.metadata.namespace}`;
    return rest(stalled("HasClusters", `it deletes no cluster, since ${cause}. To go on, run: ${command}`));
  }
  const steps = living.map((object): TenantStep => {
    return { do: "delete", kind: Clusters, object, say: `deleted its cluster ${object.metadata.name}` };
  });
  return steps.length > 0 ? take(...steps) : rest(waiting("Deleting", "waiting for its clusters to go"));
}

/** Only a cluster that can come back whole goes without being named. */
function whyNotDeleted({ metadata: { name }, spec }: Cluster, { tenant, withStore }: SeenTenant): string | undefined {
  if (!tenant.status?.id) return "its deletion began under an earlier release";
  if (spec.deletionProtection) return `${name} has spec.deletionProtection`;
  if (spec.storage.onDelete === "delete") return `${name}'s spec.storage.onDelete would destroy its volumes`;
  if (!withStore.includes(spec.provider)) return `${name}'s Provider has no store to back it up in`;
  return undefined;
}

/** Members lose their rights, then the namespace goes, unless it was there before the Tenant. */
function teardown({ tenant, namespace, grants, deletedClusters }: SeenTenant): Decision<TenantStep> {
  const { name } = tenant.metadata;
  const left = grants.flatMap(({ kind, found }): TenantStep[] =>
    found && !isDeleting(found) ? [{ do: "delete", kind, object: found }] : [],
  );
  if (left.length > 0) return take(...left);
  if (namespace?.metadata.labels?.[tenantLabel] !== name) return rest(released);
  const kept = deletedClusters.length > 0 ? `. Its deleted clusters are kept. See: sendan get deleted -n ${name}` : "";
  if (isDeleting(namespace)) return rest(waiting("Deleting", `waiting for the namespace ${name} to be emptied${kept}`));
  return take({ do: "delete", kind: Namespaces, object: namespace, say: `deleted its namespace${kept}` });
}
