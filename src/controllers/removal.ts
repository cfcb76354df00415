import type { Appliance, Cloud, Tagged } from "../providers/drivers.js";
import type { Owned } from "./clouds.js";

export interface Removal {
  do: "delete-server" | "delete-balancer" | "delete-record" | "release-address" | "delete-group";
  id: string;
  /** Set for what belongs to a load balancer of another kind than the cloud's own. */
  balancerKind?: string;
  say: string;
}

/** The steps that delete these cloud resources. An address goes once nothing stands on it, and a group last. */
export function removalSteps(owned: Partial<Owned>): Removal[] {
  const { servers = [], balancers = [], records = [], ports = [], groups = [] } = owned;
  const step = (action: Removal["do"], what: string) => (resource: Tagged) => ({
    do: action,
    id: resource.id,
    balancerKind: resource.tags.balancerKind,
    say: `deleted the ${what} ${resource.name}`,
  });
  return [
    ...records.map(step("delete-record", "DNS record")),
    ...balancers.map(step("delete-balancer", "load balancer")),
    ...servers.map(step("delete-server", "server")),
    ...ports.map(step("release-address", "port")),
    ...groups.map(step("delete-group", "security group")),
  ];
}

/** `backend` has the load balancers of the step's kind, and their addresses. */
export function remove(cloud: Cloud, step: Removal, backend: Appliance = cloud): Promise<void> {
  switch (step.do) {
    case "delete-record":
      return cloud.dns.delete(step.id);
    case "delete-balancer":
      return backend.loadBalancers.delete(step.id);
    case "delete-server":
      return cloud.compute.deleteServer(step.id);
    case "release-address":
      return backend.compute.deletePort(step.id);
    case "delete-group":
      return cloud.securityGroups.delete(step.id);
  }
}
