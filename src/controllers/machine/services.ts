// How a retired worker leaves the load balancers of its cluster's Services. They drain it; it only waits for them.
import { type LoadBalancer, LoadBalancers } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { clusterRef, clusterSelector } from "../../api/names.js";
import { takesServices } from "../../domain/machines.js";
import { waiting } from "../../domain/reasons/index.js";
import { rest } from "../../kube/controller/reconcile.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { Context } from "../context.js";
import type { SeenMachine } from "./observe.js";
import type { Next } from "./steps.js";

/** How long requests that pass through a worker have to finish, after it was last sent a connection. */
export const connectionGraceMs = 15_000;

/** A retired worker's place in one Service's load balancer. */
export interface ServicePlace {
  service: string;
  healthy: boolean;
  /** Missing while it is still sent new connections. */
  drainingSince?: number;
  /** No other worker can take its connections until its pods have moved, so waiting for one would never end. */
  irreplaceable: boolean;
}

type Seen = { now: number; servicePlaces?: ServicePlace[] };

export async function observeServicePlaces(
  { store, clouds }: Context,
  { machine, provider, server }: SeenMachine,
): Promise<ServicePlace[]> {
  if (machine.spec.role !== "worker" || !machine.spec.retire) return [];
  const parts = clusterSelector(clusterRef(machine));
  const successors = store
    .list(Machines, parts)
    .filter((other) => other.spec.role === "worker" && takesServices(other));
  const names = successors.map(({ metadata }) => metadata.name);
  const places = store.list(LoadBalancers, parts).map(async (balancer) => {
    const { balancers } = await clouds.cached(provider, balancer.spec.id);
    const inCloud = server?.state === "running" ? balancers.flatMap(({ members }) => members) : [];
    return placeIn(balancer, machine.metadata.name, names, inCloud) ?? [];
  });
  return (await Promise.all(places)).flat();
}

/** `inCloud` counts too, since a load balancer takes a worker in before it reports so. */
export function placeIn(
  balancer: LoadBalancer,
  worker: string,
  successors: string[],
  inCloud: { name: string; healthy: boolean; drainingSince?: string }[] = [],
): ServicePlace | undefined {
  const { service } = balancer.spec;
  const members = balancer.status?.members ?? [];
  const member = [...members, ...inCloud].find(({ name }) => name === worker);
  if (!service || !member || isDeleting(balancer)) return undefined;
  const relieved = members.some(({ name, healthy }) => healthy && successors.includes(name));
  return {
    service: `${service.namespace}/${service.name}`,
    healthy: member.healthy,
    drainingSince: member.drainingSince ? Date.parse(member.drainingSince) : undefined,
    irreplaceable: member.healthy && (service.onlyLocalPods ? !relieved : successors.length === 0),
  };
}

/** Before it is drained of pods. */
export function stopServiceConnections({ servicePlaces = [] }: Seen): Next {
  const serving = servicePlaces.find(({ drainingSince, irreplaceable }) => !drainingSince && !irreplaceable);
  return serving && awaiting(serving, "to stop sending it connections");
}

/** Before it is powered off. Connections pass through a worker even when it runs none of the Service's pods. */
export function finishServiceConnections({ servicePlaces = [], now }: Seen): Next {
  const leftMs = ({ drainingSince = 0 }: ServicePlace) => drainingSince + connectionGraceMs - now;
  const busy = servicePlaces.find((place) => leftMs(place) > 0);
  return busy && awaiting(busy, "to finish its connections", leftMs(busy));
}

/** Before its address is given up, since the next to have it may be another cluster's worker. */
export function leaveServices({ servicePlaces: [place] = [] }: Seen): Next {
  return place && awaiting(place, "to drop it");
}

function awaiting({ service }: ServicePlace, what: string, againMs?: number): Next {
  return rest(waiting("Draining", `waiting for the load balancer of the Service ${service} ${what}`, againMs));
}
