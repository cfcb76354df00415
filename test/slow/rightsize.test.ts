// The scenarios share one cluster and run at once. Those that fill a node have a tainted node to themselves.
import { chmod, copyFile, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, it, vi } from "vitest";
import { installPackages } from "../../src/host/packages.js";
import { kubernetesPrograms } from "../../src/host/programs.js";
import { managerVersion } from "../../src/images/versions.js";
import { Deployments, Ingresses, Namespaces, Pods } from "../../src/kube/objects/kinds.js";
import { MiB } from "../../src/rightsize/index.js";
import { createCluster, eventually, useOwnManager } from "../support/e2e.js";
import { eater, eaterPod, project } from "../support/eater.js";

vi.setConfig({ maxConcurrency: 7 });
let shop;

useOwnManager();
beforeAll(async () => {
  shop = await createCluster("shop");
});

/** Long enough for a kubelet to measure twice. The scenarios share their cores, so answers may be slow. */
const briefly = "--duration 45s --interval 2s --verify-duration 8s --max-latency 25s";
const memory = (request, limit?) => ({
  requests: { memory: `${request}Mi` },
  limits: limit && { memory: `${limit}Mi` },
});
const resourcesOf = (pod) => pod.status.containerStatuses[0].resources;
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid);
const scratchIn = (text) => /rightsize-[0-9a-f]{8}/.exec(text)?.[0];

describe.concurrent("sendan rightsize", () => {
  /** Where pods go to have the node of this role, and how many MiB it has left for them. */
  async function reserve(role, { rightsize }) {
    const [name] = await shop.names(role);
    const audit = async () => {
      const { nodes, blocked } = await rightsize("audit");
      return { node: nodes.find((node) => node.name === name), blocked };
    };
    const { allocatable, requested } = (await audit()).node.memory;
    const pod = { nodeSelector: { "kubernetes.io/hostname": name }, tolerations: [{ operator: "Exists" }] };
    return { name, pod, room: (allocatable - requested) / MiB, audit };
  }

  it("finds the node that low requests overcommit, and right-sizing relieves it", async ({
    expect,
    onTestFinished,
  }) => {
    const { pod, room, audit } = await reserve("control-plane", await project(shop, [], onTestFinished));
    // A node of 1000 at two fifths of the scale. A pod that only requests takes up the rest.
    const sized = (name, request, use) =>
      eater(name, { env: { USE: 0.4 * use }, resources: memory(0.4 * request), pod });
    const filler = eaterPod("filler", { env: { USE: 0 }, resources: memory(Math.floor(room) - 400), pod });
    const app = await project(
      shop,
      [filler, ...sized("a", 300, 500), ...sized("b", 300, 400), ...sized("c", 200, 300)],
      onTestFinished,
    );
    await app.deploy();
    await app.ready(4);
    const ours = ({ node }) => node.overRequest.filter(({ namespace }) => namespace === app.namespace);
    await expect.poll(async () => ours(await audit()), { timeout: 120_000, interval: 5000 }).toHaveLength(3);
    await expect.poll(async () => (await audit()).node.overcommitted, { timeout: 60_000, interval: 5000 }).toBe(true);

    const before = await app.pods();
    const choice = "--workload a --workload b --workload c --strategy krr --resources memory";
    const run = await app.rightsize(
      `run -f app.yaml -n ${app.namespace} --live --service a ${choice} ${briefly} --write --no-verify`,
    );
    expect(run).toMatchObject({ exitCode: 0, outcome: { result: "unverified", resizes: [] } });
    expect(run.recommendations.map(({ memory }) => memory.action)).toEqual(["raise", "raise", "raise"]);
    expect((await app.pods()).map(resourcesOf)).toEqual(before.map(resourcesOf));

    await app.kubectl("delete", "deployments", "--all", "--cascade=foreground");
    await app.kubectl("apply", "-f", "app.yaml");
    await app.ready(2);
    await eventually("the scheduler to turn a pod away", async () =>
      (await app.pods()).some(({ status }) => status.conditions?.[0].message?.includes("Insufficient memory")),
    );
    const measured = async () => {
      const { node } = await audit();
      return node.memory.requested - node.memory.used > (room - 420) * MiB && node;
    };
    expect(await eventually("the node to be measured", measured)).toMatchObject({ overcommitted: false });
  });

  it("finds the pods that high requests keep out, and right-sizing lets them in", async ({
    expect,
    onTestFinished,
  }) => {
    const { name, pod, room, audit } = await reserve("ingress", await project(shop, [], onTestFinished));
    const scaled = (amount) => Math.floor((amount * room) / 1000);
    const settings = (request, use) => ({ env: { USE: scaled(use) }, resources: memory(scaled(request)), pod });
    const app = await project(
      shop,
      [...eater("a", settings(500, 400)), ...eater("b", settings(400, 200))],
      onTestFinished,
    );
    await app.deploy();
    await app.ready(2);
    const create = (object) =>
      shop.client.create(Pods, { ...object, metadata: { ...object.metadata, namespace: app.namespace } });
    const bound = (podName) => eaterPod(podName, { ...settings(200, 200), pod: { ...pod, nodeName: name } });
    await create(eaterPod("scheduled", settings(200, 200)));
    await create(bound("bound"));
    const blocked = async () => (await audit()).blocked.filter(({ namespace }) => namespace === app.namespace);
    await expect.poll(blocked, { timeout: 120_000, interval: 5000 }).toMatchObject([
      { pod: "bound", state: "OutOfmemory", node: name, resource: "memory" },
      { pod: "scheduled", state: "Pending", node: name, resource: "memory" },
    ]);

    const before = uidsOf(await app.pods("b"));
    const run = await app.rightsize(
      `run -f app.yaml -n ${app.namespace} --live --service a --strategy median ${briefly} --write`,
    );
    expect(run, run.stderr).toMatchObject({
      exitCode: 0,
      outcome: { resizes: [{ how: "in-place" }, { how: "in-place" }] },
    });
    expect(uidsOf(await app.pods("b"))).toEqual(before);
    await app.ready(3);
    await app.kubectl("delete", "pod", "scheduled", "bound");
    await create(bound("bound-again"));
    await app.ready(3);
    expect(await blocked()).toEqual([]);
  });

  it("raises a container that is OOM-killed, until it lives", async ({ expect, onTestFinished }) => {
    const settings = { env: { USE: 20, USE_UNDER_LOAD: 70 }, resources: memory(60, 60) };
    const app = await project(shop, eater("web", settings), onTestFinished);
    const run = await app.rightsize(
      `run -f app.yaml --service web ${briefly} --resources memory --limits scale --write`,
    );
    expect(run, run.stderr).toMatchObject({ exitCode: 0, outcome: { result: "verified", raises: 1 } });
    const { action, oomKills, recommended, limit } = run.recommendations[0].memory;
    expect([action, oomKills > 0, limit.recommended >= 90 * MiB]).toEqual(["raise", true, true]);
    expect(await app.read()).toContain(`memory: ${recommended / MiB}Mi`);
  });

  it("tests what an overlay renders, and patches the overlay and not its base", async ({ expect, onTestFinished }) => {
    const app = await project(shop, eater("web", { env: { USE: 20 }, resources: memory(200) }), onTestFinished);
    // Root's cache is closed to the user who runs Sendan here.
    await copyFile(join(await kubernetesPrograms(managerVersion), "kubectl"), join(app.cwd, "kubectl"));
    await mkdir(join(app.cwd, "dev"));
    await writeFile(join(app.cwd, "dev/kustomization.yaml"), "namespace: dev\nresources: [../app.yaml]\n");
    await chmod(join(app.cwd, "dev/kustomization.yaml"), 0o666);
    const run = await app.rightsize(`run -f dev --service web ${briefly} --resources memory --write`);
    expect(run, run.stderr).toMatchObject({ exitCode: 0, outcome: { result: "verified" } });
    const { recommended } = run.recommendations[0].memory;
    expect(await app.read("dev/kustomization.yaml")).toContain(`memory: ${recommended / MiB}Mi`);
    expect(await app.read()).toBe(app.manifest);
  });

  it("rolls a live workload back when it is OOM-killed with its new limit", async ({ expect, onTestFinished }) => {
    const settings = { kind: "StatefulSet", env: { USE: 40, STARVES_BELOW: 100 }, resources: memory(120, 120) };
    const app = await project(shop, eater("web", settings), onTestFinished);
    await app.deploy();
    const run = await app.rightsize(
      `run -f app.yaml -n ${app.namespace} --live --service web ${briefly} --limits scale --rollout --write`,
    );
    expect(run, run.stderr).toMatchObject({
      exitCode: 1,
      outcome: { result: "rolled-back", reason: expect.stringContaining("web/app was OOM-killed") },
    });
    expect((await app.pods()).map(resourcesOf)).toEqual([memory(120, 120)]);
    expect(await app.read()).toBe(app.manifest);
  });

  it("lowers an inflated request in a copy that takes nothing from the real one", async ({
    expect,
    onTestFinished,
  }) => {
    const rules = [{ host: "live.example.test" }];
    const objects = [
      ...eater("web", { replicas: 2, env: { USE: 60, TOKEN: "secret" }, resources: memory(150) }),
      { apiVersion: "networking.k8s.io/v1", kind: "Ingress", metadata: { name: "web" }, spec: { rules } },
    ].map((object) => ({ ...object, metadata: { ...object.metadata, namespace: "production" } }));
    const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name: "eater" } };
    const app = await project(shop, [...objects, role], onTestFinished);
    const flags = `${briefly} --path /a//b?c -H Authorization:secret --resources memory --write --report out.html`;
    const running = app.rightsize(`run -f app.yaml --service web ${flags}`);

    const copies = async () =>
      (await shop.client.list(Pods)).filter(({ spec }) => spec.containers[0].env?.some(({ name }) => name === "TOKEN"));
    const logOf = ({ metadata }) => shop.kubectl(["logs", "-n", metadata.namespace, metadata.name]);
    const asked = async () =>
      (await Promise.all((await copies()).map(logOf))).map(({ stdout }) => stdout.split("\n")[0]);
    await expect.poll(asked, { timeout: 180_000, interval: 2000 }).toEqual(["GET web /a//b?c", "GET web /a//b?c"]);
    const [copy] = await copies();
    await shop.apply({ ...objects.at(-1), metadata: { name: "other" }, spec: { rules: [{ host: "other.test" }] } });
    expect((await shop.client.list(Ingresses)).map(({ spec }) => spec.rules[0].host)).toEqual(["other.test"]);

    const run = await running;
    expect(run.stderr).toContain("Left out of the copy: Ingress web, ClusterRole eater.");
    expect(run).toMatchObject({ exitCode: 0, outcome: { result: "verified", resizes: [{ how: "in-place" }] } });
    const { action, recommended, analysis, freed } = run.recommendations[0].memory;
    expect([action, freed]).toEqual(["lower", 2 * (150 * MiB - recommended)]);
    expect(Math.abs(analysis.typical / MiB - 60)).toBeLessThan(12);
    expect(await app.read()).toBe(app.manifest.replace("150Mi", `${recommended / MiB}Mi`));
    expect(await app.read("out.html")).toContain("Latency with the new requests");
    expect(run.outcome.namespace).toBe(copy.metadata.namespace);
    expect(await shop.client.get(Namespaces, { name: run.outcome.namespace })).toBeUndefined();
  });

  it("rolls out a new QoS class, and leaves CPU to its autoscaler", async ({ expect, onTestFinished }) => {
    const app = await project(shop, eater("web", { env: { USE: 40 } }), onTestFinished);
    await app.deploy();
    await app.kubectl("autoscale", "deployment", "web", "--max=1", "--cpu-percent=80");
    const run = await app.rightsize(`run -f app.yaml -n ${app.namespace} --live --service web ${briefly} --write`);
    expect(run, run.stderr).toMatchObject({
      exitCode: 0,
      recommendations: [
        { qosChange: { from: "BestEffort", to: "Burstable" }, memory: { action: "set" }, cpu: { action: "skip" } },
      ],
      outcome: { result: "verified", resizes: [{ how: "rollout", why: expect.stringMatching(/QoS class/i) }] },
    });
    expect((await app.pods()).map(({ status }) => status.qosClass)).toEqual(["Burstable"]);
  });

  it("keeps to a LimitRange, and resizes back in place when requests fail", async ({ expect, onTestFinished }) => {
    const resources = { requests: { memory: "100Mi", cpu: "200m" } };
    const app = await project(shop, eater("web", { env: { USE: 30, NEEDS_ITS_CPU: 1 }, resources }), onTestFinished);
    await app.deploy();
    await app.ready(1);
    const before = await app.pods();
    const spec = { limits: [{ type: "Container", min: { memory: "70Mi" } }] };
    await shop.apply({
      apiVersion: "v1",
      kind: "LimitRange",
      metadata: { name: "floor", namespace: app.namespace },
      spec,
    });
    const run = await app.rightsize(
      `run -f app.yaml -n ${app.namespace} --live --service web ${briefly} --duration 60s --write`,
    );
    expect(run, run.stderr).toMatchObject({
      exitCode: 1,
      recommendations: [{ memory: { recommended: 70 * MiB, cappedBy: "the minimum of LimitRange floor" } }],
      outcome: { result: "rolled-back", resizes: [{ how: "in-place" }], reason: expect.stringContaining("503") },
    });
    const after = await app.pods();
    expect([uidsOf(after), after.map(resourcesOf)]).toEqual([uidsOf(before), [resources]]);
    expect((await shop.client.get(Deployments, { namespace: app.namespace, name: "web" })).metadata.generation).toBe(1);
    expect(await app.read()).toBe(app.manifest);
  });

  it("ends a rollback for whose new pod there is no room, and keeps the old pod", async ({
    expect,
    onTestFinished,
  }) => {
    // The CPU request that the run adds can be taken away only by a rollout, whose pod cannot go beside the old one.
    const apart = { topologyKey: "kubernetes.io/os", labelSelector: { matchLabels: { app: "web" } } };
    const pod = { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } } };
    const settings = { env: { USE: 20, NEEDS_ITS_CPU: 1 }, resources: memory(60), pod };
    const app = await project(shop, eater("web", settings), onTestFinished);
    await app.deploy();
    await app.ready(1);
    const before = uidsOf(await app.pods());
    const run = await app.rightsize(
      `run -f app.yaml -n ${app.namespace} --live --service web ${briefly} --duration 60s --timeout 1h --write`,
    );
    expect(run, run.stderr).toMatchObject({ exitCode: 1, outcome: { result: "failed" } });
    expect(run.stderr).toMatch(/the rollback did not finish.*no node takes it.*Make room on a node/s);
    expect(uidsOf(await app.pods())).toEqual(expect.arrayContaining(before));
  });

  it("resizes no live pod for a manifest that cannot be written", async ({ expect, onTestFinished }) => {
    const app = await project(shop, eater("web", { env: { USE: 20 }, resources: memory(60) }), onTestFinished);
    await Promise.all([app.deploy(), chmod(join(app.cwd, "app.yaml"), 0o444)]);
    const run = await app.rightsize(`run -f app.yaml -n ${app.namespace} --live --service web ${briefly} --write`);
    expect(run, run.stderr).toMatchObject({
      exitCode: 1,
      outcome: { result: "failed", resizes: [], reason: expect.stringContaining("app.yaml is read-only") },
    });
    expect((await app.pods()).map(resourcesOf)).toEqual([memory(60)]);
  });

  it("gives up on a container that no raise satisfies", async ({ expect, onTestFinished }) => {
    const app = await project(
      shop,
      eater("web", { kind: "Pod", env: { USE: 1000 }, resources: memory(32, 32) }),
      onTestFinished,
    );
    const run = await app.rightsize(`run -f app.yaml --service web --limits scale --write`);
    expect(run, run.stderr).toMatchObject({
      exitCode: 1,
      outcome: { raises: 3, reason: expect.stringContaining("still OOM-killed after 3 raises") },
    });
    expect(await app.read()).toBe(app.manifest);
  });

  it("recommends from a Prometheus that scrapes the kubelet", async ({ expect, onTestFinished }) => {
    const app = await project(shop, eater("web", { env: { USE: 50 }, resources: memory(120) }), onTestFinished);
    await Promise.all([app.deploy(), installPackages(["prometheus"])]);
    await app.ready(1);
    const [{ spec }] = await app.pods();
    const { server, credentials } = shop.client.connection;
    const { ca, token } = await credentials();
    const job = {
      job_name: "kubelet",
      scrape_interval: "5s",
      scheme: "https",
      metrics_path: `/api/v1/nodes/${spec.nodeName}/proxy/metrics/cadvisor`,
      tls_config: { ca_file: "ca.crt" },
      authorization: { credentials: token },
      static_configs: [{ targets: [new URL(server).host] }],
    };
    await writeFile(join(app.cwd, "ca.crt"), ca);
    await writeFile(join(app.cwd, "prometheus.yml"), JSON.stringify({ scrape_configs: [job] }));
    const flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
    const prometheus = execa("prometheus", flags, { cwd: app.cwd, reject: false });
    onTestFinished(async () => void (prometheus.kill() && (await prometheus)));
    let log = "";
    prometheus.stderr.on("data", (text) => {
      log += text;
    });
    const address = await eventually("Prometheus to listen", () => /Listening on.*address=(\S+)/.exec(log)?.[1]);

    const advice = async () => {
      const line = `recommend --prometheus http://${address} -n ${app.namespace} -f app.yaml --since 30s --step 5s --min-span 0`;
      const [{ memory, cpu }] = (await app.rightsize(line)).recommendations;
      return [memory.action, Math.abs(memory.analysis?.typical / MiB - 50) < 10, cpu.action];
    };
    await expect.poll(advice, { timeout: 180_000, interval: 8000 }).toEqual(["lower", true, "set"]);
  });

  it("recommends from a kubeconfig alone, by one reading or by the cluster's Prometheus", async ({
    expect,
    onTestFinished,
  }) => {
    const app = await project(
      shop,
      eater("web", { replicas: 2, env: { USE: 40 }, resources: memory(100) }),
      onTestFinished,
    );
    await app.deploy();
    await app.ready(2);
    const recommend = (flags = "") => app.rightsize(`recommend -n ${app.namespace}${flags}`);
    const report = await eventually("both pods to be measured", async () => {
      const found = await recommend();
      return (
        found.recommendations[0].memory.analysis?.lowest > 35 * MiB &&
        found.recommendations[0].memory.analysis.samples === 2 &&
        found
      );
    });
    expect(report).toMatchObject({
      recommendations: [
        { replicas: 2, memory: { action: "skip", current: 100 * MiB, reason: expect.stringContaining("too little") } },
      ],
      freed: { memory: 0 },
    });
    expect(report.atThisMoment.memory).toBeGreaterThan(60 * MiB);

    // It has containers' use, by its count of them, and no samples of any.
    const store = `require("http").createServer((asked, answer) => answer.end(JSON.stringify({ data: {
      result: asked.url.startsWith("/api/v1/query_range?query=count") ? [{ metric: {}, values: [[0, "1"]] }] : [] } }))).listen(8080)`;
    const [pod, service] = eater("store", { kind: "Pod", env: {}, container: { command: ["node", "-e", store] } });
    const { namespace } = app;
    await shop.apply(
      { ...pod, metadata: { ...pod.metadata, namespace } },
      {
        ...service,
        metadata: { name: "store", namespace, labels: { app: "prometheus" } },
        spec: { ...service.spec, ports: [{ name: "web", port: 80, targetPort: "web" }] },
      },
    );
    await expect
      .poll(async () => (await recommend()).stderr, { timeout: 120_000, interval: 3000 })
      .toContain(`Reading the Prometheus at the Service ${namespace}/store`);
  });

  it("takes a plain 137 for an OOM kill when no probe has failed", async ({ expect, onTestFinished }) => {
    const livenessProbe = { tcpSocket: { port: 8080 }, initialDelaySeconds: 600 };
    const objects = eater("web", { env: { USE: 20 }, resources: memory(60, 60), container: { livenessProbe } });
    const { command } = objects[0].spec.template.spec.containers[0];
    command[2] = `if (process.env.LIMIT < 90) process.exit(137);\n${command[2]}`;
    const app = await project(shop, objects, onTestFinished);
    const run = await app.rightsize(
      `run -f app.yaml --service web ${briefly} --resources memory --limits scale --no-verify`,
    );
    expect(run, run.stderr).toMatchObject({ exitCode: 0, outcome: { raises: 1 } });
  });

  it("removes its namespace on Ctrl-C", async ({ expect, onTestFinished }) => {
    const app = await project(shop, eater("web", { env: { USE: 20 }, resources: memory(40) }), onTestFinished);
    const child = app.start("run", "-f", "app.yaml", "--service", "web", "--write");
    let progress = "";
    child.stderr.on("data", (text) => {
      progress += text;
    });
    await eventually("the load to begin", () => progress.includes("samples"));
    const name = scratchIn(progress);
    expect((await shop.client.get(Namespaces, { name })).metadata.labels).toHaveProperty([
      "sendan.dev/rightsize-scratch",
    ]);
    child.kill("SIGINT");
    expect(await child).toMatchObject({ exitCode: 1, stdout: "", stderr: expect.stringContaining("interrupted") });
    expect([await shop.client.get(Namespaces, { name }), await app.read()]).toEqual([undefined, app.manifest]);
  });

  it("says why pods never start, and removes its namespace", async ({ expect, onTestFinished }) => {
    const container = { image: "sendan.test/none", imagePullPolicy: "Never" };
    const app = await project(shop, eater("web", { env: {}, container }), onTestFinished);
    const { exitCode, stderr } = await app.start("run", "-f", "app.yaml", "--service", "web");
    expect(stderr).toMatch(/the pods are not ready.*\n {2}web-\S+: app: ErrImageNeverPull: .*sendan.test\/none/);
    expect(scratchIn(stderr)).toBeDefined();
    expect([exitCode, await shop.client.get(Namespaces, { name: scratchIn(stderr) })]).toEqual([1, undefined]);
  });

  it.for([
    ["turns away", { TOKEN: "other" }, /requests failed \(401 Unauthorized\).*\nNothing is sized/],
    ["only redirects", { REDIRECT: "/login" }, /only redirected, the first to \/login.*\nNothing is sized/],
    ["answers too slowly", { DELAY_MS: 4000 }, /--max-latency allows 3.00s.*\nNothing is sized/],
  ])("sizes nothing from a load that the application %s", async ([, env, message], { expect, onTestFinished }) => {
    const app = await project(shop, eater("web", { env: { USE: 20, ...env }, resources: memory(40) }), onTestFinished);
    const { exitCode, stdout, stderr } = await app.start(
      ..."run -f app.yaml --service web --rate 3 --duration 10s --write".split(" "),
    );
    expect(stderr).toMatch(message);
    expect([exitCode, stdout, await app.read()]).toEqual([1, "", app.manifest]);
  });

  it("keeps a copy from the real database, unless it is allowed there", async ({ expect, onTestFinished }) => {
    const real = await project(shop, eater("db", { env: { USE: 0 } }), onTestFinished);
    await real.deploy();
    await real.ready(1);
    const calling = async (path, flags) => {
      const env = { USE: 0, DATABASE: `http://db.${real.namespace}${path}` };
      const app = await project(shop, eater("web", { env }), onTestFinished);
      return app.rightsize(`run -f app.yaml --service web ${briefly} --no-verify ${flags}`.trim());
    };
    const [fenced, allowed] = await Promise.all([
      calling("/fenced", ""),
      calling("/allowed", `--allow-egress ${real.namespace}`),
    ]);
    expect(fenced.stderr).toContain(`can reach nothing outside its namespace, such as db.${real.namespace}`);
    expect([fenced.load.success, allowed.load.success]).toEqual([1, 1]);
    const { stdout } = await real.kubectl("logs", "deployment/db");
    expect(stdout).toContain("/allowed");
    expect(stdout).not.toContain("/fenced");
  });

  it("never deletes a live Pod that has no controller", async ({ expect, onTestFinished }) => {
    const app = await project(shop, eater("web", { kind: "Pod", env: { USE: 20 } }), onTestFinished);
    await app.deploy();
    await app.ready(1);
    const before = uidsOf(await app.pods());
    const run = await app.rightsize(`run -f app.yaml -n ${app.namespace} --live --service web ${briefly} --write`);
    expect(run, run.stderr).toMatchObject({
      exitCode: 1,
      outcome: { result: "failed", reason: expect.stringContaining("Sendan does not delete it") },
    });
    expect([uidsOf(await app.pods()), await app.read()]).toEqual([before, app.manifest]);
  });
});
