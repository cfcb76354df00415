import { Backups } from "../../api/backup.js";
import { Clusters } from "../../api/cluster.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { finalizer, labels } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { formatMemory, quotaClaims, totalClaimed } from "../../api/quota.js";
import { KeptVolumeSets } from "../../api/storage-tenant.js";
import { type Tenant, Tenants } from "../../api/tenant.js";
import { accessKinds, readerPrefix, tenantGrants } from "../../domain/tenant-access.js";
import type { Store } from "../../kube/client/store.js";
import { ignore } from "../../kube/client/transport.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { generation, watch } from "../../kube/controller/watches.js";
import { Namespaces } from "../../kube/objects/kinds.js";
import type { Kind, KubeObject } from "../../kube/objects/objects.js";
import { ClusterRoleBindings, ClusterRoles, RoleBindings } from "../../kube/objects/rbac.js";
import type { Context } from "../context.js";
import { write } from "../writes.js";
import { decide, type SeenTenant, type TenantStep } from "./decide.js";

/** What its store must hold, besides Sendan's own kinds. */
export const tenantKinds: Kind[] = [Namespaces, ...accessKinds];

/** Keeps a Tenant's namespace and its members' rights, and reports what it uses. It needs no cloud. */
export function tenantController({
  store,
  now,
}: Pick<Context, "store" | "now">): Reconciler<Tenant, SeenTenant, TenantStep> {
  const tenantByNamespace = ({ metadata }: KubeObject): Tenant | undefined =>
    store.get(Tenants, { name: metadata.namespace ?? "" });
  const tenantByRole = ({ metadata }: KubeObject): Tenant | undefined =>
    store.get(Tenants, { name: metadata.name.split(readerPrefix)[1] ?? "" });
  return {
    kind: Tenants,
    finalizer,
    watches: [
      // What it has made.
      watch(Namespaces, { wakes: ({ metadata }) => store.get(Tenants, metadata) }),
      watch(RoleBindings, { wakes: tenantByNamespace }),
      watch(ClusterRoles, { wakes: tenantByRole }),
      watch(ClusterRoleBindings, { wakes: tenantByRole }),
      // What counts against its quota. The webhook writes reservations to the Tenant's status.
      watch(Clusters, { fields: generation, wakes: tenantByNamespace }),
      watch(Backups, { fields: generation, wakes: tenantByNamespace }),
      watch(LoadBalancers, { fields: generation, wakes: tenantByNamespace }),
      watch(KeptVolumeSets, { wakes: ({ spec }) => store.get(Tenants, { name: spec.namespace }) }),
      watch(Tenants, { only: ({ status }) => status?.reservations, wakes: (tenant) => tenant }),
      // Members cannot read Providers, so its status repeats what they offer.
      watch(Providers, { wakes: () => store.list(Tenants) }),
    ],
    observe: (tenant) => observe(store, tenant, now()),
    decide,
    act: (step, { tenant }) => act(store, step, tenant),
    status,
  };
}

function observe(store: Store, tenant: Tenant, now: number): SeenTenant {
  const namespace = tenant.metadata.name;
  const clusters = store.list(Clusters, { namespace });
  return {
    now,
    tenant,
    namespace: store.get(Namespaces, { name: namespace }),
    grants: tenantGrants(tenant).map((grant) => ({ ...grant, found: store.get(grant.kind, grant.wanted.metadata) })),
    clusters,
    stored: quotaClaims(clusters, store.list(Backups, { namespace }), store.list(Providers)),
    providers: tenant.spec.providers.flatMap((name) => store.get(Providers, { name }) ?? []),
    keptVolumeSets: store.list(KeptVolumeSets).filter(({ spec }) => spec.namespace === namespace).length,
    loadBalancers: store.list(LoadBalancers, { namespace, labels: { [labels.role]: "worker" } }).length,
  };
}

function act(store: Store, step: TenantStep, { metadata }: Tenant): Promise<unknown> {
  if (step.do !== "release-reservations") return write(store, step);
  // One that was made meanwhile must not be lost. Its arrival brings another pass.
  const reservations = step.keep.length > 0 ? step.keep : null;
  const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { reservations } };
  return store.patch(Tenants, metadata, patch, "status").catch(ignore(409));
}

function status({ stored, providers, loadBalancers }: SeenTenant): Tenant["status"] {
  const { memoryMiB, ...counts } = totalClaimed(stored);
  return {
    used: { ...counts, memory: formatMemory(memoryMiB), loadBalancers },
    providers: providers.map(({ metadata: { name }, status: { images, flavors, zones, defaultReplicas } = {} }) => ({
      name,
      images,
      flavors,
      zones,
      defaultReplicas,
    })),
  };
}
