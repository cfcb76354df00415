import type { Happening } from "../kube/client/store.js";
import type { Service } from "../kube/objects/kinds.js";

/** The condition in which the manager tells a Service's owner how its load balancer stands. */
export const serviceCondition = "sendan.dev/LoadBalancer";

/** A user cluster's Services, as far as they concern the manager. */
export interface ServiceApi {
  /** From memory: those for which `concernsManager` holds. */
  list(): Service[];
  /** Writes the Service's status, if it is still at this version, and an Event if there is one. */
  report(service: Service, event?: Happening): Promise<void>;
}

/** It asks for a load balancer, or did and still carries the manager's answer. */
export function concernsManager({ spec, status }: Service): boolean {
  return spec?.type === "LoadBalancer" || (status?.conditions?.some(({ type }) => type === serviceCondition) ?? false);
}
