import { expect, test } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { names, running, simulation, untilReason } from "./scenario.js";
import { hosted } from "./themes/hosted.js";

const roles = (sim) => [...new Set(sim.servers().map(({ tags }) => tags.role))].sort();
const asleep = ["control-plane", "etcd"];
const awake = [...asleep, "ingress", "worker"];

const pools = { ingress: { replicas: 2 }, workers: [{ name: "main", replicas: 2 }] };

test("a hibernated cluster gives up its workers and ingress nodes, and wakes with its workloads and addresses", async () => {
  const sim = await running(pools);
  const { endpoints } = sim.cluster().status;
  sim.change({ hibernation: { requested: true } });
  await untilReason(sim, "Asleep", "10m");
  expect(roles(sim)).toEqual(asleep);

  sim.change({ hibernation: { requested: false } });
  await sim.converge();
  expect(names(sim.scene().served.content.workloads)).toEqual(["web"]);
  expect(sim.cluster().status.endpoints).toEqual(endpoints);
});

test("a cluster sleeps and wakes by its schedule, with nothing else to prompt it", async () => {
  // The virtual clock starts at midnight.
  const sim = await running({ ...pools, hibernation: { schedule: [{ start: "00:17", duration: "20m" }] } });
  const rolesAt = async (minute: number) => {
    await sim.run(sim.clock.start + minute * 60_000 - sim.clock.now());
    return roles(sim);
  };
  expect(await rolesAt(16)).toEqual(awake);
  expect(await rolesAt(19)).toEqual(asleep);
  expect(await rolesAt(36)).toEqual(asleep);
  expect(await rolesAt(39)).toEqual(awake);
  await sim.converge();
});

test("a hosted cluster that is told to sleep during a restore finishes that, and then gives up all its pods", async () => {
  const sim = simulation({ pollEvery: "1m" });
  sim.createCluster(await hosted(sim).prepare());
  await sim.converge();
  await sim.backUp("monday");
  // Its machines are gone long before a new etcd can have started.
  sim.world.timings.podStart = 60_000;
  sim.change({ restore: { backup: "monday", id: "first", skipBackup: true }, hibernation: { requested: true } });
  await sim.converge("shop", "10m");
  expect([sim.cluster().status.hosted.restore, sim.scene().plane.pods]).toEqual(["first", []]);
});

test("a hosted cluster that loses its volume in its sleep starts no empty etcd on waking, and can be restored", async () => {
  const sim = simulation({ pollEvery: "1m" });
  sim.createCluster(await hosted(sim).prepare());
  await sim.converge();
  await sim.backUp("first");
  sim.change({ hibernation: { requested: true } });
  await sim.converge();
  await sim.faults.loseVolume(sim.id(), "etcd-0");

  sim.change({ hibernation: { requested: false } });
  await untilReason(sim, "VolumeLost");
  expect(sim.scene().cluster.databases).toEqual([]);
  sim.change({ restore: { backup: "first", id: "one", skipBackup: true } });
  await sim.converge();
});

test.each([{ version: "1.34.3" }, { image: "sim-1.33.4-patched" }])(
  "a sleeping hosted cluster is upgraded to %o once it wakes, after a backup",
  async (upgrade) => {
    const sim = simulation({ pollEvery: "10m" });
    sim.createCluster(await hosted(sim).prepare());
    await sim.converge();
    sim.change({ hibernation: { requested: true } });
    await sim.converge();
    sim.change(upgrade);
    await sim.run("16m");
    expect(sim.condition()).toMatchObject({ state: "waiting", reason: "Asleep" });
    expect(sim.cluster().status.release.image).toBe("sim-1.33.4");

    sim.change({ hibernation: { requested: false } });
    await sim.converge();
    expect(sim.api.list(Backups).map(({ spec }) => spec.reason)).toContain("upgrade");
  },
);
