import type { Service } from "../../kube/objects/kinds.js";
import { CloudError } from "../drivers.js";
import type { Faults } from "../remote/faults.js";
import type { MethodList } from "../remote/protocol.js";
import { writable } from "./nodes.js";
import { setService } from "./services.js";
import type { SimServer, Workload } from "./state.js";
import type { World } from "./world.js";

/** What only a simulated cloud can be made to do, and what a cluster's users would. `cluster` is a Cluster's ID. */
export interface Drills {
  /** These three take a server's ID, and `Faults.recover` undoes them. */
  stopKubelet(id: string): Promise<void>;
  fillDisk(id: string): Promise<void>;
  pressMemory(id: string): Promise<void>;
  /** Whether new servers fail for want of a host. */
  setNoValidHost(failing: boolean): Promise<void>;
  /** New servers from these images run, but start no service. */
  setBadImages(images: string[]): Promise<void>;
  /** Keeps a load balancer busy, as someone else's change would. */
  lockBalancer(id: string, milliseconds: number): Promise<void>;
  /** Makes a workload, or replaces the one of its name. */
  deploy(cluster: string, workload: Workload): Promise<void>;
  /** Makes or changes a Service in the namespace `default` or, given no spec, deletes it. */
  setService(cluster: string, name: string, spec?: Service["spec"]): Promise<void>;
  /** These two take the name of a pod of a hosted control plane. */
  crashPod(cluster: string, pod: string, milliseconds: number): Promise<void>;
  loseVolume(cluster: string, pod: string): Promise<void>;
  useDeprecatedApi(cluster: string, api: string, removedInMinor: number): Promise<void>;
  /** Sets the size of etcd's live data, adds to its history and free pages, or raises its alarm. */
  fillDatabase(cluster: string, to: Filling): Promise<void>;
}

interface Filling {
  liveBytes?: number;
  historyBytes?: number;
  freeBytes?: number;
  full?: boolean;
}

export const drillMethods: MethodList<Drills> = {
  stopKubelet: true,
  fillDisk: true,
  pressMemory: true,
  setNoValidHost: true,
  setBadImages: true,
  lockBalancer: true,
  deploy: true,
  setService: true,
  crashPod: true,
  loseVolume: true,
  useDeprecatedApi: true,
  fillDatabase: true,
};

function afflict(world: World, change: Partial<SimServer>): (id: string) => Promise<void> {
  return async (id) => {
    const server = world.servers.require(id);
    world.change(server.tags.cluster, () => Object.assign(server, change));
  };
}

export function simulatedFaults(world: World): Faults {
  return {
    kill: afflict(world, { state: "stopped" }),
    freeze: afflict(world, { trouble: "frozen" }),
    isolate: afflict(world, { trouble: "isolated" }),
    recover: (id) => {
      const wasOff = world.servers.get(id)?.state === "stopped";
      return afflict(world, { trouble: undefined, ...(wasOff && { state: "running" }) })(id);
    },
  };
}

export function simulatedDrills(world: World): Drills {
  const set = (settings: Partial<World["settings"]>): void => {
    Object.assign(world.settings, settings);
    world.revision++;
  };
  return {
    stopKubelet: afflict(world, { trouble: "kubelet-stopped" }),
    fillDisk: afflict(world, { trouble: "disk-pressure" }),
    pressMemory: afflict(world, { trouble: "memory-pressure" }),
    setNoValidHost: async (noValidHost) => set({ noValidHost }),
    setBadImages: async (badImages) => set({ badImages: [...badImages] }),
    async lockBalancer(id, milliseconds) {
      const balancer = world.balancers.require(id);
      Object.assign(balancer, { state: "busy", busyUntil: world.clock.now() + milliseconds });
      world.advance(balancer.tags.cluster);
    },
    deploy: async (cluster, workload) =>
      world.change(cluster, (scene) => {
        const content = writable(scene);
        content.workloads = [...content.workloads.filter(({ name }) => name !== workload.name), { ...workload }];
      }),
    setService: async (cluster, name, spec) =>
      world.change(cluster, (scene) => setService(scene, { namespace: "default", name }, spec)),
    crashPod: async (cluster, name, milliseconds) =>
      world.change(cluster, ({ plane, moment }) => {
        for (const pod of plane?.pods ?? []) if (pod.name === name) pod.crashedUntil = moment.now + milliseconds;
      }),
    loseVolume: async (cluster, name) =>
      world.change(cluster, ({ plane }) => {
        if (!plane) return;
        plane.pods = plane.pods.filter((pod) => pod.name !== name);
        plane.volumes = plane.volumes.filter(({ address }) => address !== name);
      }),
    useDeprecatedApi: async (cluster, api, removedInMinor) =>
      world.change(cluster, (scene) => {
        scene.cluster.deprecatedApis[api] = removedInMinor;
      }),
    fillDatabase: async (cluster, { liveBytes, historyBytes = 0, freeBytes = 0, full }) =>
      world.change(cluster, ({ database }) => {
        if (!database) throw new CloudError("unavailable", `the etcd of ${cluster} does not answer`);
        database.content.bytes = liveBytes ?? database.content.bytes;
        database.historyBytes += historyBytes;
        database.full = full ?? database.full;
        for (const member of database.members) member.freeBytes += freeBytes;
      }),
  };
}
