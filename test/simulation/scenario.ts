import { onTestFailed, onTestFinished } from "vitest";
import { DeletedClusters } from "../../src/api/deleted-cluster.js";
import { type Options, Simulation } from "./simulation.js";

export const shop = {
  etcd: { replicas: 3 },
  controlPlane: { replicas: 2 },
  ingress: { replicas: 2 },
  workers: [{ name: "main", replicas: 3 }],
};

/** A simulation that ends with the test, and prints the end of its trace if that fails. */
export function simulation(options?: Options): Simulation {
  const sim = new Simulation(options);
  onTestFinished(() => sim.stopManager());
  onTestFailed(() => console.error(sim.trace.slice(-40).join("\n")));
  return sim;
}

/** The cluster `shop`, Ready, with three pods under a disruption budget. What it took to get there is forgotten. */
export async function running(spec: object = {}, options?: Options): Promise<Simulation> {
  const sim = simulation(options);
  sim.createCluster({ ...shop, ...spec });
  await sim.converge();
  await sim.faults.deploy(sim.id(), { name: "web", replicas: 3, minAvailable: 2 });
  await sim.run("10s");
  for (const past of [sim.steps, sim.events, sim.writes]) past.length = 0;
  return sim;
}

export const names = (things: { name: string }[]) => things.map(({ name }) => name);

/** The steps taken for one object, in order, with repeats left out. */
export function stepsFor(sim: Simulation, name: string): string[] {
  const steps = sim.steps.filter((step) => step.name === name).map((step) => step.do);
  return steps.filter((step, index) => step !== steps[index - 1]);
}

export const callsTo = (sim: Simulation, name: string) => sim.writes.filter((call) => call.name === name);

export function untilReason(sim: Simulation, reason: string, limit?: string): Promise<void> {
  return sim.until(`the reason ${reason}`, () => sim.condition().reason === reason, limit);
}

/** Purges every deleted cluster, as `sendan delete --purge` does. */
export async function purge(sim: Simulation): Promise<void> {
  for (const { metadata } of sim.api.list(DeletedClusters)) sim.api.delete(DeletedClusters, metadata);
  await sim.until("the purge", () => sim.api.list(DeletedClusters).length === 0);
}
