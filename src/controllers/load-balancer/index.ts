import { driverBalancerKind, type LoadBalancer, LoadBalancers, passesThrough } from "../../api/load-balancer.js";
import { clusterRef, clusterSelector, finalizer } from "../../api/names.js";
import { pollMs } from "../../api/provider.js";
import { waiting } from "../../domain/reasons/index.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import type { Condition } from "../../kube/objects/conditions.js";
import { isDeleting, timestamp } from "../../kube/objects/objects.js";
import { CloudError } from "../../providers/drivers.js";
import type { Owned } from "../clouds.js";
import {
  type Context,
  listMachines,
  releaseIfOrphaned,
  requireOwners,
  waitUntilSaved,
  whyPartPaused,
} from "../context.js";
import { remove } from "../removal.js";
import { type BalancerStep, chosen, decide, type SeenBalancer } from "./decide.js";
import { observeRoutes, routedMembers, setRoutes } from "./direct.js";
import { admittedByMembers, findCallers } from "./settings.js";
import { watches } from "./watches.js";

/**
 * Keeps one load balancer at its address, with its DNS names. Nothing else writes to it, and it makes one change at a
 * time.
 */
export function loadBalancerController(context: Context): Reconciler<LoadBalancer, SeenBalancer, BalancerStep> {
  return {
    kind: LoadBalancers,
    finalizer,
    paused: (resource) => whyPartPaused(context.store, resource),
    watches: watches(context),
    settled: (resource) => releaseIfOrphaned(context.store, resource) ?? waitUntilSaved(context.store, resource),
    async observe(resource) {
      const seen = await observe(context, resource);
      return resource.spec.direct && !isDeleting(resource)
        ? { ...seen, direct: await observeRoutes(context, seen) }
        : seen;
    },
    decide,
    act: (step, seen) => act(context, step, seen),
    status,
    // No controller waits for a member that has not passed a check yet, so that need not be written at once.
    decisive: ({ spec, status }) => [
      status?.address,
      status?.allowedSources,
      (status?.members ?? []).filter(({ healthy, draining }) => healthy || draining || spec.service),
    ],
  };
}

/** The cloud itself is asked only if the inventory shows something to do or to wait for. */
async function observe({ store, clouds, now }: Context, resource: LoadBalancer): Promise<SeenBalancer> {
  const { cluster, provider } = requireOwners(store, resource);
  const { id, role } = resource.spec;
  const owned = await clouds.cached(provider, id);
  const isTwin = (other: LoadBalancer) =>
    other.spec.id === id && other.metadata.name !== resource.metadata.name && !isDeleting(other);
  const cached = {
    ...{ now: now(), resource, cluster, provider, owned },
    machines: listMachines(store, cluster, role),
    callers: findCallers(store, resource, cluster, provider),
    hasTwin: store.list(LoadBalancers, clusterSelector(clusterRef(resource))).some(isTwin),
  };
  const { state, againMs } = decide(cached).condition;
  if (state === "ready" && againMs === undefined) return cached;
  const look = async (...kinds: (keyof Owned)[]): Promise<SeenBalancer> => ({
    ...cached,
    owned: await clouds.fetch(provider, id, kinds, driverBalancerKind(cluster)),
  });
  // Most passes only wait for the load balancer or change its members, and need not list its port and records.
  const isRoutine = (seen: SeenBalancer): boolean =>
    !isDeleting(resource) && decide(seen).steps.every((step) => step.do === "set-members" || step.do === "configure");
  const partial = isRoutine(cached) && (await look("balancers"));
  return partial && isRoutine(partial) ? partial : look("ports", "balancers", "records");
}

async function act(context: Context, step: BalancerStep, seen: SeenBalancer): Promise<unknown> {
  if (step.do === "set-routes") return setRoutes(context, step, seen);
  const [{ clouds }, { resource, cluster, provider }] = [context, seen];
  const kind = driverBalancerKind(cluster);
  const [cloud, backend] = [await clouds.open(provider), await clouds.balancerBackend(provider, kind)];
  const { id, network } = resource.spec;
  // With its kind in its tags, an orphan can be swept from where it is.
  const named = {
    name: resource.metadata.name,
    tags: { ...clouds.tags(cluster, id), ...(kind && { balancerKind: kind }) },
  };
  switch (step.do) {
    case "reserve-address":
      return backend.compute
        .createPort({ ...named, network, address: step.address, balancerKind: kind })
        .catch((error) => {
          const isTaken = step.address && error instanceof CloudError && error.kind === "conflict";
          if (!isTaken) throw error;
          return addressTaken(String(step.address), { resource, cluster, provider });
        });
    case "create-balancer":
      return backend.loadBalancers.create({ ...named, ...step.settings, portId: step.portId, kind });
    case "configure":
      return backend.loadBalancers.configure(step.id, step.settings);
    case "create-record":
      return cloud.dns.create({ name: step.name, tags: clouds.tags(cluster, id), address: step.address });
    case "set-members":
      return backend.loadBalancers.setMembers(step.id, step.members);
    default:
      return remove(cloud, step, backend);
  }
}

/**
 * No other address will do, since certificates and users' DNS name it. This is a wait, because a slow create of our own
 * looks the same.
 */
function addressTaken(address: string, seen: Pick<SeenBalancer, "resource" | "cluster" | "provider">): Condition {
  const { resource, cluster, provider } = seen;
  const remade = resource.spec.service
    ? "the Service"
    : cluster.status?.founded
      ? ""
      : "the cluster, which has never run,";
  return {
    ...waiting("AddressTaken", `something else in the cloud holds its address, ${address}`, pollMs(provider)),
    progressDeadlineMs: 60_000,
    advice: `Free that address${remade && `, or delete ${remade} and apply it again`}`,
  };
}

function status(seen: SeenBalancer): LoadBalancer["status"] {
  const { address, balancer } = chosen(seen);
  const { resource, cluster, provider, callers, direct } = seen;
  const isFilteredByMembers = passesThrough(cluster, provider) && !resource.spec.direct;
  const allowedSources = isFilteredByMembers ? admittedByMembers(resource, callers, address) : undefined;
  // A busy balancer may already list a change that it has not yet made.
  if (balancer?.state === "busy") return { address, allowedSources };
  const listed = direct && address ? routedMembers(seen, direct, address) : balancer?.members;
  const drainingSince = (name: string) =>
    seen.resource.status?.members?.find((member) => member.name === name)?.drainingSince ?? timestamp(seen.now);
  const members = listed?.map(({ name, address, draining, healthy }) => ({
    ...{ name, address, draining, healthy },
    drainingSince: draining ? drainingSince(name) : undefined,
  }));
  return { address, allowedSources, members: members?.sort((a, b) => a.name.localeCompare(b.name)) };
}
