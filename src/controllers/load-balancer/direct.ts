// etcd's load balancer where the cloud has only its address. The manager checks the members, and each control-plane
// machine routes to them. Other controllers see the same status as from a cloud's.
import { LoadBalancers } from "../../api/load-balancer.js";
import { balancerOfRole, partName } from "../../api/names.js";
import { pollMs } from "../../api/provider.js";
import { type EtcdRoutes, routesDigest } from "../../bootstrap/etcd-routes.js";
import { waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, ready } from "../../kube/objects/conditions.js";
import type { Balancer } from "../../providers/drivers.js";
import type { Context } from "../context.js";
import type { SeenBalancer } from "./decide.js";
import { askingMembers, maySoonPass } from "./members.js";

export interface SeenRoutes {
  /** The addresses of the members that follow a leader. */
  healthy: string[];
  /** The control-plane machines that may be running. */
  routers: Router[];
}

interface Router {
  name: string;
  address: string;
  /** Of its routes. Missing if it does not answer. */
  digest?: string;
  /** The API's load balancer sends it clients. */
  serves: boolean;
}

export type RoutesStep = { do: "set-routes"; routers: Router[]; routes: EtcdRoutes };

export async function observeRoutes({ store, workloadClusters }: Context, seen: SeenBalancer): Promise<SeenRoutes> {
  const { resource, cluster, machines, callers } = seen;
  // No machine boots before the API has an address.
  if (!cluster.status?.endpoints?.api) return { healthy: [], routers: [] };
  const { etcd } = await workloadClusters.of(cluster);
  const name = partName(cluster.metadata.name, balancerOfRole["control-plane"]);
  const front = store.get(LoadBalancers, { ...cluster.metadata, name })?.status?.members ?? [];
  const asked = callers.machines.flatMap(({ metadata: { name }, status }) => {
    const address = status?.health === "dead" ? undefined : status?.address;
    const serves = front.some((member) => member.name === name && member.healthy);
    return address ? etcd.routesAt(address).then((digest) => ({ name, address, digest, serves })) : [];
  });
  const members = [...(resource.status?.members ?? []), ...askingMembers(machines, resource.status?.members ?? [])];
  const [state, routers] = await Promise.all([
    etcd.state([...new Set(members.map(({ address }) => address))]),
    Promise.all(asked),
  ]);
  return { healthy: state.members.filter(({ healthy }) => healthy).map(({ address }) => address), routers };
}

function withHealth(
  members: Omit<Balancer["members"][number], "healthy">[],
  { healthy }: SeenRoutes,
): Balancer["members"] {
  return members.map((member) => ({ ...member, healthy: healthy.includes(member.address) }));
}

function plan({ resource, machines }: SeenBalancer, direct: SeenRoutes, address: string) {
  const members = withHealth(askingMembers(machines, resource.status?.members ?? []), direct);
  const staying = members.filter(({ draining }) => !draining);
  const passing = staying.filter(({ healthy }) => healthy);
  // In an election, or while the manager is cut off, no member passes. API servers must not lose etcd for that.
  const routes: EtcdRoutes = {
    address,
    serving: (passing.length > 0 ? passing : staying).map((member) => member.address),
    draining: members.filter(({ draining }) => draining).map((member) => member.address),
  };
  const behind = direct.routers.filter(({ digest }) => digest !== routesDigest(routes));
  // A silent machine that has no clients must not hold up etcd's healing. It gets the routes once it answers.
  return { members, routes, behind, awaited: behind.filter(({ digest, serves }) => digest || serves) };
}

/** A change shows only once the API servers follow it, since a member is removed or a restore begun on that word. */
export function routedMembers(seen: SeenBalancer, direct: SeenRoutes, address: string): Balancer["members"] {
  const { members, awaited } = plan(seen, direct, address);
  return awaited.length > 0 ? withHealth(seen.resource.status?.members ?? [], direct) : members;
}

export function decideRoutes(seen: SeenBalancer, direct: SeenRoutes, address: string): Decision<RoutesStep> {
  const { members, routes, behind, awaited } = plan(seen, direct, address);
  const answering = behind.filter(({ digest }) => digest);
  if (answering.length > 0) return take({ do: "set-routes", routers: answering, routes });
  if (awaited.length > 0) return rest(unrouted(awaited));

  const healthy = members.filter((member) => member.healthy).length;
  const isChanging =
    behind.length > 0 ||
    (healthy < members.length && seen.machines.some((machine) => maySoonPass(machine, members, seen.now)));
  const message = `${healthy} of ${members.length} members are healthy, and API servers call them directly`;
  return rest(ready(message, pollMs(seen.provider) / (isChanging ? 8 : 1)));
}

export async function setRoutes(
  { workloadClusters }: Context,
  { routers, routes }: RoutesStep,
  { cluster }: SeenBalancer,
): Promise<Condition | undefined> {
  const { etcd } = await workloadClusters.of(cluster);
  const taken = await Promise.all(routers.map(({ address }) => etcd.setRoutes(address, routes)));
  return taken.every(Boolean) ? undefined : unrouted(routers.filter((_, index) => !taken[index]));
}

function unrouted(routers: Router[]): Condition {
  const names = routers.map(({ name }) => name).join(", ");
  return waiting("NoEtcdRoutes", `waiting for ${names} to take the routes to etcd's members`, 2000);
}
