import { clusterId } from "../../api/cluster.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { initiatorName } from "../../providers/storage.js";
import type { SeenMachine } from "./observe.js";

/**
 * Why a node may not take pods yet, if it may not. Only workers wait for a backend that is in trouble: the control plane
 * and the ingress need no volumes to heal.
 */
export function accessBlocker({ machine, cluster, provider, storage }: SeenMachine): string | undefined {
  const isListed = storage?.status?.initiators?.includes(initiatorName(clusterId(cluster), machine.metadata.name));
  if (!provider.spec.storage || isListed) return undefined;
  const waitingFor = "waiting for its name to be on the storage access list";
  const condition = storage && currentCondition(storage);
  if (condition?.state === "ready") return waitingFor;
  return machine.spec.role === "worker"
    ? `${waitingFor}: ${condition?.message ?? "it has no StorageTenant"}`
    : undefined;
}
