// One seed: a random cluster, a storm of changes and faults, and then calm.
import { Clusters } from "../../src/api/cluster.js";
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { Machines } from "../../src/api/machine.js";
import { MachinePools } from "../../src/api/machine-pool.js";
import { messageOf } from "../../src/errors.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { defaultTimings } from "../../src/providers/sim/clock.js";
import type { Call, Fate } from "./network.js";
import { confirmRest, leftovers, unfinished } from "./outcome.js";
import { Random } from "./random.js";
import { type Options, Simulation, Violation } from "./simulation.js";

const versions = ["1.32.3", "1.33.4", "1.34.3"];
const flavors = ["small", "medium", "large"];
const strategies = [
  { maxSurge: 1, maxUnavailable: 0 },
  { maxSurge: 2, maxUnavailable: 0 },
  { maxSurge: 1, maxUnavailable: 1 },
  { maxSurge: 0, maxUnavailable: 1 },
];

/** `main` always has two machines, so that the workload's disruption budget can be met. */
function workers(random: Random) {
  const pool = (name: string, least: number) => ({
    name,
    replicas: random.between(least, least + 2),
    flavor: random.pick(["medium", "medium", "large"]),
    strategy: random.pick(strategies),
    zones: random.pick([undefined, undefined, ["a", "b"]]),
  });
  return [pool("main", 2), ...(random.chance(0.3) ? [pool("extra", 0)] : [])];
}

const changes: ((sim: Simulation) => object)[] = [
  ({ random }) => ({ etcd: { replicas: random.pick([1, 3, 3, 5]) } }),
  ({ random }) => ({ [random.pick(["etcd", "controlPlane", "ingress"])]: { flavor: random.pick(flavors) } }),
  ({ random }) => ({ controlPlane: { replicas: random.between(1, 3), strategy: random.pick(strategies) } }),
  ({ random }) => ({ ingress: { replicas: random.between(0, 3), strategy: random.pick(strategies) } }),
  ({ random }) => ({ workers: workers(random) }),
  ({ random }) => ({ version: random.pick(versions), image: null }),
  (sim) => ({ version: versions[versions.indexOf(sim.cluster().spec.version) + 1] ?? versions[1], image: null }),
  (sim) => ({ image: sim.cluster().spec.image ? null : `sim-${sim.cluster().spec.version}-patched` }),
  (sim) => ({ paused: !sim.cluster().spec.paused }),
];

/** Each answers with what it did, or with nothing if there was nothing to do it to. */
const faults: ((sim: Simulation) => Promise<string | undefined> | string | undefined)[] = [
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
    const victim = sim.random.pick(sim.world[table].list());
    if (victim) await remove(sim, victim.id);
    return victim && `someone deletes ${victim.id}, ${victim.name}`;
  }),
  (sim) => {
    const kind = sim.random.pick([Machines, Machines, MachinePools, LoadBalancers]);
    const victim = sim.random.pick(sim.api.list(kind));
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

async function recover(sim: Simulation, id: string): Promise<void> {
  const server = sim.world.servers.get(id);
  if (!server?.trouble) return;
  sim.note(`FAULT ends on ${server.name}`);
  await sim.faults.recover(id);
}

function badWeather(sim: Simulation): void {
  const { random } = sim;
  const [errors, restarts] = [random.pick([0, 0.02, 0.1]), random.pick([0, 0.01, 0.05])];
  sim.slowness = random.pick([0, 0.01, 0.05]);
  sim.setBusy(random.chance(0.4));
  sim.fate = ({ to, name, writes }: Call): Fate => {
    if (!random.chance(writes ? errors : errors / 4)) return "answered";
    return random.pick(to === "cloud" && name.includes(".create") ? ["refused", "lost", "late"] : ["refused", "lost"]);
  };
  sim.afterWrite = () => random.chance(restarts) && sim.restartManager(random.between(1, 2000));
}

function calm(sim: Simulation): void {
  sim.note("the weather clears");
  sim.setBusy(false);
  Object.assign(sim, { slowness: 0, fate: () => "answered", afterWrite: () => {} });
}

/** Does what a stalled cluster asks of a person, if the world shows that it is right to ask. */
async function attend(sim: Simulation): Promise<void> {
  const { state, reason } = sim.condition();
  if (state !== "stalled") return;
  const scene = sim.scene();
  const restore = sim.cluster().spec.restore?.id;
  const hasQuorum = scene.cluster.databases.some((one) => one.restore === restore && scene.hasQuorum(one));
  if (reason === "NoQuorum" && !hasQuorum) sim.change({ restore: { backup: "first", id: `at-${sim.api.version}` } });
  // A change of version can pass admission just before an API server of another one first serves.
  if (reason === "InvalidSpec") sim.change({ version: sim.cluster().status.apiVersion, image: null });
  if (reason === "HealingHalted") for (const { id } of scene.servers) await recover(sim, id);
}

/** A progress deadline wakes whoever overslept, and so would hide a missed wake-up. No machine's wait here is that long. */
function forbidOverdueMachines(sim: Simulation): void {
  sim.api.watchers.add((kind, object) => {
    const message = kind === Machines ? currentCondition(object).message : "";
    if (message.startsWith("for over ")) sim.violate(`${object.metadata.name} did not converge: ${message}`);
  });
}

async function play(sim: Simulation): Promise<void> {
  const { random } = sim;
  forbidOverdueMachines(sim);
  badWeather(sim);
  sim.createCluster({
    version: random.pick(versions.slice(0, 2)),
    etcd: { replicas: random.pick([1, 3, 3, 3, 5]) },
    controlPlane: { replicas: random.between(1, 2) },
    ingress: { replicas: random.between(1, 2) },
    workers: workers(random),
    healing: { unhealthyAfter: "1m", joinWithin: "3m" },
  });
  await sim.until("the API", () => sim.scene().served);
  await sim.faults.deploy(sim.id(), { name: "web", replicas: 3, minAvailable: 2 });
  if (random.chance(0.3)) await sim.expose("web");
  await sim.backUp("first");
  if (random.chance(0.7)) await sim.converge();

  for (let left = random.between(2, 8); left > 0; left--) {
    if (random.chance(0.45)) sim.change(random.pick(changes)(sim));
    else sim.note(`FAULT: ${(await random.pick(faults)(sim)) ?? "none"}`);
    await sim.run(random.between(0, random.pick([1000, 10_000, 60_000])));
  }

  if (sim.cluster().spec.paused) sim.change({ paused: false });
  await sim.run(random.between(0, 60_000));
  calm(sim);
  await sim.run("1m");
  for (let minutes = 0; minutes < 30; minutes++) {
    if (await sim.within("1m", () => unfinished(sim, "shop").next().done)) break;
    await attend(sim);
  }
  await sim.converge("shop", "1m");
  await confirmRest(sim, "90s");
  await sim.converge("shop", "1s");

  badWeather(sim);
  sim.note("USER deletes shop");
  sim.api.delete(Clusters, sim.cluster().metadata);
  await sim.until("the cluster to go", () => !sim.cluster());
  if (!(await sim.within("5m", () => leftovers(sim).length === 0))) throw new Violation(`left: ${leftovers(sim)}`);
}

export interface Outcome {
  seed: number;
  trace: string[];
  steps: number;
  failure?: string;
}

export async function runSeed(seed: number, tamper?: Options["tamper"]): Promise<Outcome> {
  const random = new Random(`timings ${seed}`);
  const timings = Object.entries(defaultTimings).map(([name, usual]) => [name, usual * random.pick([0.25, 1, 1, 2])]);
  const sim = new Simulation({ seed, tamper, timings: Object.fromEntries(timings), pollEvery: "8s" });
  const failure = await play(sim).catch((error) => (error instanceof Violation ? messageOf(error) : error.stack));
  sim.stopManager();
  return { seed, trace: sim.trace, steps: sim.steps.length, failure };
}

/** What users and faults did, then the last of what the controllers did, then the failure. */
export function explain({ seed, trace, failure }: Outcome, lastLines = 60): string {
  const early = trace.slice(0, -lastLines).filter((line) => /USER|FAULT/.test(line));
  const again = `Run it again, with its whole trace: npm run simulate -- --seed ${seed}`;
  return [...early, "      ...", ...trace.slice(-lastLines), `seed ${seed}: ${failure}`, again].join("\n");
}
