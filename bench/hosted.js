// A hosted control plane beside a dedicated one: the time to a ready API, and the machines and memory that each takes.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Clusters } from "../dist/api/cluster.js";
import { hostedNamespace } from "../dist/api/hosting.js";
import { Machines } from "../dist/api/machine.js";
import { partsOf } from "../dist/api/names.js";
import { Client } from "../dist/kube/client.js";
import { loadKubeconfig } from "../dist/kube/kubeconfig.js";
import { toBytes } from "../dist/kube/quantity.js";
import { managerConnection } from "../dist/manager/embedded/index.js";
import { median, sum } from "../dist/rightsize/statistics.js";
import { waitFor } from "../dist/time.js";

const rounds = 3;
const inMiB = (bytes) => `${(bytes / 2 ** 20).toFixed(0)} MiB`;

export async function run({ sendan, home }) {
  const manager = new Client(managerConnection());
  const ref = (name) => ({ namespace: "default", name });
  const get = (name) => manager.get(Clusters, ref(name));

  /** Answers with the seconds until its API was ready, once all of it is. */
  async function create(name, spec) {
    const file = join(home, `${name}.json`);
    const manifest = { apiVersion: "sendan.dev/v1", kind: "Cluster", metadata: { name } };
    await writeFile(file, JSON.stringify({ ...manifest, spec: { version: "1.33.4", ...spec } }));
    const began = performance.now();
    const whole = sendan("apply", "-f", file, "--wait");
    await waitFor("its API", async () => (await get(name))?.status?.founded, { timeoutMs: 300_000, intervalMs: 100 });
    const seconds = (performance.now() - began) / 1000;
    await whole;
    return seconds;
  }

  await create("hotel", { storage: { onDelete: "delete" }, workers: [{ name: "main", flavor: "large" }] });
  await sendan("host", "hotel", "--version", "1.33.4");
  const path = join(home, "hotel.kubeconfig");
  await writeFile(path, (await sendan("kubeconfig", "hotel", "--admin")).stdout, { mode: 0o600 });
  const host = new Client(loadKubeconfig({ path }).connection);

  const memoryOf = {
    async hosted({ status }) {
      const pods = `/apis/metrics.k8s.io/v1beta1/namespaces/${hostedNamespace(status.id)}/pods`;
      const measured = async () => {
        const { items } = await host.json({ path: pods });
        return items.length === 2 && items;
      };
      const items = await waitFor("the pods' metrics", measured, { timeoutMs: 120_000, intervalMs: 1000 });
      return sum(items.flatMap(({ containers }) => containers).map(({ usage }) => toBytes(usage.memory)));
    },
    async dedicated({ spec }) {
      const [provider] = JSON.parse((await sendan("get", "providers", "-o", "json")).stdout).items;
      const flavors = [spec.etcd, spec.controlPlane].map(({ flavor }) =>
        provider.status.flavors.find(({ name }) => name === flavor),
      );
      return sum(flavors.map(({ memoryMiB }) => memoryMiB * 2 ** 20));
    },
  };
  const rows = [];
  for (const mode of ["hosted", "dedicated"]) {
    const results = [];
    for (let round = 0; round < rounds; round++) {
      const seconds = await create("shop", {
        controlPlane: { mode },
        etcd: { quotaMiB: 128 },
        workers: [{ name: "main" }],
      });
      const machines = (await manager.list(Machines, partsOf(ref("shop")))).length;
      results.push({ seconds, machines, memory: await memoryOf[mode](await get("shop")) });
      await sendan("delete", "shop", "--yes", "--wait");
    }
    const middle = (field) => median(results.map((result) => result[field]));
    const isHosted = mode === "hosted";
    rows.push(
      {
        measure: `${mode}: apply to a ready API`,
        value: `${middle("seconds").toFixed(1)} s`,
        target: isHosted ? "10 s" : "",
      },
      { measure: `${mode}: machines`, value: middle("machines") },
      {
        measure: `${mode}: memory`,
        value: inMiB(middle("memory")),
        note: isHosted ? "what its pods use" : "its two flavors",
      },
    );
  }
  await Promise.all([manager.close(), host.close()]);
  return rows;
}
