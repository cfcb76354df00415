// A fleet on `sim`, under the manager of $SENDAN_HOME, and what the benchmark does to it.
import { Clusters, clusterId } from "../../dist/api/cluster.js";
import { Providers } from "../../dist/api/provider.js";
import { Tenants } from "../../dist/api/tenant.js";
import { Client } from "../../dist/kube/client/client.js";
import { Informer } from "../../dist/kube/client/informer.js";
import { currentCondition } from "../../dist/kube/objects/conditions.js";
import { Namespaces } from "../../dist/kube/objects/kinds.js";
import { homeAt } from "../../dist/manager/embedded/home.js";
import { managerConnection } from "../../dist/manager/embedded/index.js";
import { connectCloud } from "../../dist/providers/remote/client.js";
import { readEndpoint } from "../../dist/providers/remote/endpoint.js";
import { connectFaults } from "../../dist/providers/remote/faults.js";
import { waitFor } from "../../dist/time.js";

export const isReady = (object) => currentCondition(object).state === "ready";
export const pick = (list) => list[Math.floor(Math.random() * list.length)];

export class Fleet {
  api = new Client(managerConnection());
  compute = connectCloud(readEndpoint(homeAt().sim)).compute;
  faults = connectFaults(readEndpoint(homeAt().sim));
  #closed = new AbortController();
  clusters = new Informer(this.api, Clusters).start(this.#closed.signal);

  constructor(plan) {
    this.plan = plan;
  }

  /** Makes the Provider and the Tenants. */
  async prepare() {
    const spec = { type: "sim", backups: { directory: homeAt().backups } };
    await this.api.apply(Providers, { metadata: { name: "sim" }, spec });
    await waitFor("the Provider", async () => isReady(await this.api.get(Providers, { name: "sim" })));
    for (const name of this.plan.tenants) {
      await this.api.apply(Tenants, { metadata: { name }, spec: { providers: ["sim"] } });
      await waitFor(`the namespace ${name}`, () => this.api.get(Namespaces, { name }));
    }
  }

  /** Applies the Clusters as fast as the API takes them, eight at a time. */
  async create() {
    const left = this.plan.clusters.values();
    const applying = Array.from({ length: 8 }, async () => {
      for (const cluster of left) await this.api.apply(Clusters, cluster);
    });
    await Promise.all(applying);
    await this.untilReady();
  }

  untilReady() {
    const isWhole = () => this.clusters.list().filter(isReady).length === this.plan.clusters.length;
    return waitFor("every cluster to be Ready", isWhole, { timeoutMs: 3_600_000, intervalMs: 500 });
  }

  serversOf(cluster, tags = {}) {
    return this.compute.listServers({ cluster: clusterId(cluster), ...tags });
  }

  /**
   * Gives a cluster one more worker, and takes it away again. Answers with the seconds until the new machine's port is
   * seen in the cloud, which is later than the first call: from the API's taking the change, and from sending it.
   */
  async probe(cluster) {
    const ports = () => this.compute.listPorts({ cluster: clusterId(cluster) });
    const known = new Set((await ports()).map(({ id }) => id));
    const [pool] = cluster.spec.workers;
    const resize = (replicas) =>
      this.api.patch(Clusters, cluster.metadata, { spec: { workers: [{ ...pool, replicas }] } });
    const sent = performance.now();
    await resize(pool.replicas + 1);
    const taken = performance.now();
    const hasGrown = async () => (await ports()).some(({ id }) => !known.has(id));
    await waitFor("the new port", hasGrown, { timeoutMs: 600_000, intervalMs: 25 });
    const seen = performance.now();
    await resize(pool.replicas);
    return { fromTaken: (seen - taken) / 1000, fromSent: (seen - sent) / 1000 };
  }

  async close() {
    this.#closed.abort();
    await this.api.close();
  }
}
