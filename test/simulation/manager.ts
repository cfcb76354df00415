import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { resources } from "../../src/api/crds.js";
import { createControllers } from "../../src/controllers/index.js";
import { intent } from "../../src/kube/controller/controller.js";
import { ProgressDeadlines } from "../../src/kube/controller/progress-deadline.js";
import { type AnyReconciler, reconcile } from "../../src/kube/controller/reconcile.js";
import { startWatches } from "../../src/kube/controller/watches.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { keyOf, refOf } from "../../src/kube/objects/objects.js";
import { CloudError } from "../../src/providers/drivers.js";
import { applianceMethods, cloudMethods } from "../../src/providers/remote/protocol.js";
import { insideOf, questions } from "../../src/providers/sim/inside.js";
import { simulatedClusters } from "../../src/providers/sim/workload-cluster.js";
import type { ConnectCluster } from "../../src/workload-cluster/workload-cluster.js";
import { LaggingStore } from "./cache.js";
import { Network } from "./network.js";
import type { Simulation } from "./simulation.js";

export const installation = "simulation";

/** Starts one process of the real controllers. Answers with the function that kills it. */
export function startManager(sim: Simulation): () => void {
  const life = new AbortController();
  const network = new Network(sim.clock, sim.random, sim, life.signal);
  const store = new LaggingStore(sim.api, network, [...resources, Secrets], (object, happening) =>
    sim.events.push({ name: object.metadata.name, at: sim.clock.now(), ...happening }),
  );
  const { reconcilers, close } = createControllers({
    store,
    installation,
    now: sim.clock.now,
    connect: () => ({
      cloud: driversOver(network, cloudMethods, () => sim.cloudSeen),
      connectAppliance: () => driversOver(network, applianceMethods, () => sim.appliance, "appliance."),
      connectCluster: workloadClusters(sim, network),
    }),
    userData: async (boot) => {
      sim.boots.set(boot.machine.metadata.name, boot);
      return "#cloud-config\n";
    },
    backupStore: sim.backupStore,
  });

  const runtime = { store, clock: sim.clock, signal: life.signal };
  for (const [name, original] of Object.entries(reconcilers)) {
    const reconciler = sim.tamper(name, original);
    const mayInform = (key: string) => {
      if (sim.isBusy) network.after(60_000, () => add(key));
      return !sim.isBusy;
    };
    const progress = new ProgressDeadlines();
    const add = queue(network, (key) =>
      reconcile(traced(sim, name, refOf(key).name, reconciler), { ...runtime, mayInform, progress }, key).catch(
        (error) => {
          if (!life.signal.aborted) sim.passFailed(`${name} ${key}`, error);
          throw error;
        },
      ),
    );
    startWatches(reconciler.watches, store, add);
    store.onChange(reconciler.kind, (object, { before }) => {
      if (!before || !isDeepStrictEqual(intent(before), intent(object))) add(keyOf(object.metadata));
    });
    for (const { metadata } of store.list(reconciler.kind)) add(keyOf(metadata));
  }
  return () => {
    close();
    life.abort(new CloudError("unavailable", "the manager was killed"));
  };
}

/** The rules of WorkQueue, on the virtual clock. A key gets a pass only when it is woken or has asked for one. */
function queue(network: Network, work: (key: string) => Promise<number | undefined>): (key: string) => void {
  const keys = new Map<string, { state?: "waiting" | "running" | "again"; failures: number; cancel?(): void }>();
  const add = (key: string) => {
    const item = keys.get(key) ?? { failures: 0 };
    keys.set(key, item);
    if (item.state === "running") item.state = "again";
    if (item.state) return;
    item.state = "waiting";
    item.cancel?.();
    const finish = (againMs: number | undefined, failures: number) => {
      const again = item.state === "again";
      Object.assign(item, { state: undefined, failures });
      if (again) add(key);
      else if (againMs < Infinity) item.cancel = network.after(againMs, () => add(key));
    };
    network.after(network.random.between(1, 100), () => {
      item.state = "running";
      work(key).then(
        (againMs) => finish(againMs, 0),
        () => finish(Math.min(100 * 2 ** item.failures, 30_000), item.failures + 1),
      );
    });
  };
  return add;
}

function traced(sim: Simulation, controller: string, name: string, reconciler: AnyReconciler): AnyReconciler {
  return {
    ...reconciler,
    act(step, ...given) {
      sim.steps.push({ name, do: step.do, at: sim.clock.now() });
      sim.note(`${controller} ${name}: ${step.do}${step.say ? ` (${step.say})` : ""}`);
      const acting = reconciler.act(step, ...given);
      // Other threads unpack a snapshot and make keys. What comes of that is then written to the manager.
      const written = { "verify-backup": "clusters", "copy-file": "backups", "issue-authorities": "secrets" }[step.do];
      if (written) sim.clock.standStillFor(Promise.race([acting, sim.nextWriteTo(written)]));
      return acting;
    },
  };
}

/** The drivers that `target` has at the time of each call, behind the network. */
function driversOver(network: Network, lists: object, target: () => object, prefix = "") {
  const group = (driver: string) => {
    const methods = Object.keys(lists[driver]).map((method) => {
      const call = {
        to: "cloud" as const,
        name: `${prefix}${driver}.${method}`,
        writes: !/^(list|describe)/.test(method),
      };
      const send = (...args) => network.send({ ...call, args }, () => (target()[driver] ?? target())[method](...args));
      return [method, send];
    });
    return Object.fromEntries(methods);
  };
  const { cloud, ...drivers } = Object.fromEntries(Object.keys(lists).map((name) => [name, group(name)]));
  return { ...cloud, ...drivers };
}

function workloadClusters({ world, clock }: Simulation, network: Network): ConnectCluster {
  const inside = insideOf(world);
  const connect = simulatedClusters({
    call: (cluster, name, args) =>
      network.send({ to: "cluster", cluster, name, args, writes: !questions.has(name) }, () =>
        inside.call(cluster, name, args),
      ),
    changes: (since) => network.carry(inside.changes(since)),
  });
  // Snapshots are compressed on other threads.
  return (access, changed) => {
    const workloadCluster = connect(access, changed);
    const { snapshot, sendSnapshot } = workloadCluster.etcd;
    workloadCluster.etcd.snapshot = (via, write) => snapshot(via, (stream) => clock.standStillFor(write(stream)));
    workloadCluster.etcd.sendSnapshot = (address, open) =>
      sendSnapshot(address, async () => Readable.from([await clock.standStillFor(open().then(buffer))]));
    return workloadCluster;
  };
}
