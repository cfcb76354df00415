// A hosted control plane beside a dedicated one: the time to a ready API, and the machines and memory that each takes.
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Clusters } from "../dist/api/cluster.js";
import { hostedNamespace } from "../dist/api/hosting.js";
import { Machines } from "../dist/api/machine.js";
import { clusterSelector } from "../dist/api/names.js";
import { Client } from "../dist/kube/client/client.js";
import { loadKubeconfig } from "../dist/kube/client/kubeconfig.js";
import { Pods } from "../dist/kube/objects/kinds.js";
import { managerConnection } from "../dist/manager/embedded/index.js";
import { median, sum } from "../dist/rightsize/statistics.js";
import { waitFor } from "../dist/time.js";

const rounds = 3;
const inMiB = (bytes) => `${(bytes / 2 ** 20).toFixed(0)} MiB`;

/** Every machine's processes are this host's too. Programs' pages are left out, since one copy serves them all here. */
async function anonymousBytes(marks) {
  const read = (pid, file) => readFile(`/proc/${pid}/${file}`, "utf8").catch(() => "");
  const bytesOf = async (pid) => {
    const cgroups = await read(pid, "cgroup");
    if (!marks.some((mark) => cgroups.includes(mark))) return 0;
    return 1024 * Number(/RssAnon:\s*(\d+)/.exec(await read(pid, "status"))?.[1] ?? 0);
  };
  return sum(await Promise.all((await readdir("/proc")).filter(Number).map(bytesOf)));
}

export async function run({ sendan, home }) {
  const manager = new Client(managerConnection());
  const ref = (name) => ({ namespace: "default", name });
  const get = (name) => manager.get(Clusters, ref(name));

  /** As a user would ask: at the cluster's own address, through its load balancer. */
  async function isServing(name) {
    const server = `https://${(await get(name)).status.endpoints.api.address}:6443`;
    const api = new Client({ server, credentials: () => ({}), insecure: true });
    return api.text({ path: "/readyz", timeoutMs: 1000 }).finally(() => api.close());
  }

  /** Answers with the seconds until its API was ready, once all of it is. */
  async function create(name, spec) {
    const file = join(home, `${name}.json`);
    const manifest = { apiVersion: "sendan.dev/v1", kind: "Cluster", metadata: { name } };
    await writeFile(file, JSON.stringify({ ...manifest, spec: { version: "1.33.4", ...spec } }));
    const began = performance.now();
    const whole = sendan("apply", "-f", file, "--wait");
    await waitFor("its API", () => isServing(name), { timeoutMs: 300_000, intervalMs: 100 });
    const seconds = (performance.now() - began) / 1000;
    await whole;
    return seconds;
  }

  await create("hotel", { storage: { onDelete: "delete" }, workers: [{ name: "main", flavor: "large" }] });
  await sendan("host", "hotel", "--version", "1.33.4");
  const path = join(home, "hotel.kubeconfig");
  await writeFile(path, (await sendan("kubeconfig", "hotel", "--admin")).stdout, { mode: 0o600 });
  const host = new Client(loadKubeconfig({ path }).connection);

  /** What is in the names of the cgroups that its etcd and control plane run in. */
  async function cgroupMarks({ status }, machines) {
    const pods = await host.list(Pods, { namespace: hostedNamespace(status.id) });
    const own = machines.filter(({ spec }) => spec.role === "etcd" || spec.role === "control-plane");
    const uids = pods.flatMap(({ metadata: { uid } }) => [uid, uid.replaceAll("-", "_")]);
    return [...uids, ...own.map(({ status }) => status.serverId)];
  }

  const rows = [];
  const measured = async (spec) => {
    const results = [];
    for (let round = 0; round < rounds; round++) {
      const seconds = await create("shop", { etcd: { quotaMiB: 128 }, ...spec });
      const machines = await manager.list(Machines, clusterSelector(ref("shop")));
      const memory = await anonymousBytes(await cgroupMarks(await get("shop"), machines));
      results.push({ seconds, machines: machines.length, memory });
      await sendan("delete", "shop", "--purge", "--yes", "--wait");
    }
    return (field) => median(results.map((result) => result[field]));
  };
  for (const mode of ["hosted", "dedicated"]) {
    const middle = await measured({ controlPlane: { mode }, workers: [{ name: "main" }] });
    const isHosted = mode === "hosted";
    rows.push(
      {
        measure: `${mode}: apply to a ready API`,
        value: `${middle("seconds").toFixed(1)} s`,
        target: isHosted ? "10 s" : "",
      },
      { measure: `${mode}: machines`, value: middle("machines") },
      { measure: `${mode}: memory of etcd and the control plane`, value: inMiB(middle("memory")) },
    );
  }
  const alone = await measured({ controlPlane: { mode: "hosted" }, ingress: { replicas: 0 }, workers: [] });
  const note = "no machine boots on the same cores";
  rows.push({
    measure: "hosted, with no nodes: apply to a ready API",
    value: `${alone("seconds").toFixed(1)} s`,
    note,
  });
  await Promise.all([manager.close(), host.close()]);
  return rows;
}
