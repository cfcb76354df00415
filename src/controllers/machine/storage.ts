// Where storage touches the other controllers.

import { type Cluster, clusterId } from "../../api/cluster.js";
import type { Machine } from "../../api/machine.js";
import { finalizer, partsOf } from "../../api/names.js";
import type { Provider } from "../../api/provider.js";
import { type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { initiatorName } from "../../providers/storage.js";
import type { Need } from "../cluster/steps.js";

/** A Cluster makes its StorageTenant, with the Provider's limits, and never changes it. */
export function storageNeed(seen: { cluster: Cluster; provider?: Provider; storage?: StorageTenant }): Need {
  const { cluster, provider, storage } = seen;
  const { name } = cluster.metadata;
  if (!provider?.spec.storage) return {};
  if (!storage) {
    const metadata = { name, ...partsOf(cluster.metadata), finalizers: [finalizer] };
    const object: StorageTenant = { metadata, spec: { cluster: name, limits: provider.spec.storage.limits } };
    return { steps: [{ do: "create", kind: StorageTenants, object }] };
  }
  const condition = currentCondition(storage);
  return condition.state === "ready" ? {} : { blocker: { ...condition, message: `storage: ${condition.message}` } };
}

/**
 * Why a node may not take pods yet, if it may not. Only workers wait for a backend that is in trouble: the control plane
 * and the ingress need no volumes to heal.
 */
export function accessBlocker(seen: {
  machine: Machine;
  cluster: Cluster;
  provider: Provider;
  storage?: StorageTenant;
}): string | undefined {
  const { machine, cluster, provider, storage } = seen;
  const isListed = storage?.status?.initiators?.includes(initiatorName(clusterId(cluster), machine.metadata.name));
  if (!provider.spec.storage || isListed) return undefined;
  const waitingFor = "waiting for its name to be on the storage access list";
  const condition = storage && currentCondition(storage);
  if (condition?.state === "ready") return waitingFor;
  return machine.spec.role === "worker"
    ? `${waitingFor}: ${condition?.message ?? "it has no StorageTenant"}`
    : undefined;
}
