import { ports } from "../../bootstrap/ports.js";
import type { Moment } from "./clock.js";
import {
  type Database,
  type DatabaseMember,
  type HostedPlane,
  type HostedPod,
  isUp,
  type SimBalancer,
  type SimCluster,
  type SimServer,
} from "./state.js";

/** One cluster at one moment: who runs, and who can reach whom. */
export class Scene {
  #byAddress?: Map<string, SimServer>;
  #byName?: Map<string, SimServer>;

  constructor(
    readonly moment: Moment,
    readonly cluster: SimCluster,
    readonly servers: SimServer[],
    readonly balancers: SimBalancer[],
    readonly newId: (prefix: string) => string,
    /** The cluster that runs its control plane as pods, if one does. */
    readonly host?: Scene,
  ) {}

  get plane(): HostedPlane | undefined {
    return this.host?.cluster.planes?.[this.cluster.id];
  }

  serverAt(address: string): SimServer | undefined {
    this.#byAddress ??= new Map(this.servers.map((server) => [server.address, server]));
    return this.#byAddress.get(address) ?? this.plane?.volumes.find((volume) => volume.address === address);
  }

  serverNamed(name: string): SimServer | undefined {
    this.#byName ??= new Map(this.servers.map((server) => [server.name, server]));
    return this.#byName.get(name);
  }

  runs(member: DatabaseMember): boolean {
    const server = this.serverAt(member.address);
    return isUp(server) && server.id === member.serverId;
  }

  hasQuorum({ members }: Database): boolean {
    const voters = members.filter(({ learner }) => !learner);
    return voters.filter((member) => this.runs(member)).length > voters.length / 2;
  }

  /** The etcd cluster of which a member answers at this address. */
  databaseAt(address: string): Database | undefined {
    return this.cluster.databases.find(({ members }) =>
      members.some((member) => member.address === address && this.runs(member)),
    );
  }

  kubeletRuns(name: string): boolean {
    const server = this.serverNamed(name);
    return isUp(server) && server.trouble !== "kubelet-stopped" && server.kubelet === "registered";
  }

  /** The running servers that new connections to this port are sent to. */
  behind(port: number): SimServer[] {
    const members = this.balancers.find((balancer) => balancer.port === port)?.members ?? [];
    return members
      .filter(({ healthy, draining }) => healthy && !draining)
      .map(({ address }) => this.serverAt(address))
      .filter(isUp);
  }

  /** The pods of a hosted control plane whose API servers take requests. */
  get apiPods(): HostedPod[] {
    return this.plane?.pods.filter(({ workload, ready }) => ready && workload.startsWith("api")) ?? [];
  }

  /** The etcd cluster of a hosted pod, if it has a leader. A restore gives both workloads the same new suffix. */
  databaseBehind(pod: HostedPod): Database | undefined {
    const set = pod.workload.replace("api", "etcd");
    return this.cluster.databases.find(({ workload, leader }) => leader && workload === set);
  }

  /** The load balancer in front of its API. A hosted cluster's is its host's. */
  get apiBalancer(): SimBalancer | undefined {
    const wanted = this.plane?.nodePort ?? ports.api;
    return (this.host ?? this).balancers.find(({ port }) => port === wanted);
  }

  /** The etcd clusters that a machine's API server is led to, by its own routes or else by the load balancer. */
  databasesFrom({ etcdRoutes }: SimServer): Database[] {
    const addresses = etcdRoutes?.serving ?? this.behind(ports.etcdClients).map(({ address }) => address);
    return addresses.flatMap((address) => this.databaseAt(address) ?? []);
  }

  /** The etcd cluster that API servers get through to. */
  get database(): Database | undefined {
    if (this.plane) return this.apiPods.map((pod) => this.databaseBehind(pod)).find(Boolean);
    const balanced = this.behind(ports.etcdClients).flatMap(({ address }) => this.databaseAt(address) ?? []);
    const routed = this.behind(ports.api).flatMap((server) => (server.etcdRoutes ? this.databasesFrom(server) : []));
    return [...balanced, ...routed].find(({ leader }) => leader);
  }

  /** The etcd cluster behind the API, if the API answers. */
  get served(): Database | undefined {
    return (this.host ?? this).behind(this.plane?.nodePort ?? ports.api).length > 0 ? this.database : undefined;
  }
}
