import { Backups } from "../../api/backup.js";
import { Clusters } from "../../api/cluster.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { finalizer, labels } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { claimsOf, formatMemory, totalOf } from "../../api/quota.js";
import { KeptVolumeSets } from "../../api/storage-tenant.js";
import { type Tenant, Tenants } from "../../api/tenant.js";
import type { Store } from "../../kube/client/store.js";
import { ignore } from "../../kube/client/transport.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { Namespaces } from "../../kube/objects/kinds.js";
import type { Kind } from "../../kube/objects/objects.js";
import { write } from "../writes.js";
import { accessKinds, ClusterRoleBindings, ClusterRoles, grantsOf, RoleBindings, readerPrefix } from "./access.js";
import { decide, type SeenTenant, type TenantStep } from "./decide.js";

/** What its store must hold, besides Sendan's own kinds. */
export const tenantKinds: Kind[] = [Namespaces, ...accessKinds];

/** Keeps a Tenant's namespace and its members' rights, and reports what it uses. It needs no cloud. */
export function tenantController(
  store: Store,
  wake: (key: string) => void,
): Reconciler<Tenant, SeenTenant, TenantStep> {
  wakeOnChanges(store, wake);
  return {
    kind: Tenants,
    finalizer,
    observe: (tenant) => observe(store, tenant),
    decide,
    act: (step, { tenant }) => act(store, step, tenant),
    status,
  };
}

function wakeOnChanges(store: Store, wake: (key: string) => void): void {
  const ifTenant = (name = ""): void => {
    if (store.get(Tenants, { name })) wake(name);
  };
  const inNamespace: Kind[] = [Clusters, Backups, LoadBalancers, RoleBindings];
  for (const kind of inNamespace) {
    store.onChange(kind, ({ metadata }, { before, gone }) => {
      // RoleBindings have no generation. Of the others, only the spec counts.
      const isStatus =
        !gone && metadata.generation !== undefined && metadata.generation === before?.metadata.generation;
      if (!isStatus) ifTenant(metadata.namespace);
    });
  }
  for (const kind of [ClusterRoles, ClusterRoleBindings])
    store.onChange(kind, ({ metadata }) => ifTenant(metadata.name.split(readerPrefix)[1]));
  store.onChange(KeptVolumeSets, ({ spec }) => ifTenant(spec.namespace));
  store.onChange(Namespaces, ({ metadata }) => ifTenant(metadata.name));
  // The webhook writes reservations to the status, which alone would wake nobody.
  store.onChange(Tenants, ({ metadata, status }) => status?.reservations && ifTenant(metadata.name));
  store.onChange(Providers, () => {
    for (const { metadata } of store.list(Tenants)) wake(metadata.name);
  });
}

function observe(store: Store, tenant: Tenant): SeenTenant {
  const namespace = tenant.metadata.name;
  const clusters = store.list(Clusters, { namespace });
  return {
    now: Date.now(),
    tenant,
    namespace: store.get(Namespaces, { name: namespace }),
    grants: grantsOf(tenant).map((grant) => ({ ...grant, found: store.get(grant.kind, grant.wanted.metadata) })),
    clusters,
    stored: claimsOf(clusters, store.list(Backups, { namespace }), store.list(Providers)),
    providers: tenant.spec.providers.flatMap((name) => store.get(Providers, { name }) ?? []),
    keptVolumeSets: store.list(KeptVolumeSets).filter(({ spec }) => spec.namespace === namespace).length,
    loadBalancers: store.list(LoadBalancers, { namespace, labels: { [labels.role]: "worker" } }).length,
  };
}

function act(store: Store, step: TenantStep, { metadata }: Tenant): Promise<unknown> {
  switch (step.do) {
    case "create":
    case "update":
    case "delete":
      return write(store, step);
    case "release-reservations": {
      // One that was made meanwhile must not be lost. Its arrival brings another pass.
      const reservations = step.keep.length > 0 ? step.keep : null;
      const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { reservations } };
      return store.patch(Tenants, metadata, patch, "status").catch(ignore(409));
    }
  }
}

function status({ stored, providers, loadBalancers }: SeenTenant): Tenant["status"] {
  const { memoryMiB, ...counts } = totalOf(stored);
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
