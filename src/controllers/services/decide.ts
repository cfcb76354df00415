import { isDeepStrictEqual } from "node:util";
import type { Cluster } from "../../api/cluster.js";
import type { LoadBalancer } from "../../api/load-balancer.js";
import { finalizer, labels } from "../../api/names.js";
import { balancerId, isOurs, wantedSpec, whyUnsupported } from "../../domain/services/request.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { ready } from "../../kube/objects/conditions.js";
import type { Service } from "../../kube/objects/kinds.js";
import { createdAt, isDeleting, namespacedName } from "../../kube/objects/objects.js";
import { answerTo, type Report, statusUpdate } from "./answer.js";

export interface SeenServices {
  now: number;
  cluster: Cluster;
  /** As the cluster's API has them. While it cannot be reached, nothing is decided. */
  services: Service[];
  /** The load balancers of Services in all of the tenant's clusters. */
  balancers: LoadBalancer[];
  quota?: number;
}

export type ServiceStep = { say?: string } & (
  | { do: "request-load-balancer" | "release-load-balancer"; balancer: LoadBalancer }
  | { do: "update-load-balancer"; balancer: LoadBalancer; spec: LoadBalancer["spec"] }
  | ({ do: "report" } & Report)
);

/** So that a pass ends well within its deadline, however many Services wait. */
const reportsPerPass = 20;

export function decide(seen: SeenServices): Decision<ServiceStep> {
  const { cluster, balancers, quota = Infinity, now } = seen;
  const services = seen.services.toSorted((a, b) => createdAt(a) - createdAt(b));
  const own = balancers.filter(({ spec }) => spec.cluster === cluster.metadata.name);
  // A create with an unknown outcome can make two for one Service. The older counts.
  const living = own.filter((balancer) => !isDeleting(balancer)).toSorted((a, b) => createdAt(a) - createdAt(b));
  const findBalancer = (service: Service) => {
    const id = balancerId(cluster, service);
    return living.find(({ spec }) => spec.id === id);
  };
  const wanted = services
    .filter(isOurs)
    .map((service) => ({ service, spec: wantedSpec(cluster, service), balancer: findBalancer(service) }))
    // A hosted control plane gives its own a name.
    .map((one) => ({ ...one, spec: { ...one.spec, hostnames: one.balancer?.spec.hostnames ?? [] } }))
    .filter(({ spec }) => spec.listeners.length > 0);

  const unwanted = living.filter((balancer) => !wanted.some((one) => one.balancer === balancer));
  if (unwanted.length > 0) return take(...unwanted.map(release));

  const updates = wanted.flatMap(({ spec, balancer }): ServiceStep[] =>
    balancer && !isDeepStrictEqual(balancer.spec, spec) ? [{ do: "update-load-balancer", balancer, spec }] : [],
  );
  if (updates.length > 0) return take(...updates);

  // One that is still being deleted has the ID that the new one would have.
  const next = wanted.find(
    ({ service, spec }) => !whyUnsupported(service) && !own.some((it) => it.spec.id === spec.id),
  );
  const isFull = balancers.length >= quota;
  if (next && !isFull) return take(request(seen, next.service, next.spec));

  const figures = `the Tenant ${cluster.metadata.namespace} may have ${quota} load balancers, and has ${balancers.length}`;
  const overQuota = isFull ? `${figures}. Delete another Service, or ask for a larger quota.` : undefined;
  const reports = services.flatMap(
    (service) => statusUpdate(service, answerTo(service, findBalancer(service), overQuota), now) ?? [],
  );
  if (reports.length > 0)
    return take(...reports.slice(0, reportsPerPass).map((it) => ({ do: "report" as const, ...it })));
  return rest(ready(`${living.length} of ${services.filter(isOurs).length} Services have a load balancer`));
}

/**
 * It takes the lowest free number in the tenant's namespace. Two clusters that reach for the last of a quota thus ask
 * for the same name, and the API server gives it to one.
 */
function request({ cluster, balancers }: SeenServices, service: Service, spec: LoadBalancer["spec"]): ServiceStep {
  const taken = new Set(balancers.map(({ metadata }) => metadata.name));
  let number = 1;
  while (taken.has(`service-${number}`)) number++;
  const metadata = {
    name: `service-${number}`,
    namespace: cluster.metadata.namespace,
    labels: { [labels.cluster]: spec.cluster, [labels.role]: spec.role },
    finalizers: [finalizer],
  };
  const say = `asked for the load balancer ${metadata.name}, for the Service ${namespacedName(service.metadata)}`;
  return { do: "request-load-balancer", balancer: { metadata, spec }, say };
}

function release(balancer: LoadBalancer): ServiceStep {
  const say = `gave up the load balancer ${balancer.metadata.name}, which no Service asks for`;
  return { do: "release-load-balancer", balancer, say };
}
