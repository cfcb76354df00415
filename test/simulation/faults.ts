// What goes wrong with the cluster `shop`, in every seeded history.
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { Machines } from "../../src/api/machine.js";
import { MachinePools } from "../../src/api/machine-pool.js";
import type { Simulation } from "./simulation.js";

/** Each returns what it did, or nothing if there was nothing to do it to. */
export const faults: ((sim: Simulation) => Promise<string | undefined> | string | undefined)[] = [
  ...["kill", "kill", "freeze", "isolate", "stopKubelet", "fillDisk"].map((fault) => async (sim: Simulation) => {
    const server = sim.random.pick(sim.servers(fault === "stopKubelet" || fault === "fillDisk" ? "worker" : undefined));
    if (!server) return undefined;
    await sim.faults[fault](server.id);
    if (sim.random.chance(0.4)) sim.clock.after(sim.random.between(1000, 90_000), () => recover(sim, server.id));
    return `${fault} ${server.name}`;
  }),
  ...Object.entries({
    servers: (sim, id) => sim.cloud.compute.deleteServer(id),
    balancers: (sim, id) => sim.cloud.loadBalancers.delete(id),
    records: (sim, id) => sim.cloud.dns.delete(id),
  }).map(([table, remove]) => async (sim: Simulation) => {
    const victim = sim.random.pick(sim.world[table].list({ cluster: sim.id() }));
    if (victim) await remove(sim, victim.id);
    return victim && `someone deletes ${victim.id}, ${victim.name}`;
  }),
  (sim) => {
    const kind = sim.random.pick([Machines, Machines, MachinePools, LoadBalancers]);
    const victim = sim.random.pick(sim.api.list(kind).filter(({ spec }) => spec.cluster === "shop"));
    if (victim) sim.api.delete(kind, victim.metadata);
    return victim && `someone deletes the ${kind.kind} ${victim.metadata.name}`;
  },
  async ({ cloud, world, random }) => {
    const [group, port] = [random.pick(world.groups.list()), random.pick(world.servers.list())?.portId];
    if (!group || !port) return undefined;
    await cloud.securityGroups.setRules(group.id, []);
    await cloud.compute.setPortGroups(port, []);
    return `someone empties ${group.name}, and takes ${port} out of its groups`;
  },
  async ({ faults, clock, random }) => {
    await faults.setNoValidHost(true);
    clock.after(random.between(1000, 30_000), () => faults.setNoValidHost(false));
    return "the cloud runs out of hosts";
  },
  async (sim) => {
    const balancer = sim.random.pick(sim.world.balancers.list());
    if (balancer) await sim.faults.lockBalancer(balancer.id, sim.random.between(1000, 20_000));
    return balancer && `${balancer.name} is locked`;
  },
  (sim) => {
    sim.restartManager(sim.random.between(1000, 60_000));
    return "the manager stays down for a while";
  },
];

export async function recover(sim: Simulation, id: string): Promise<void> {
  const server = sim.world.servers.get(id);
  if (!server?.trouble) return;
  sim.note(`FAULT ends on ${server.name}`);
  await sim.faults.recover(id);
}
