import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { deployment, repeat } from "../../../test/support/rightsize.js";
import { Client } from "../../kube/client/client.js";
import { advise, findWorkloads, MiB } from "../index.js";
import { Meter, parseKubeletMetrics } from "./meter.js";
import { Observer } from "./observer.js";
import { Recording } from "./recording.js";

const objects = [deployment("{requests: {memory: 400Mi}, limits: {memory: 400Mi}}")];
const [web] = findWorkloads(objects);

/** Each phase's MiB, 15 s apart. The kubelet repeats each reading, and the container uses a tenth of a core. */
function record(phases) {
  const recording = new Recording([web]);
  const readings = Object.entries(phases).flatMap(([phase, values]) => values.map((value) => ({ phase, value })));
  for (const [index, { phase, value }] of readings.entries()) {
    const reading = { container: "app", time: index * 15_000, memory: value * MiB, cpuSeconds: index * 1.5 };
    recording.add(web, "pod", reading, phase);
    recording.add(web, "pod", reading, "loaded");
  }
  return recording;
}

test("drops repeats, and what an idle pod used before the load", () => {
  const [{ memory, cpu }] = record({ idle: [10], loaded: [100, 101, 102] }).usage(["memory", "cpu"], "");
  expect(memory.replicas[0].values).toEqual([100 * MiB, 101 * MiB, 102 * MiB]);
  expect(cpu.replicas[0].values).toEqual([100, 100]);
});

test.each([
  ["starting", 660],
  ["idle", undefined],
])("lowers a CPU limit only to what a start took, when the first reading is of a pod that is %s", (first, limit) => {
  const limited = [deployment("{requests: {cpu: 1}, limits: {cpu: 2}}")];
  const [workload] = findWorkloads(limited);
  const recording = new Recording([workload]);
  for (const [index, phase] of [first, "loaded", "loaded", "loaded"].entries()) {
    recording.add(
      workload,
      "pod",
      { container: "app", time: index * 15_000, memory: MiB, cpuSeconds: 9 + index * 1.5 },
      phase,
    );
  }
  const { cpu } = advise({ usage: recording.usage(["cpu"], ""), objects: limited }, { limits: "scale" })
    .recommendations[0];
  expect([cpu.recommended, cpu.limit?.recommended]).toEqual([110, limit]);
});

test("sizes for the load, and keeps the limit above a start-up that was over before it", () => {
  const usage = record({ starting: [300, 20, 20, 20], loaded: [100, 100] }).usage(["memory"], "");
  const { memory } = advise({ usage, objects }, { strategy: "median", limits: "scale" }).recommendations[0];
  expect(memory).toMatchObject({
    recommended: 100 * MiB,
    limit: { recommended: 330 * MiB },
    analysis: { startUp: { peak: 300 * MiB, durationMs: 60_000 } },
  });
});

test.each([
  ["level use", repeat(100, 12), []],
  ["too few samples", repeat(100, 11), ["web/app"]],
  ["level use after a warm-up", [40, 70, ...repeat(100, 12)], []],
  ["growth", repeat((index) => 100 + 2 * index), ["web/app"]],
])("judges whether the load may stop on %s", (_, loaded, unsettled) => {
  expect(record({ starting: [100, 100], loaded }).unsettled("auto")).toEqual(unsettled);
});

test("reads the working set from a kubelet's page", () => {
  const page = `# TYPE container_cpu_usage_seconds_total counter
container_cpu_usage_seconds_total{container="app",namespace="shop",pod="web-1"} 1.25 1738324800123
container_memory_working_set_bytes{container="app",namespace="shop",pod="web-1"} 6.5011712e+07 1738324800123
container_memory_working_set_bytes{container="ended",namespace="shop",pod="web-1"} 0 1738324800123
container_swap_usage_bytes{container="app",namespace="shop",pod="web-1"} 4096 1738324800123
pod_memory_working_set_bytes{namespace="shop",pod="web-1"} 7e+07 1738324800123
`;
  expect(parseKubeletMetrics(page)).toEqual([
    { namespace: "shop", pod: "web-1", container: "app", time: 1738324800123, memory: 62 * MiB, cpuSeconds: 1.25 },
  ]);
});

/** An API server that has these pages, and forbids the rest. */
async function meterOver(pages) {
  const server = createServer(({ url }, response) => {
    const page = pages[url.split("?")[0]];
    response.writeHead(page ? 200 : 403).end(page ?? "forbidden");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = new Client({ server: `http://127.0.0.1:${server.address().port}`, credentials: () => ({}) });
  onTestFinished(() => client.close().then(() => void server.close()));
  return new Meter(client);
}

test("turns to the metrics API when the kubelets are forbidden", async () => {
  const containers = [{ name: "app", usage: { memory: "2048Ki", cpu: "1500000n" } }];
  const items = [{ metadata: { namespace: "shop", name: "web-1" }, timestamp: "1970-01-01T00:00:09Z", containers }];
  const meter = await meterOver({
    "/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods": JSON.stringify({ items, metadata: {} }),
  });
  expect(await meter.read(["one"], "shop")).toEqual([
    { namespace: "shop", pod: "web-1", container: "app", time: 9000, memory: 2 * MiB, millicores: 1.5 },
  ]);
});

test("says what it needs when neither source answers", async () => {
  await expect((await meterOver({})).read(["one"])).rejects.toThrow(
    /kubelet: forbidden.*metrics-api: forbidden.*nodes\/proxy/s,
  );
});

/** Samples a pod in each phase, from a kubelet. It has 20 MiB of its own, 24 shared, 2 of mapped files, and a cache. */
async function inspect(...steps) {
  const pages = {};
  const observer = new Observer(undefined, "shop", [web], await meterOver(pages));
  const states = [{ workload: web, pods: [{ metadata: { name: "web-1" }, spec: { nodeName: "one" } }] }];
  const [recording, kills] = [new Recording([web]), []];
  for (const [time, [phase, cached, oomKills = 0]] of steps.entries()) {
    const line = (metric, value) =>
      `container_${metric}{container="app",namespace="shop",pod="web-1"} ${value} ${time}\n`;
    const memory = {
      cache: 27 + cached,
      mapped_file: 26,
      total_active_file_bytes: 2 + cached,
      total_inactive_file_bytes: 1,
    };
    const details = Object.entries(memory).map(([metric, value]) => line(`memory_${metric}`, value * MiB));
    pages["/api/v1/nodes/one/proxy/metrics/cadvisor"] = details.join("") + line("oom_events_total", oomKills);
    pages["/api/v1/nodes/one/proxy/metrics/resource"] = line("memory_working_set_bytes", (46 + cached) * MiB);
    if (phase !== "loaded") await observer.sample(states, recording, phase);
    kills.push((await observer.inspect(states, recording, phase)).length);
    await observer.sample(states, recording, phase);
  }
  return { last: recording.usage(["memory"], "")[0].memory.replicas[0].values.at(-1) / MiB, kills };
}

test.each([
  ["a copy that found its image cached", ["starting", 0], 0, 46],
  ["a copy that had to read its image", ["starting", 4], 4, 46],
  ["a copy whose cache the kernel has since dropped", ["starting", 7], 3, 46],
  ["a copy whose cache is more than the headroom would cover", ["starting", 9], 9, 50],
  ["a copy that caches more under load", ["starting", 7], 37, 76],
  ["a copy that read a whole database as it started", ["starting", 500], 500, 530],
  ["a live pod", ["idle", 7], 7, 53],
])("leaves only start-up's cached files out of the samples of %s", async (_, before, cached, last) => {
  expect(await inspect(before, ["loaded", cached])).toMatchObject({ last: expect.closeTo(last) });
});

test("sees an OOM kill that a container survives, but not one from before the run", async () => {
  const { kills } = await inspect(["idle", 0, 2], ["loaded", 0, 2], ["loaded", 0, 3], ["loaded", 0, 3]);
  expect(kills).toEqual([0, 0, 1, 0]);
});
