// What users do to a cluster's spec, in every seeded history.
import type { Random } from "./random.js";
import type { Simulation } from "./simulation.js";

export const versions = ["1.32.3", "1.33.4", "1.34.3"];
const flavors = ["small", "medium", "large"];
const strategies = [
  { maxSurge: 1, maxUnavailable: 0 },
  { maxSurge: 2, maxUnavailable: 0 },
  { maxSurge: 1, maxUnavailable: 1 },
  { maxSurge: 0, maxUnavailable: 1 },
];

/** `main` always has two machines, so that the workload's disruption budget can be met. */
export function workers(random: Random, autoscale?: object) {
  const pool = (name: string, least: number) => ({
    name,
    replicas: random.between(least, least + 2),
    flavor: random.pick(["medium", "medium", "large"]),
    strategy: random.pick(strategies),
    zones: random.pick([undefined, undefined, ["a", "b"]]),
  });
  return [{ ...pool("main", 2), autoscale }, ...(random.chance(0.3) ? [pool("extra", 0)] : [])];
}

export const changes: ((sim: Simulation) => object)[] = [
  // The API server refuses this for a hosted etcd.
  (sim) => (sim.scene().plane ? {} : { etcd: { replicas: sim.random.pick([1, 3, 3, 5]) } }),
  ({ random }) => ({ [random.pick(["etcd", "controlPlane", "ingress"])]: { flavor: random.pick(flavors) } }),
  ({ random }) => ({ controlPlane: { replicas: random.between(1, 3), strategy: random.pick(strategies) } }),
  ({ random }) => ({ ingress: { replicas: random.between(0, 3), strategy: random.pick(strategies) } }),
  (sim) => ({ workers: workers(sim.random, sim.cluster().spec.workers[0].autoscale) }),
  ({ random }) => ({ version: random.pick(versions), image: null }),
  (sim) => ({ version: versions[versions.indexOf(sim.cluster().spec.version) + 1] ?? versions[1], image: null }),
  (sim) => ({ image: sim.cluster().spec.image ? null : `sim-${sim.cluster().spec.version}-patched` }),
  (sim) => ({ paused: !sim.cluster().spec.paused }),
];
