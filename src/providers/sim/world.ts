import { type Clock, wallClock } from "../../time.js";
import type { DnsRecord, Port, SecurityGroup } from "../drivers.js";
import { advanceBalancer } from "./balancers.js";
import { defaultTimings, Moment, type Timings } from "./clock.js";
import { advanceEtcd } from "./etcd.js";
import { Feed } from "./feed.js";
import { advancePlane } from "./hosted-pods.js";
import { advanceNodes } from "./nodes.js";
import { advancePods } from "./pods.js";
import { Scene } from "./scene.js";
import { isUp, type SimBalancer, type SimCluster, type SimServer } from "./state.js";
import { Table } from "./table.js";

export interface Settings {
  project: string;
  /** Numbers every ID, so that a run can be repeated exactly. */
  lastId: number;
  lastAddress: { front: number; back: number };
  noValidHost: boolean;
  badImages: string[];
}

export interface SavedWorld {
  settings: Settings;
  ports: Port[];
  groups: SecurityGroup[];
  servers: SimServer[];
  balancers: SimBalancer[];
  records: DnsRecord[];
  clusters: SimCluster[];
}

export interface WorldOptions {
  clock?: Clock;
  timings?: Partial<Timings>;
  project?: string;
  saved?: SavedWorld;
}

/**
 * A cloud, and the clusters on it, in memory. A cluster is looked at only when something is done to it or one of its
 * deadlines comes, so the cost of a change does not grow with the fleet, and a fleet at rest costs nothing.
 */
export class World {
  readonly clock: Clock;
  readonly timings: Timings;
  readonly settings: Settings;
  readonly ports: Table<Port>;
  readonly groups: Table<SecurityGroup>;
  readonly servers: Table<SimServer>;
  readonly balancers: Table<SimBalancer>;
  readonly records: Table<DnsRecord>;
  readonly feed: Feed;
  /** Goes up with every change. */
  revision = 0;
  readonly #clusters: Map<string, SimCluster>;
  /** The ID of each hosted cluster's host. */
  readonly #hosts = new Map<string, string>();
  readonly #timers = new Map<string, () => void>();

  constructor({ clock = wallClock, timings, project = "sim", saved }: WorldOptions = {}) {
    this.clock = clock;
    this.timings = { ...defaultTimings, ...timings };
    const fresh = { project, lastId: 0, lastAddress: { front: 0, back: 0 }, noValidHost: false, badImages: [] };
    this.settings = saved?.settings ?? fresh;
    this.ports = new Table("port", saved?.ports);
    this.groups = new Table("security group", saved?.groups);
    this.servers = new Table("server", saved?.servers);
    this.balancers = new Table("load balancer", saved?.balancers);
    this.records = new Table("DNS record", saved?.records);
    this.feed = new Feed(clock);
    this.#clusters = new Map(saved?.clusters.map((cluster) => [cluster.id, cluster]));
    for (const cluster of this.#clusters.values()) this.#noteHosted(cluster);
    for (const id of this.#clusters.keys()) this.advance(id);
  }

  readonly newId = (prefix: string): string => {
    this.revision++;
    return `${prefix}-${++this.settings.lastId}`;
  };

  /** Resources with no `cluster` tag count as one cluster, whose ID is empty. */
  scene(id = ""): Scene {
    const cluster = this.#clusters.get(id) ?? { id, databases: [], deprecatedApis: {} };
    const servers = this.servers.having("cluster", id || undefined);
    const balancers = this.balancers.having("cluster", id || undefined);
    const host = this.#hosts.has(id) ? this.scene(this.#hosts.get(id)) : undefined;
    return new Scene(new Moment(this.clock.now(), this.timings), cluster, servers, balancers, this.newId, host);
  }

  /** Does something to a cluster, and then all that follows from it. */
  change<T>(id: string | undefined, action: (scene: Scene) => T): T {
    const scene = this.scene(id);
    const result = action(scene);
    this.#settle(scene);
    return result;
  }

  advance(id: string | undefined): void {
    this.#settle(this.scene(id));
  }

  save(): SavedWorld {
    return {
      settings: this.settings,
      ports: this.ports.list(),
      groups: this.groups.list(),
      servers: this.servers.list(),
      balancers: this.balancers.list(),
      records: this.records.list(),
      clusters: [...this.#clusters.values()],
    };
  }

  #noteHosted({ id, planes = {} }: SimCluster): string[] {
    const hosted = Object.keys(planes);
    for (const one of hosted) this.#hosts.set(one, id);
    return hosted;
  }

  /** A hosted control plane runs on its host, and its pods show in the host's API. */
  #settle(scene: Scene): void {
    this.#sweep(scene);
    for (const id of this.#noteHosted(scene.cluster)) this.#sweep(this.scene(id));
  }

  /** Each layer depends only on those before it, so one sweep is enough. */
  #sweep(scene: Scene): void {
    const { cluster, servers, balancers, moment, host, plane } = scene;
    for (const server of servers) advanceServer(moment, server);
    if (plane) advancePlane(scene, plane);
    else advanceEtcd(scene);
    for (const balancer of balancers) advanceBalancer(scene, balancer);
    for (const server of servers) {
      if (server.apiStarted || server.tags.role !== "control-plane" || !isUp(server)) continue;
      if (scene.databasesFrom(server).some(({ leader }) => leader)) server.apiStarted = true;
    }
    advanceNodes(scene);
    const { served } = scene;
    if (served && !served.full) advancePods(scene, served.content);
    // Checks begin to count from the moment that a service starts or stops.
    for (const balancer of balancers) advanceBalancer(scene, balancer);
    this.feed.publish(scene);
    if (host) this.feed.publish(host);
    this.revision++;

    const { id } = cluster;
    if (!scene.plane) this.#hosts.delete(id);
    this.#timers.get(id)?.();
    this.#timers.delete(id);
    if (servers.length + balancers.length > 0 || scene.plane) this.#clusters.set(id, cluster);
    else this.#clusters.delete(id);
    if (moment.next === Infinity) return;
    const cancel = this.clock.after(moment.next - moment.now, () => this.advance(id));
    this.#timers.set(id, cancel);
  }
}

function advanceServer(moment: Moment, server: SimServer): void {
  if (server.state === "starting" && moment.passed("boot", server.since)) {
    Object.assign(server, { state: server.fault ? "failed" : "running", since: moment.now });
  }
  if (server.state === "stopping" && moment.passed("shutdown", server.since)) {
    Object.assign(server, { state: "stopped", since: moment.now });
  }
}
