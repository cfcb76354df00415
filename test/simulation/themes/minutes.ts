import { Clusters } from "../../../src/api/cluster.js";
import type { BegunRestore } from "../../../src/api/restore.js";
import type { Database } from "../../../src/providers/sim/state.js";
import type { StartTheme } from "./theme.js";

const written = ({ content }: Database): string => content.workloads.map(({ name }) => name).join();

/** The archiver saves changes while people write, restore to a time, and lose every disk of etcd. */
export const minutes: StartTheme = (sim) => {
  const { random, clock } = sim;
  sim.archives = true;
  sim.restartManager();

  /** Each state that an etcd has had, and for how long. */
  const states: { database: Database; written: string; since: number; until: number }[] = [];
  const served = new Set<Database>();
  const restores = new Map<string, BegunRestore>();

  /** A simulated etcd is asked only now and then, so a sleep can begin before its last writes are heard of. */
  let hasSlept = false;

  function recordStates() {
    hasSlept ||= Boolean(sim.cluster().status?.hosted?.asleep);
    const { databases } = sim.scene().cluster;
    const open = () => states.filter(({ until }) => until === Infinity);
    for (const state of open())
      if (!databases.includes(state.database) || state.written !== written(state.database)) state.until = clock.now();
    for (const database of databases.filter((one) => !open().some((state) => state.database === one)))
      states.push({ database, written: written(database), since: clock.now(), until: Infinity });
  }

  sim.rules.onChange(() => {
    recordStates();
    const { database } = sim.scene();
    if (!database || served.has(database)) return;
    served.add(database);
    const restore = restores.get(database.restore ?? database.replayed);
    if (!restore?.changes) return;
    if (database.replayed !== restore.id) sim.violate("restored data is served before its changes are replayed");
    const at = Date.parse(restore.at);
    const then = states.filter(
      ({ database: other, since, until }) => other !== database && since <= at && (hasSlept || until >= at - 60_000),
    );
    if (!then.some((state) => state.written === written(database)))
      sim.violate(`the restore to ${restore.at} gave ${written(database)}, which it did not hold then`);
  });

  sim.api.watchers.add((kind, { metadata, status }) => {
    if (kind !== Clusters || metadata.name !== "shop" || !status?.restore || restores.has(status.restore.id)) return;
    restores.set(status.restore.id, status.restore);
    if (status.restore.cause === "etcd-lost" && sim.scene().cluster.databases.includes([...served].at(-1)))
      sim.violate("a restore began by itself while a disk had the data");
  });

  async function write() {
    if (!sim.scene().served) return;
    sim.note("USER writes");
    await sim.faults.deploy(sim.id(), { name: `note-${sim.api.version}`, replicas: 0 });
  }

  function restore() {
    const at = random.chance(0.3) ? "latest" : new Date(clock.now() - random.between(0, 120_000)).toISOString();
    sim.restore({ at, skipBackup: random.chance(0.5) });
  }

  async function loseEveryDisk() {
    const { plane } = sim.scene();
    if (
      !sim.cluster().status.founded ||
      Object.values(plane?.objects ?? {}).some(({ data }) => data?.mayFound === "true")
    )
      return;
    sim.note("FAULT: etcd loses every disk");
    for (const { id } of sim.servers("etcd")) await sim.cloud.compute.deleteServer(id);
    for (const { address } of plane?.volumes ?? []) await sim.faults.loseVolume(sim.id(), address);
  }

  function cutOffStore() {
    sim.note("FAULT: the store is away");
    sim.isStoreAway = true;
    clock.after(random.between(1000, 100_000), () => Object.assign(sim, { isStoreAway: false }));
  }
  return { actions: [write, write, write, restore, loseEveryDisk, cutOffStore] };
};
