import type { Cluster } from "../../api/cluster.js";
import { type LoadBalancer, LoadBalancers } from "../../api/load-balancer.js";
import { type Machine, Machines } from "../../api/machine.js";
import { type MachinePool, MachinePools } from "../../api/machine-pool.js";
import { balancerOfRole, partName } from "../../api/names.js";
import type { Provider } from "../../api/provider.js";
import { type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import { healthyLeader } from "../../domain/quorum.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { Port, Server } from "../../providers/drivers.js";
import type { EtcdState, Joiner, WorkloadNode, WorkloadPod } from "../../workload-cluster/workload-cluster.js";
import type { Owned } from "../clouds.js";
import { askEtcd, type Context, listMachines, requireOwners } from "../context.js";
import { hasUnfencedApiServer, machinesToFence } from "./restore-fence.js";
import { observeServicePlaces, type ServicePlace } from "./services.js";

type Member = NonNullable<NonNullable<LoadBalancer["status"]>["members"]>[number];

export interface SeenMachine {
  now: number;
  machine: Machine;
  cluster: Cluster;
  provider: Provider;
  storage?: StorageTenant;
  port?: Port;
  server?: Server;
  /** The extra ports and servers, if a create with an unknown outcome was repeated. */
  duplicates: Pick<Owned, "ports" | "servers">;
  /** Missing for a worker, and while the load balancer has not reported. */
  balancer?: { member?: Member; allDraining?: boolean };
  /** Set only for a retired worker. */
  servicePlaces?: ServicePlace[];
  /** The cloud has no such server, and yet its kubelet or etcd answers. */
  answersThoughGone?: boolean;
  /** Why the cluster's API cannot be asked, if so. */
  unreachable?: string;
  node?: WorkloadNode;
  join?: { mayJoin: boolean; awaitsCertificate: boolean };
  /** What its pool says of its drain. A pool that is asleep gives up all of its machines. */
  pool?: Pick<MachinePool["spec"], "asleep" | "strategy">;
  /** Set only while its Node is being drained. */
  pods?: WorkloadPod[];
  /** Only while the machine is stopped, or joins or leaves the etcd cluster that holds the present data. */
  etcd?: EtcdState;
  /** With `etcd`: too few members answer to elect a leader. */
  lacksQuorum?: boolean;
  /** On an etcd machine: a restore has replaced its data. */
  superseded?: boolean;
  /** On an etcd machine: the load balancer still leads to data that a restore has replaced. */
  balancerLeadsToOldData?: boolean;
  /** On a restored etcd machine: an API server runs that must not read its data. */
  hasUnfencedApiServer?: boolean;
  /** It is such an API server. */
  mustBeFenced?: boolean;
}

export async function observe(context: Context, machine: Machine): Promise<SeenMachine> {
  const owners = requireOwners(context.store, machine);
  const { ports, servers } = await ownedBy(context, machine, owners);
  const address = machine.status?.address ?? (ports.find(({ id }) => id === servers[0]?.portId) ?? ports[0])?.address;
  const port = ports.find((candidate) => candidate.address === address);
  const server =
    servers.find(({ id }) => id === machine.status?.serverId) ?? servers.find(({ portId }) => portId === port?.id);
  const seen: SeenMachine = {
    now: context.now(),
    machine,
    ...owners,
    storage: context.store.get(StorageTenants, owners.cluster.metadata),
    port,
    server,
    duplicates: {
      ports: ports.filter((other) => other !== port),
      servers: servers.filter((other) => other !== server),
    },
  };
  if (isDeleting(owners.cluster)) return seen;

  const inside = await (machine.spec.role === "etcd" ? observeEtcd(context, seen) : observeNode(context, seen));
  const members = findBalancer(context, machine)?.status?.members;
  return {
    ...seen,
    ...inside,
    mustBeFenced: machinesToFence(context, owners.cluster).some(({ spec }) => spec.id === machine.spec.id),
    servicePlaces: await observeServicePlaces(context, seen),
    balancer: members && {
      member: members.find(({ name }) => name === machine.metadata.name),
      allDraining: members.length > 0 && members.every(({ draining }) => draining),
    },
  };
}

/**
 * A server that is starting or running is read from the inventory, since nothing is made or destroyed on that word
 * alone. Anything else is asked of the cloud itself.
 */
async function ownedBy(
  { clouds }: Context,
  { spec, status }: Machine,
  { provider, cluster }: { cluster: Cluster; provider: Provider },
): Promise<Owned> {
  const known = await clouds.cached(provider, spec.id);
  const [server, ...duplicates] = known.servers;
  const isUp = server?.state === "running" || (server?.state === "starting" && !spec.retire);
  const [port] = known.ports;
  const isWhole = duplicates.length === 0 && known.ports.length === 1 && server?.portId === port?.id;
  if (isUp && isWhole && !isDeleting(cluster)) return known;
  if (!server && known.ports.length === 1 && !status?.joined && !spec.retire && !isDeleting(cluster)) {
    const owned = await clouds.fetch(provider, spec.id, ["servers"]);
    if (owned.servers.length === 0 && (status?.address ?? port?.address) === port?.address) return owned;
  }
  return clouds.fetch(provider, spec.id, ["ports", "servers"]);
}

async function observeNode(context: Context, seen: SeenMachine): Promise<Partial<SeenMachine>> {
  const { machine, cluster, server } = seen;
  const workloadCluster = await context.workloadClusters.of(cluster);
  const unreachable = workloadCluster.unreachable();
  if (unreachable) return { unreachable };

  const { name } = machine.metadata;
  const retiring = machine.spec.retire !== undefined;
  // Whether a node is cordoned, or there at all, decides whether its pods may be cut off: that is not left to a cache.
  const node = retiring ? await workloadCluster.nodes.fetch(name) : workloadCluster.nodes.get(name);
  return {
    node,
    pool: context.store.get(MachinePools, { ...machine.metadata, name: machine.spec.pool })?.spec,
    join: workloadCluster.nodes.joinState(joinIdentity(seen)),
    pods: node && retiring ? await workloadCluster.nodes.pods(name) : undefined,
    answersThoughGone: !server && node !== undefined && (await workloadCluster.nodes.answers(name)),
  };
}

async function observeEtcd(context: Context, seen: SeenMachine): Promise<Partial<SeenMachine>> {
  const { machine, cluster, provider, server } = seen;
  const { store } = context;
  const { spec, status } = machine;
  if (spec.template.restore !== cluster.status?.restore?.id) return { superseded: true };
  const isStopped = server?.state === "stopped" || server?.state === "failed";
  if (server && !isStopped && status?.joined && status.balancer && !spec.retire) return {};
  // Asking a founder that has no server yet would only wait for the deadline.
  if (!server && spec.founder && !status?.joined) return {};

  const etcd = await askEtcd(context, cluster);
  const holdsOtherData = (other?: Machine): boolean => other?.spec.template.restore !== spec.template.restore;
  const members = findBalancer(context, machine)?.status?.members ?? [];
  const voters = listMachines(store, cluster, "etcd").filter((other) => other.status?.joined && !holdsOtherData(other));
  const answering = voters.filter((voter) => etcd.answering.includes(voter.status?.address ?? ""));
  return {
    etcd,
    lacksQuorum: !healthyLeader(etcd) && answering.length <= voters.length / 2,
    answersThoughGone: !server && status?.joined && etcd.answering.includes(status.address ?? ""),
    hasUnfencedApiServer: await hasUnfencedApiServer(context, cluster, provider),
    balancerLeadsToOldData:
      listMachines(store, cluster, "etcd").some((other) => other.status?.balancer && holdsOtherData(other)) ||
      members.some(({ name }) => holdsOtherData(store.get(Machines, { namespace: machine.metadata.namespace, name }))),
  };
}

function findBalancer({ store }: Context, { metadata, spec }: Machine): LoadBalancer | undefined {
  if (spec.role === "worker") return undefined;
  return store.get(LoadBalancers, {
    namespace: metadata.namespace,
    name: partName(spec.cluster, balancerOfRole[spec.role]),
  });
}

export function machineAddress({ machine, port }: SeenMachine): string | undefined {
  return machine.status?.address ?? port?.address;
}

export function joinIdentity(seen: SeenMachine): Joiner {
  const { metadata, spec } = seen.machine;
  return {
    name: metadata.name,
    address: machineAddress(seen) ?? "",
    id: spec.id,
  };
}
