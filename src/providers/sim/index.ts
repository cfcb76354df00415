import type { ConnectCluster } from "../../workload-cluster/workload-cluster.js";
import type { Cloud } from "../drivers.js";
import { connectCloud, connectGroup } from "../remote/client.js";
import type { Endpoint } from "../remote/endpoint.js";
import { type Drills, drillMethods } from "./faults.js";
import type { Inside } from "./inside.js";
import { simulatedClusters } from "./workload-cluster.js";

/** The drivers of the simulated cloud at this endpoint. */
export function connectSim(endpoint: Endpoint): { cloud: Cloud; connectCluster: ConnectCluster } {
  const inside = {
    ...connectGroup<Pick<Inside, "call">>(endpoint, "inside", { call: true }, { batched: true }),
    // It waits for news, and would hold up the rest of a batch.
    ...connectGroup<Pick<Inside, "changes">>(endpoint, "inside", { changes: true }),
  };
  return { cloud: connectCloud(endpoint, { batched: true }), connectCluster: simulatedClusters(inside) };
}

export function connectDrills(endpoint: Endpoint): Drills {
  return connectGroup<Drills>(endpoint, "drills", drillMethods);
}
