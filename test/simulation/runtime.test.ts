// The runtime's own promises, which take minutes to show.
import { EventEmitter, once } from "node:events";
import { expect, test } from "vitest";
import { Machines } from "../../src/api/machine.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { running } from "./scenario.js";

const small = { etcd: { replicas: 1 }, controlPlane: { replicas: 1 }, ingress: { replicas: 1 } };

test("the resync makes good a change that woke nobody, and writes nothing at rest", async () => {
  const passes = [];
  const tamper = (name, { observe, ...rest }) => ({
    ...rest,
    observe: (...given) => passes.push(name) && observe(...given),
  });
  const sim = await running(small, { tamper, pollEvery: "1m" });
  sim.resyncMs = undefined;
  sim.restartManager();
  await sim.run("1m");
  for (const past of [passes, sim.writes]) past.length = 0;
  await sim.run("20m");
  expect([passes.filter((name) => name === "machine").length, sim.writes]).toEqual([sim.machines().length, []]);

  sim.wakeUpLoss = 1;
  sim.change({ workers: [{ name: "main", replicas: 4 }] });
  await sim.run("1m");
  expect(sim.steps).toEqual([]);
  sim.wakeUpLoss = 0;
  await sim.converge("shop", "15m");
});

test("a step that never ends holds its machine, which turns Stalled and says why", async () => {
  let begun = 0;
  const gate = new EventEmitter();
  const tamper = (name, reconciler) => ({
    ...reconciler,
    deadlineMs: 60_000,
    async act(step, ...given) {
      if (name === "machine" && step.do === "cordon" && ++begun === 1) await once(gate, "open");
      return reconciler.act(step, ...given);
    },
  });
  const sim = await running(small, { tamper, pollEvery: "1m" });
  const [{ metadata }] = sim.machines("worker");
  sim.api.delete(Machines, metadata);
  await sim.run("20m");
  expect(begun).toBe(1);
  expect(currentCondition(sim.api.get(Machines, metadata))).toMatchObject({
    state: "stalled",
    message: expect.stringContaining("the pass took over 60 s, and has not stopped yet"),
  });
  gate.emit("open");
  await sim.converge();
});
