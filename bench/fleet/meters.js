// What the manager's processes have used, as the kernel and the API server count it.
import { readFileSync } from "node:fs";
import { servicePid } from "../../dist/manager/embedded/index.js";
import { sum } from "../../dist/rightsize/statistics.js";

const processes = ["controllers", "archiver", "kube-apiserver", "etcd", "kube-controller-manager", "sim"];
const proc = (name, file) => readFileSync(`/proc/${servicePid(name)}/${file}`, "utf8");

function cpuSeconds(name) {
  const [user, system] = proc(name, "stat").split(") ")[1].split(" ").slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

/** The most that the process has ever held in memory. */
export function peakMiB(name) {
  return Number(/VmHWM:\s+(\d+)/.exec(proc(name, "status"))[1]) / 1024;
}

/** The samples of one Prometheus metric, each with its labels. */
export async function samplesOf(server, metric) {
  const lines = (await server.text({ path: "/metrics", timeoutMs: 60_000 })).split("\n");
  return lines
    .filter((line) => line.startsWith(`${metric}{`))
    .map((line) => ({
      ...Object.fromEntries([...line.matchAll(/(\w+)="([^"]*)"/g)].map(([, name, value]) => [name, value])),
      value: Number(line.split(" ").at(-1)),
    }));
}

/** By resource, refused ones included. Leases are left out. */
async function writesSoFar(api) {
  const writes = {};
  for (const { verb, resource, value } of await samplesOf(api, "apiserver_request_total")) {
    if (/POST|PUT|PATCH|APPLY|DELETE/.test(verb) && resource !== "leases")
      writes[resource] = (writes[resource] ?? 0) + value;
  }
  return writes;
}

/** Does the work, and answers with its time, each process's CPU time, and the writes to the API. */
export async function metered(api, work) {
  const before = { writes: await writesSoFar(api), cpu: processes.map(cpuSeconds), at: performance.now() };
  const result = await work();
  const seconds = (performance.now() - before.at) / 1000;
  const cpu = Object.fromEntries(processes.map((name, index) => [name, cpuSeconds(name) - before.cpu[index]]));
  const byResource = Object.entries(await writesSoFar(api))
    .map(([resource, count]) => [resource, count - (before.writes[resource] ?? 0)])
    .filter(([, count]) => count > 0);
  const listed = (pairs) => pairs.map(([name, amount]) => `${name} ${Math.round(amount)}`).join(", ");
  console.error(`  ${seconds.toFixed(0)} s\n  CPU seconds: ${listed(Object.entries(cpu))}`);
  console.error(
    `  writes: ${listed(byResource) || "none"}\n  controllers' peak: ${peakMiB("controllers").toFixed(0)} MiB`,
  );
  return { result, seconds, cpu, writes: sum(byResource.map(([, count]) => count)) };
}
