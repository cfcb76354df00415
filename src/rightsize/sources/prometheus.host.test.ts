import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer as createHttpServer, request } from "node:http";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { execa, type ResultPromise } from "execa";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { sendan } from "../../../test/support/cli.js";
import { deployment } from "../../../test/support/rightsize.js";
import { installPackages } from "../../host/packages.js";
import { waitFor } from "../../time.js";
import { findPrometheus, MiB, readPrometheus } from "../index.js";

const end = Date.UTC(2025, 0, 31, 12);
const minutes = 240;
const odd = 'a"b\\c}';
/** As long as Kubernetes lets the beginning of a pod's name be. */
const long = "a".repeat(58);
let folder: string;
let server: ResultPromise;
let url: string;

/** Four hours of what cAdvisor and kube-state-metrics export, a sample every 15 s. */
function history() {
  const lines = [];
  const add = (metric, labels, value, [from, to] = [0, minutes * 60]) => {
    const pairs = Object.entries({ namespace: "shop", container: "app", ...labels }).filter(
      ([, text]) => text !== undefined,
    );
    const name = `${metric}{${pairs.map(([label, text]) => `${label}=${JSON.stringify(text)}`)}}`;
    for (let second = from; second <= to; second += 15) {
      lines.push(
        `${name} ${typeof value === "function" ? value(second) : value} ${end / 1000 - minutes * 60 + second}`,
      );
    }
  };
  const workingSet = (labels, mebibytes, during?) =>
    add("container_memory_working_set_bytes", labels, mebibytes * MiB, during);
  const [first, second] = ["web-7d9f8b6c54-x2k9p", "web-7d9f8b6c54-qw4zt"];
  workingSet({ pod: first }, 100);
  workingSet({ pod: first, job: "second-scraper" }, 100);
  workingSet({ pod: second }, 120);
  workingSet({ pod: first, container: "" }, 900);
  workingSet({ pod: first, container: "POD" }, 1);
  workingSet({ pod: "web-admin-5c6b7d8f9-zz2zz" }, 700);
  workingSet({ pod: "db-0" }, 50);
  workingSet({ pod: "db-0", namespace: "test", cluster: odd }, 60);
  workingSet({ pod: "cache-0" }, 40);
  add("container_memory_usage_bytes", { pod: first }, 800 * MiB);
  add("container_cpu_usage_seconds_total", { pod: first }, (time) => time / 4);
  add("container_oom_events_total", { pod: "db-0" }, (time) => Math.floor(time / 5000));
  add("container_spec_memory_limit_bytes", { pod: "db-0" }, 64 * MiB);
  for (const [pod, reason] of [
    ["cache-0", "OOMKilled"],
    [first, "Error"],
  ]) {
    add("kube_pod_container_status_restarts_total", { pod }, (time) => Number(time > 600));
    add("kube_pod_container_status_last_terminated_reason", { pod, reason }, 1);
  }

  const failed = { namespace: "kills", pod: "import-29000000-x2k9p" };
  workingSet(failed, 100, [600, 1200]);
  add("kube_pod_container_status_terminated_reason", { ...failed, reason: "OOMKilled" }, 1, [1215, 6000]);
  add("kube_pod_container_resource_limits", { ...failed, resource: "memory" }, 256 * MiB, [600, 6000]);
  for (const [pod, mebibytes] of Object.entries({ "full-0": 240, "hung-0": 60 })) {
    const labels = { namespace: "kills", pod };
    workingSet(labels, mebibytes);
    add("container_spec_memory_limit_bytes", labels, 256 * MiB);
    add("kube_pod_container_status_restarts_total", labels, (time) => Number(time > 600));
    add("kube_pod_container_status_last_terminated_reason", { ...labels, reason: "Error" }, 1, [615, 3000]);
    add("kube_pod_container_status_last_terminated_exitcode", labels, 137, [615, 3000]);
  }

  for (const k8s_cluster of ["east", "west"]) workingSet({ namespace: "twice", pod: first, k8s_cluster }, 100);
  for (const cluster of [undefined, "edge"]) workingSet({ namespace: "federated", pod: first, cluster }, 100);
  workingSet({ namespace: "namesakes", pod: first }, 100);
  workingSet({ namespace: "namesakes", pod: "web-29000000-x2k9p" }, 900);

  const lately = [minutes * 60 - 60, minutes * 60];
  const state = (metric, labels, value = 1) => add(metric, { container: undefined, ...labels }, value, lately);
  for (const [suffix, random, mebibytes] of [
    ["-a", "bbbbb", 100],
    ["-b", "ccccc", 900],
  ]) {
    const [pod, replicaset] = [long + random, `${long}${suffix}-7d9f8b6c54`];
    for (const namespace of ["cut", "owned"]) workingSet({ namespace, pod }, mebibytes);
    state("kube_pod_owner", { namespace: "owned", pod, owner_kind: "ReplicaSet", owner_name: replicaset });
    state("kube_replicaset_owner", {
      namespace: "owned",
      replicaset,
      owner_kind: "Deployment",
      owner_name: long + suffix,
    });
  }

  const namespace = "scaled";
  for (const pod of [first, second, "queue-0"]) {
    workingSet({ namespace, pod }, 100);
    add("container_cpu_usage_seconds_total", { namespace, pod }, (time) => time / 5);
    state("kube_pod_container_resource_requests", { namespace, pod, container: "app", resource: "memory" }, 500 * MiB);
    state("kube_pod_container_resource_requests", { namespace, pod, container: "app", resource: "cpu" }, 0.4);
    state(
      "kube_pod_init_container_resource_requests",
      { namespace, pod, container: "init", resource: "memory" },
      200 * MiB,
    );
  }
  const keda = { namespace, horizontalpodautoscaler: "keda-hpa-front" };
  state("kube_horizontalpodautoscaler_info", {
    ...keda,
    scaletargetref_kind: "Deployment",
    scaletargetref_name: "web",
  });
  state(
    "kube_horizontalpodautoscaler_spec_target_metric",
    { ...keda, metric_name: "cpu", metric_target_type: "utilization" },
    50,
  );
  for (const update_mode of ["Auto", "Off"]) {
    const labels = {
      namespace,
      verticalpodautoscaler: "db",
      target_kind: "StatefulSet",
      target_name: "queue",
      update_mode,
    };
    state("kube_verticalpodautoscaler_spec_updatepolicy_updatemode", labels, Number(update_mode === "Auto"));
  }
  return `${lines.join("\n")}\n# EOF\n`;
}

beforeAll(async () => {
  await installPackages(["prometheus", "openssl"]);
  folder = await mkdtemp(join(tmpdir(), "prometheus-"));
  await writeFile(join(folder, "history"), history());
  await writeFile(join(folder, "prometheus.yml"), "");
  await writeFile(join(folder, "web.json"), JSON.stringify(deployment("requests: {memory: 500Mi}")));
  const inFolder = execa({ cwd: folder });
  await inFolder`promtool tsdb create-blocks-from openmetrics history data`;
  const flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
  server = inFolder("prometheus", flags, { reject: false });
  let log = "";
  server.stderr.on("data", (text) => {
    log += text;
  });
  url = `http://${await waitFor("Prometheus to listen", () => /Listening on.*address=(\S+)/.exec(log)?.[1])}`;
  await waitFor("Prometheus to be ready", async () => (await fetch(`${url}/-/ready`)).ok);
});

afterAll(async () => {
  server?.kill();
  await server;
  await rm(folder, { recursive: true });
});

const read = (target, more) =>
  readPrometheus({ url, start: end - minutes * 60_000, end, step: 60_000, ...more }, [
    { namespace: "shop", ...target },
  ]);
const levels = ({ replicas }) => replicas.map(({ values }) => [...new Set(values)].map((value) => value / MiB)).sort();
const recommend = (args, env) =>
  sendan(["rightsize", "recommend", "--until", new Date(end).toISOString(), "--min-span", "3h", ...args], {
    cwd: folder,
    env,
  });

test("reads the working set of each replica, and nothing of web-admin, the sandbox or the page cache", async () => {
  const usages = await read({ name: "web", kind: "Deployment" });
  expect(usages).toMatchObject([{ container: "app", memory: { metric: "working set" } }]);
  expect(levels(usages[0].memory)).toEqual([[100], [120]]);
  expect(usages[0].cpu.replicas[0].values.at(-1)).toBeCloseTo(250);
  expect(usages[0].oomKills).toBeUndefined();
});

test("reads a range of more than 11,000 points, each point once", async () => {
  const [{ memory }] = await read({ name: "db" }, { step: 15_000, start: end - 20_500 * 15_000 });
  expect(memory.replicas[0].times).toEqual(Array.from({ length: 961 }, (_, index) => end - (960 - index) * 15_000));
});

test("finds the workloads of a namespace by their pods' names", async () => {
  expect((await read({})).map(({ workload }) => workload).sort()).toEqual(["cache", "db", "web", "web-admin"]);
});

test("counts OOM kills from cAdvisor and from kube-state-metrics", async () => {
  expect((await read({ name: "db" }))[0].oomKills).toEqual({ count: 2, limit: 64 * MiB });
  expect((await read({ name: "cache" }))[0].oomKills).toEqual({ count: 1 });
});

test("counts the kill of a container that is not restarted, and a plain 137 near the limit", async () => {
  const usages = await read({ namespace: "kills" });
  const kills = usages.map(({ workload, oomKills, unexplainedKills }) => [workload, { oomKills, unexplainedKills }]);
  expect(Object.fromEntries(kills)).toEqual({
    import: { oomKills: { count: 1, limit: 256 * MiB } },
    full: { oomKills: { count: 1, limit: 256 * MiB } },
    hung: { unexplainedKills: 1 },
  });
});

test("does not mix two clusters, whatever their label is called", async () => {
  const target = { name: "web", namespace: "twice" };
  await expect(read(target)).rejects.toThrow("--label k8s_cluster=east, or --label k8s_cluster=west");
  await expect(read({ ...target, namespace: "federated" })).rejects.toThrow(
    "--label cluster=, or --label cluster=edge",
  );
  expect(levels((await read(target, { labels: { k8s_cluster: "east" } }))[0].memory)).toEqual([[100]]);
});

test("does not mix a Deployment with the CronJob of its name", async () => {
  const levelsOf = async (kind) => levels((await read({ name: "web", kind, namespace: "namesakes" }))[0].memory);
  expect([await levelsOf("Deployment"), await levelsOf("CronJob")]).toEqual([[[100]], [[900]]]);
});

test("tells names that are cut alike apart by their owners, and without those lists the pods", async () => {
  const target = { name: `${long}-a`, kind: "Deployment" };
  const [{ memory }] = await read({ ...target, namespace: "owned" });
  expect([levels(memory), memory.unusable]).toEqual([[[100]], undefined]);
  expect((await read({ namespace: "owned" })).map(({ workload }) => workload)).toEqual([`${long}-a`, `${long}-b`]);
  for (const asked of [target, {}]) {
    expect(await read({ ...asked, namespace: "cut" })).toMatchObject([
      { memory: { unusable: expect.stringContaining(`${long}bbbbb, ${long}ccccc`) } },
    ]);
  }
});

test("without a manifest, finds requests and autoscalers, and says what would be freed", async () => {
  const { stdout } = await recommend(["--prometheus", url, "-n", "scaled", "-o", "json"]);
  expect(JSON.parse(stdout)).toMatchObject({
    recommendations: [
      { workload: "queue", memory: { reason: expect.stringContaining("VerticalPodAutoscaler db") } },
      {
        workload: "web",
        replicas: 2,
        memory: { current: 500 * MiB, recommended: 110 * MiB },
        cpu: { current: 400, recommended: 220, targets: [{ current: 50, recommended: 91 }] },
      },
    ],
    freed: { memory: 2 * (500 - 200) * MiB, cpu: 2 * (400 - 220) },
  });
});

test("leaves a manifest's request alone for an autoscaler that only Prometheus knows", async () => {
  await writeFile(join(folder, "cpu.json"), JSON.stringify(deployment("requests: {cpu: 400m}")));
  const { stdout } = await recommend(["--prometheus", url, "-n", "scaled", "-f", "cpu.json"]);
  expect(stdout).toMatch(/cpu +skip .*keda-hpa-front targets cpu utilisation.*220m with a target of 91%/s);
});

test.each([
  [{ warnings: ["a store is down"] }, "a store is down"],
  [{ isPartial: true }, "isPartial"],
  [{ warnings: ["PromQL info: metric might not be a counter"] }, undefined],
])("knows whether an answer with %j is partial", async (more, partial) => {
  const proxy = createHttpServer(async (asked, answer) => {
    const reply = await fetch(url + asked.url, { method: "POST", body: new URLSearchParams(await readText(asked)) });
    answer.end(JSON.stringify({ ...(await reply.json()), ...more }));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close());
  const [{ memory, cpu }] = await read({ name: "web" }, { url: `http://127.0.0.1:${proxy.address().port}` });
  expect([memory.partial, cpu.partial]).toEqual([partial, partial]);
});

test("finds the Service of a Prometheus that has containers' use, and reads it through the API server", async () => {
  const service = (name) => ({
    metadata: { name, namespace: "watch" },
    spec: { ports: [{ name: "web", port: 9090 }] },
  });
  const client = {
    list: async () => [service("empty"), service("main")],
    json: async ({ path, query }) =>
      path === "/api/v1/namespaces/watch/services/main:9090/proxy/api/v1/query_range"
        ? (await fetch(`${url}/api/v1/query_range?${new URLSearchParams(query)}`)).json()
        : { data: { result: [] } },
  };
  const [{ memory }] = await read({ name: "web" }, await findPrometheus(client, end));
  expect(levels(memory)).toEqual([[100], [120]]);
});

test("keeps quotes and braces in a label's value as text", async () => {
  const [{ memory }] = await read({ name: "db", namespace: undefined }, { labels: { cluster: odd } });
  expect(levels(memory)).toEqual([[60]]);
  expect((await read({ name: '.*"}' }))[0].memory.replicas).toEqual([]);
});

test("does not mix two namespaces' workloads of one name", async () => {
  await expect(read({ name: "db", namespace: undefined })).rejects.toThrow("several namespaces: shop, test");
});

test("recommends memory and CPU for a manifest", async () => {
  const { stdout } = await recommend(["--prometheus", url, "-n", "shop", "-f", "web.json", "-o", "json"]);
  expect(JSON.parse(stdout).recommendations).toMatchObject([
    {
      namespace: "shop",
      memory: { action: "lower", recommended: 132 * MiB },
      cpu: { action: "set", recommended: 275 },
    },
  ]);
});

test("an empty result gives no number, prints the query and fails", async () => {
  const { stdout, exitCode } = await recommend(["--prometheus", url, "-f", "web.json", "-n", "shpo", "--write"]);
  expect(stdout).toMatch(/skip +500Mi +-/);
  expect(stdout).toContain('container_memory_working_set_bytes{namespace="shpo"');
  expect(exitCode).toBe(1);
});

test("passes a proxy that wants a token and has its own CA, and shows no secret when refused", async () => {
  const { stdout: pem } =
    await execa`openssl req -x509 -newkey ed25519 -nodes -keyout - -subj /CN=proxy -addext subjectAltName=IP:127.0.0.1`;
  await writeFile(join(folder, "ca.pem"), pem.slice(pem.indexOf("-----BEGIN CERTIFICATE")));
  const logins = [];
  const proxy = createServer({ key: pem, cert: pem }, (asked, answer) => {
    logins.push(asked.headers.authorization);
    if (asked.headers.authorization !== "Bearer sesame") return answer.writeHead(401).end();
    asked.pipe(
      request(url + asked.url, { method: asked.method, headers: asked.headers }, (reply) => reply.pipe(answer)),
    );
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close());
  const address = `127.0.0.1:${proxy.address().port}`;
  const through = (login, flags, env) =>
    recommend(["--prometheus", `https://${login}${address}`, "-n", "shop", "--workload", "web", ...flags], env);
  const trusted = ["--prometheus-ca", "ca.pem"];

  expect((await through("", [])).stderr).toContain("--prometheus-ca");
  expect((await through("", ["--prometheus-ca", "web.json"])).stderr).toContain("it holds no certificate");
  await through(":hunter2@", trusted);
  expect(logins).toEqual([`Basic ${btoa(":hunter2")}`]);
  const refused = await through("me:hunter2@", trusted);
  expect(refused.stderr).toContain("answered 401");
  for (const secret of ["hunter2", btoa("me:hunter2")]) expect(refused.stdout + refused.stderr).not.toContain(secret);
  expect((await through("", trusted, { SENDAN_PROMETHEUS_TOKEN: "sesame" })).stdout).toContain("132Mi");
});
