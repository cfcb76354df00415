import { Clusters } from "../../../src/api/cluster.js";
import { Providers } from "../../../src/api/provider.js";
import { versions } from "../changes.js";
import { Violation } from "../simulation.js";
import type { StartTheme } from "./theme.js";

/** The cluster's etcd and API servers are pods on another cluster, `host`. */
export const hosted: StartTheme = (sim) => {
  const { random, faults } = sim;
  sim.rules.onChange(() => {
    const workloads = new Set(sim.scene().apiPods.map(({ workload }) => workload));
    if (workloads.size > 1) sim.violate("the API servers of old and of restored data serve side by side");
  });

  async function prepare() {
    const images = versions.map((version) => ({ version, image: `control-plane:${version}` }));
    const hosting = { cluster: { namespace: "platform", name: "host" }, etcdImage: "etcd", images };
    sim.api.patch(Providers, { name: "sim" }, { spec: { hosting } });
    sim.createCluster({ ingress: { replicas: 0 }, workers: [{ name: "main", replicas: 1 }] }, "host", "platform");
    await sim.until("the host", () => sim.condition("host").state === "ready");
    return { controlPlane: { mode: "hosted" } };
  }

  async function crashPod() {
    const pod = random.pick(sim.scene().plane.pods);
    if (!pod) return;
    sim.note(`FAULT: the pod ${pod.name} crashes`);
    await faults.crashPod(sim.id(), pod.name, random.between(1000, 90_000));
  }

  async function loseVolume() {
    const { volumes, pods, objects } = sim.scene().plane;
    // Until the manager has recorded the founding, nothing can tell a lost volume from a first start.
    const isFounded = Object.values(objects).some(({ data }) => data?.mayFound === "false");
    const volume = isFounded && pods.length > 0 && random.pick(volumes);
    if (!volume) return;
    sim.note(`FAULT: ${volume.address} loses its volume`);
    await faults.loseVolume(sim.id(), volume.address);
  }

  async function cutOffHost() {
    const { id, name } = random.pick(sim.servers(undefined, "host"));
    sim.note(`FAULT: isolate ${name}`);
    await faults.isolate(id);
    sim.clock.after(random.between(1000, 40_000), () => sim.world.servers.get(id) && faults.recover(id));
  }

  function cleanUp() {
    const [left] = Object.values(sim.scene("host").cluster.planes ?? {});
    if (left) throw new Violation(`left on the host: ${Object.keys(left.objects)}`);
    sim.api.delete(Clusters, sim.cluster("host").metadata);
  }
  return { prepare, actions: [crashPod, loseVolume, loseVolume, cutOffHost], cleanUp };
};
