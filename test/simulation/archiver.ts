import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createArchiver } from "../../src/archiver/index.js";
import type { Dependencies } from "../../src/controllers/create-context.js";
import { Failure } from "../../src/errors.js";
import type { Runtime } from "../../src/kube/controller/reconcile.js";
import type { Simulation } from "./simulation.js";

/**
 * The real archiver, which lives and dies with the controllers. Returns its jobs for restores. It saves changes only if
 * `sim.archives`, since that would slow every history down.
 */
export function startArchiver(sim: Simulation, dependencies: Dependencies, { clock, signal }: Runtime) {
  const backupStore = (settings) => {
    const store = sim.backupStore(settings);
    const reach = (work) => async (key, data) => {
      if (signal.aborted || sim.isStoreAway) throw new Failure("the store is away", { cause: data?.destroy() });
      return work(key, data);
    };
    // Files are sealed and unsealed on other threads. A file that is read is closed only when that has ended.
    const get = async (key) => {
      const file = Readable.from([await buffer(await store.get(key))], { autoDestroy: false });
      sim.clock.standStillFor(once(file, "close"));
      return file;
    };
    const put = (key, data) => sim.clock.standStillFor(store.put(key, data).finally(() => data.destroy()));
    return { get: reach(get), put: reach(put), list: reach(store.list), remove: reach(store.remove) };
  };
  const { reconcilers, follow, close } = createArchiver({ ...dependencies, backupStore }, clock);
  if (sim.archives) follow();
  signal.addEventListener("abort", close);
  const { planner, replayer, check, checkDeleted } = reconcilers;
  return { planner, replayer, ...(sim.checks && { check, checkDeleted }) };
}
