import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { request } from "node:http";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa, type ResultPromise } from "execa";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { sendan } from "../../../test/support/cli.js";
import { deployment } from "../../../test/support/rightsize.js";
import { installPackages } from "../../host/packages.js";
import { waitFor } from "../../time.js";
import { MiB, readPrometheus } from "../index.js";

const end = Date.UTC(2025, 0, 31, 12);
const minutes = 240;
const odd = 'a"b\\c}';
let folder: string;
let server: ResultPromise;
let url: string;

/** Four hours of what cAdvisor and kube-state-metrics export, a sample every 15 s. */
function history() {
  const lines = [];
  const add = (metric, labels, value) => {
    const pairs = Object.entries({ namespace: "shop", container: "app", ...labels });
    const name = `${metric}{${pairs.map(([label, text]) => `${label}=${JSON.stringify(text)}`)}}`;
    for (let second = 0; second <= minutes * 60; second += 15) {
      lines.push(
        `${name} ${typeof value === "function" ? value(second) : value} ${end / 1000 - minutes * 60 + second}`,
      );
    }
  };
  const workingSet = (labels, mebibytes) => add("container_memory_working_set_bytes", labels, mebibytes * MiB);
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
  sendan(["rightsize", "recommend", "--until", new Date(end).toISOString(), ...args], { cwd: folder, env });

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

test("keeps quotes and braces in a label's value as text", async () => {
  const [{ memory }] = await read({ name: "db", namespace: undefined }, { labels: { cluster: odd } });
  expect(levels(memory)).toEqual([[60]]);
  expect((await read({ name: '.*"}' }))[0].memory.replicas).toEqual([]);
});

test("does not mix two namespaces' workloads of one name", async () => {
  await expect(read({ name: "db", namespace: undefined })).rejects.toThrow("several namespaces: shop, test");
});

test("recommends memory and CPU for a manifest", async () => {
  const { stdout } = await recommend(["--prometheus", url, "-f", "web.json", "-o", "json"]);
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
  const proxy = createServer({ key: pem, cert: pem }, (asked, answer) => {
    if (asked.headers.authorization !== "Bearer sesame") return answer.writeHead(401).end();
    asked.pipe(
      request(url + asked.url, { method: asked.method, headers: asked.headers }, (reply) => reply.pipe(answer)),
    );
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close());
  const address = `127.0.0.1:${proxy.address().port}`;
  const through = (login, flags, env) =>
    recommend(["--prometheus", `https://${login}${address}`, "--workload", "web", ...flags], env);
  const trusted = ["--prometheus-ca", "ca.pem"];

  expect((await through("", [])).stderr).toContain("--prometheus-ca");
  const refused = await through("me:hunter2@", trusted);
  expect(refused.stderr).toContain("answered 401");
  for (const secret of ["hunter2", btoa("me:hunter2")]) expect(refused.stdout + refused.stderr).not.toContain(secret);
  expect((await through("", trusted, { SENDAN_PROMETHEUS_TOKEN: "sesame" })).stdout).toContain("132Mi");
});
