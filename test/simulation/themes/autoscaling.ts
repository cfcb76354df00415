import { MachinePools } from "../../../src/api/machine-pool.js";
import { staleMs } from "../rules.js";
import type { StartTheme } from "./theme.js";

const memoryMiB = 800;

/** How many of the batch's pods a machine has room for. */
const slots = { medium: 2, large: 4 };
const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);

export const bounds = { min: 2, max: 5, shrinkAfter: "20s" };

/** The pool `main` has bounds, and a workload that needs room grows and shrinks. */
export const autoscaling: StartTheme = (sim) => {
  const batchIn = (content) => content?.workloads.find(({ name }) => name === "batch");
  /** When each size of the batch was last seen. A restore changes it too. */
  const lastSeen = new Map<number, number>();
  let present = 0;
  sim.rules.onChange(() => {
    lastSeen.set(present, sim.clock.now());
    const content = sim.scene().served?.content;
    if (content) present = batchIn(content)?.replicas ?? 0;
  });

  sim.rules.onWrite("patch machinepools", (ref, { metadata, spec }) => {
    const pool = sim.api.get(MachinePools, ref);
    if (!pool?.spec.autoscale || metadata?.resourceVersion !== pool.metadata.resourceVersion || !spec) return;
    if (spec.replicas < bounds.min || spec.replicas > bounds.max) {
      sim.violate(`${ref.name} was scaled to ${spec.replicas}, out of its bounds`);
    }
    const sizes = [present, ...[...lastSeen].flatMap(([size, at]) => (at > sim.clock.now() - staleMs ? size : []))];
    const staying = sim.machines("worker").filter((machine) => machine.metadata.name !== spec.removeFirst);
    const room = sum(staying.map((machine) => slots[machine.spec.template.flavor]));
    if (spec.replicas < pool.spec.replicas && room < Math.min(...sizes)) {
      sim.violate(`${ref.name} shrank to room for ${room} of ${present} pods`);
    }
  });

  async function resize() {
    const replicas = sim.random.between(0, 12);
    if (!sim.scene().served) return;
    sim.note(`USER scales the batch to ${replicas}`);
    await sim.faults.deploy(sim.id(), { name: "batch", replicas, memoryMiB });
  }

  function* unfinished() {
    const { workers, hibernation } = sim.cluster().spec;
    if (hibernation?.requested) return;
    const size = sim.servers("worker").filter(({ tags }) => tags.pool === "shop-main").length;
    const free = sum(sim.servers("worker").map(({ flavor }) => slots[flavor])) - present;
    if (free < 0 && size < bounds.max) yield `${-free} pods are pending, and the pool may grow`;
    if (free >= slots[workers[0].flavor] && size > bounds.min) yield "a machine is spare, and the pool may shrink";
  }
  return { actions: [resize], unfinished };
};
