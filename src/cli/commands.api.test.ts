import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ServerType, serve } from "@hono/node-server";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { type ApiServer, startApiServer } from "../../test/support/api-server.js";
import { outputOf, sendan } from "../../test/support/cli.js";
import { otherComputer } from "../../test/support/other-computer.js";
import { startProxy } from "../../test/support/proxy.js";
import { Backups } from "../api/backup.js";
import { Clusters } from "../api/cluster.js";
import { Machines } from "../api/machine.js";
import { adminKubeconfigSecret } from "../api/names.js";
import { Providers } from "../api/provider.js";
import { check, commit } from "../client/apply.js";
import { parseManifests } from "../client/manifests.js";
import { isRefusal } from "../client/refusals.js";
import { stalled, waiting } from "../domain/reasons/index.js";
import type { Client } from "../kube/client/client.js";
import { CachedStore } from "../kube/client/store.js";
import { conditionsFor, ready } from "../kube/objects/conditions.js";
import { Namespaces, Secrets } from "../kube/objects/kinds.js";
import { admission } from "../manager/admission/webhook.js";
import { publishWebhooks } from "../manager/embedded/configuration.js";
import { certFile, keyFile } from "../manager/embedded/state.js";
import { waitFor } from "../time.js";

// The admission webhook runs here, but no controller does: the tests write the status that one would.
let server: ApiServer;
let client: Client;
let folder: string;
let webhook: ServerType;

const offer = {
  images: [
    ...["1.33.4", "1.34.3"].map((version) => ({ name: `kubernetes-${version}`, version })),
    { name: "patched", version: "1.33.4" },
  ],
  flavors: ["small", "medium"].map((name) => ({ name, cores: 1, memoryMiB: 1024 })),
};

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "sendan-cli-"));
  server = await startApiServer({ crds: true });
  client = server.client;
  await report(
    Providers,
    await client.create(Providers, { metadata: { name: "local" }, spec: { type: "sim" } }),
    ready("up"),
    offer,
  );

  const { state } = server;
  const serverOptions = {
    cert: await readFile(certFile(state, "webhook")),
    key: await readFile(keyFile(state, "webhook")),
  };
  const address = { hostname: "127.0.0.1", port: state.ports.webhook };
  webhook = serve({
    ...address,
    fetch: admission(client).fetch,
    createServer,
    serverOptions,
    overrideGlobalObjects: false,
  });
  await publishWebhooks(client, state);
  const unknown = { metadata: ref("probe"), spec: { version: "1.0.0" } };
  await waitFor("the webhook", () => client.create(Clusters, unknown, { dryRun: true }).then(() => false, isRefusal));
});
afterAll(async () => {
  webhook?.close();
  await server?.stop();
  await rm(folder, { recursive: true, force: true });
});

const run = (line, input?) => sendan(line.split(" "), { env: { SENDAN_KUBECONFIG: server.kubeconfigPath }, input });
const ref = (name, namespace = "default") => ({ name, namespace });
const stored = (name, namespace?) => client.get(Clusters, ref(name, namespace));
const file = (name, spec = "") =>
  `apiVersion: sendan.dev/v1\nkind: Cluster\nmetadata: {name: ${name}}\nspec:\n  version: 1.33.4\n${spec}`;
const create = (name, spec = {}) =>
  client.create(Clusters, { metadata: ref(name), spec: { version: "1.33.4", ...spec } });

async function succeed(line, input?) {
  const outcome = await run(line, input);
  expect(outcome.exitCode, outcome.stderr).toBe(0);
  return outcome.stdout;
}

function report(kind, object, condition, fields = {}) {
  const status = { ...fields, ...conditionsFor(condition, object, {}, Date.now()) };
  return client.patch(kind, object.metadata, { status }, { subresource: "status" });
}

function addMachine(cluster, pool, ordinal) {
  const name = `${cluster}-${pool}-${ordinal}`;
  const template = {
    version: "1.33.4",
    image: "kubernetes-1.33.4",
    flavor: "medium",
    bootstrapRevision: 1,
    certificateLifetime: "365d",
  };
  const labels = { "sendan.dev/cluster": cluster, "sendan.dev/pool": `${cluster}-${pool}` };
  const spec = { id: name, cluster, pool: `${cluster}-${pool}`, role: "worker", template };
  return client.create(Machines, { metadata: { ...ref(name), labels }, spec });
}

describe.concurrent("apply", () => {
  test("makes the example, writes nothing the second time, and grows it with the other example", async () => {
    expect(await succeed("apply -f examples/cluster.yaml")).toBe("cluster/shop created");
    const { resourceVersion } = (await stored("shop")).metadata;
    expect(await succeed("apply -f examples/cluster.yaml")).toBe("cluster/shop unchanged");
    expect((await stored("shop")).metadata.resourceVersion).toBe(resourceVersion);
    expect(await succeed("apply -f examples/highly-available.yaml")).toBe("cluster/shop changed");
    expect((await stored("shop")).spec.etcd.replicas).toBe(3);
  });

  test("names the line, field, cause and way out of every bad document, and creates nothing", async () => {
    const documents = [
      file("good"),
      file("typo", "  contolPlane: {replicas: 2}\n"),
      file("even", "  etcd:\n    replicas: 2\n"),
      file("number").replace("1.33.4", "1.33"),
      file("deep", "  workers:\n    - name: a\n    - name: b\n      replica: 2\n"),
      file("text", "  ingress: {replicas: two}\n"),
      file("kind").replace("Cluster", "Clustr"),
      file("lost").replace("lost", "lost, namespace: nowhere"),
      file("good"),
      file("offer", "  ingress:\n    flavor: huge\n").replace("1.33.4", "1.29.0"),
    ];
    const { exitCode, stdout, stderr } = await run("apply -f -", documents.join("---\n"));
    expect([exitCode, stdout]).toEqual([2, ""]);
    expect(stderr.replaceAll("standard input:", "").split("\n")).toEqual([
      '46: kind: the manager has no "Clustr" in sendan.dev/v1. Did you mean "Cluster"?',
      "57: Cluster default/good is also at 1. Keep one of them.",
      '12: spec.contolPlane: unknown field. Did you mean "controlPlane"?',
      "20: spec.etcd.replicas: must be odd, such as 1, 3 or 5: an even member adds no safety",
      "26: spec.version: is not a full version. Write all three parts, such as 1.33.4.",
      '36: spec.workers[1].replica: unknown field. Did you mean "replicas"?',
      '43: spec.ingress.replicas: must be a whole number, not "two".',
      expect.stringMatching(/^53: metadata.namespace: there is no namespace "nowhere"/),
      "67: spec.version: the Provider has no version 1.29.0. Choose from: 1.33.4, 1.34.3",
      '69: spec.ingress.flavor: the Provider has no flavor "huge". Choose from: small, medium',
      "Nothing was changed.",
    ]);
    expect(await stored("good")).toBeUndefined();
  });

  test("explains a misspelt field of a cluster that exists", async () => {
    await create("old");
    const { exitCode, stderr } = await run("apply -f -", file("old", "  etcd: {flavour: small}\n"));
    expect(exitCode).toBe(2);
    expect(stderr).toContain(':6: spec.etcd.flavour: unknown field. Did you mean "flavor"?');
  });

  test("drops what the file no longer has, though scale and upgrade touched it, and keeps what it never had", async () => {
    await succeed(
      "apply -f -",
      file("drop", "  etcd: {replicas: 3}\n  workers: [{name: a}, {name: b, replicas: 2}]\n"),
    );
    await succeed("scale drop --pool b --replicas 5");
    await succeed("scale drop --pool a --replicas 4");
    await succeed("scale drop --pool etcd --replicas 5");
    await succeed("upgrade drop --image patched");
    expect((await stored("drop")).spec.image).toBe("patched");
    await succeed("pause drop");
    await succeed("apply -f -", file("drop", "  workers: [{name: a}]\n").replace("1.33.4", "1.34.3"));
    const { spec } = await stored("drop");
    expect(spec).toMatchObject({ workers: [{ name: "a", replicas: 4 }], paused: true });
    expect(spec.etcd.replicas).toBeUndefined();
    expect(spec.image).toBeUndefined();
    await succeed("apply -f -", file("drop"));
    expect((await stored("drop")).spec.workers).toMatchObject([{ name: "main", replicas: 1 }]);
  });

  test("keeps a scale of another pool that lands between its read and its write", async () => {
    const pools = (flavor) => file("between", `  workers: [{name: a, flavor: ${flavor}}, {name: b}]\n`);
    await succeed("apply -f -", pools("medium"));
    const changes = await check({ client, namespace: "default" }, parseManifests(pools("small"), "pools.yaml"));
    await succeed("scale between --pool b --replicas 7");
    await commit(client, changes, () => {});
    expect((await stored("between")).spec.workers).toMatchObject([{ flavor: "small" }, { replicas: 7 }]);
  });

  test("shows terminal escapes as text, in a refusal and in what get prints", async () => {
    const text = "\x1b]0;title\x07\x9b2J\r!";
    const refused = await run("apply -f -", file("escape", `  ${JSON.stringify(text)}: 1\n`));
    expect(refused.stderr).toMatch(/\\(u001b|x1b)\]0;title/);
    await client.create(Clusters, {
      metadata: { ...ref("escape"), annotations: { text } },
      spec: { version: "1.33.4" },
    });
    const printed = await Promise.all(["json", "yaml"].map((form) => succeed(`get cluster escape -o ${form}`)));
    expect(printed.map((one) => parse(one).metadata.annotations.text)).toEqual([text, text]);
    for (const output of [refused.stderr, ...printed]) expect(output).not.toMatch(/(?!\n)\p{Cc}/u);
  });

  test("takes back what get printed", async () => {
    await report(Clusters, await create("again"), ready("fine"));
    const before = await stored("again");
    await succeed("apply -f -", await succeed("get cluster again -o yaml"));
    expect(await stored("again")).toMatchObject({ spec: before.spec, metadata: { generation: 1 } });
  });

  test("makes a tenant and its cluster from one folder, whatever the files' order", async () => {
    const own = await mkdtemp(join(folder, "tenant-"));
    await writeFile(join(own, "a.yaml"), file("first"));
    await writeFile(join(own, "b.json"), '{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"team"}}');
    await writeFile(join(own, "README.md"), "not: [yaml");
    expect(await succeed(`-n team apply -f ${own}`)).toBe("namespace/team created\ncluster/first created");
    expect(await succeed("get clusters -n team -o name")).toBe("cluster.sendan.dev/first");
  });

  test.each([
    ["makes a Provider and a cluster on it from one file", "small", 0, ""],
    [
      "removes a new Provider again when it turns out to lack the cluster's flavor",
      "huge",
      2,
      'the Provider has no flavor "huge"',
    ],
  ])("%s", async (_, flavor, exitCode, cause) => {
    const name = `own-${flavor}`;
    const provider = `{apiVersion: sendan.dev/v1, kind: Provider, metadata: {name: ${name}}, spec: {type: sim}}`;
    const command = run(
      "apply -f -",
      `${file(name, `  provider: ${name}\n  etcd: {flavor: ${flavor}}\n`)}---\n${provider}`,
    );
    await report(Providers, await waitFor("the Provider", () => client.get(Providers, { name })), ready("up"), offer);
    expect(await command).toMatchObject({ exitCode, stderr: expect.stringContaining(cause) });
    const made = [await client.get(Providers, { name }), await stored(name)];
    expect(made.filter(Boolean)).toHaveLength(exitCode === 0 ? 2 : 0);
  });

  test("asks for a store when an OpenStack Provider has none", async () => {
    const openstack = { machineSubnet: "a", balancerSubnet: "b", dnsZone: "c", managerRanges: ["10.0.0.0/24"] };
    const spec = { type: "openstack", openstack };
    const provider = { apiVersion: "sendan.dev/v1", kind: "Provider", metadata: { name: "prod" }, spec };
    const { exitCode, stderr } = await run("apply --dry-run -f -", JSON.stringify(provider));
    expect([exitCode, stderr]).toEqual([0, expect.stringMatching(/prod has no store.* must set its spec.backups/)]);
  });

  test("refuses a file whose namespace contradicts -n", async () => {
    const { exitCode, stderr } = await run(
      "apply -n other -f -",
      file("both").replace("both", "both, namespace: default"),
    );
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining("is default, but -n says other")]);
  });

  test("--dry-run lists the machines to make, replace and delete, and changes nothing", async () => {
    await succeed("apply -f -", file("plan", "  workers: [{name: a}, {name: b}]\n"));
    await Promise.all([addMachine("plan", "a", 1), addMachine("plan", "b", 1)]);
    const plan = await succeed(
      "apply --dry-run -f -",
      file("plan", "  workers: [{name: a, flavor: small}, {name: c, replicas: 2}]\n"),
    );
    expect(plan).toMatch(/replace +plan-a-1: .*small/);
    expect(plan).toMatch(/delete +plan-b-1/);
    expect(plan).toMatch(/c +\+ create +2 machines/);
    expect((await stored("plan")).metadata.generation).toBe(1);
  });
});

describe.concurrent("--wait", () => {
  const endpoints = { api: { address: "10.0.0.5", hostname: "api.test" }, ingress: { address: "10.0.0.6" } };

  test("outlasts a lost connection to the manager, and ends with the endpoints", async () => {
    const proxy = await startProxy(server.connection.server);
    const kubeconfig = join(folder, "proxied");
    await writeFile(
      kubeconfig,
      (await readFile(server.kubeconfigPath, "utf8")).replace(server.connection.server, proxy.url),
    );
    const command = sendan(["--manager-kubeconfig", kubeconfig, "apply", "--wait", "-f", "-"], { input: file("slow") });
    let progress = "";
    command.stderr.on("data", (text) => (progress += text));
    const cluster = await waitFor("the cluster", () => stored("slow"));
    await report(Clusters, cluster, waiting("Booting", "waiting for slow-etcd-1"));
    await waitFor("progress", () => progress.includes("waiting for slow-etcd-1"));
    proxy.set("refusing");
    await waitFor("the outage to show", () => progress.includes("waiting for the manager"));
    await report(Clusters, cluster, ready("fine"), { endpoints, version: "1.33.4" });
    proxy.set("passing");
    const { exitCode, stdout, stderr } = await command;
    await proxy.stop();
    expect(exitCode).toBe(0);
    expect(stdout).toContain("slow is ready, at 1.33.4\n  API      10.0.0.5  api.test\n  ingress  10.0.0.6");
    expect(stderr).toContain("Next: sendan kubeconfig slow");
    expect(stderr).not.toContain("\x1b");
  });

  test("does not take the old spec's Ready for the new one's, and times out", async () => {
    await report(Clusters, await create("stale"), ready("fine"));
    const { exitCode, stderr } = await run("scale stale --pool main --replicas 2 --wait --timeout 1s");
    expect([exitCode, stderr]).toEqual([
      1,
      expect.stringContaining("stale is not done after 1s: waiting for its controller"),
    ]);
  });

  test("fails with the reason when the cluster stays stalled", async () => {
    await report(Clusters, await create("stuck"), stalled("NoQuota", "the cloud has no room"));
    const { exitCode, stderr } = await run("apply --wait -f -", file("stuck"));
    expect([exitCode, stderr]).toEqual([
      1,
      expect.stringContaining("stuck is stalled: the cloud has no room\nSee: sendan describe stuck"),
    ]);
  });
});

describe.concurrent("get and describe", () => {
  test("get knows a kind by any of its names, and prints tables, lists and objects", async () => {
    expect((await addMachine("seen", "main", 1)).metadata).toHaveProperty("managedFields");
    const selector = "-l sendan.dev/cluster=seen";
    expect(await succeed(`get MACHINES ${selector}`)).toMatch(
      /^NAME +CLUSTER +ROLE.*\nseen-main-1 +seen +worker +1.33.4/,
    );
    expect(await succeed(`get machine -A -o wide ${selector}`)).toMatch(
      /^NAMESPACE +NAME .*FLAVOR.*\ndefault +seen-main-1/,
    );
    const list = JSON.parse(await succeed(`get machines.sendan.dev -o json ${selector}`));
    expect(list).toMatchObject({
      apiVersion: "v1",
      kind: "List",
      items: [{ kind: "Machine", spec: { role: "worker" } }],
    });
    expect(list.items[0].metadata).not.toHaveProperty("managedFields");
    expect(parse(await succeed("get machine/seen-main-1 -o yaml"))).toEqual(list.items[0]);
    expect(await run("get lb")).toMatchObject({
      exitCode: 0,
      stdout: "",
      stderr: "No loadbalancers in the namespace default.",
    });
  });

  test("describe merges the events of the cluster and of its parts, in order", async () => {
    const cluster = await report(Clusters, await create("tree"), waiting("Booting", "waiting for tree-main-1"));
    const machine = await addMachine("tree", "main", 1);
    const store = new CachedStore(client, [], console.error);
    for (const [object, reason] of [
      [machine, "First"],
      [cluster, "Second"],
      [machine, "Third"],
    ]) {
      store.record(object, { type: "Normal", reason, message: "done" });
    }
    const text = await waitFor("three events", async () => {
      const output = await succeed("describe tree");
      return output.match(/done/g)?.length === 3 && output;
    });
    expect(text).toMatch(/Now: waiting for tree-main-1.*tree-main-1 +starting.*First.*Second.*Third/s);
  });
});

describe.concurrent("a command that cannot go on names the way out", () => {
  beforeAll(() => create("some", { deletionProtection: true }));

  test.each([
    ["describe none", 1, 'Cluster "none" not found in the namespace default. List them with: sendan get clusters -A'],
    ["get cluster none", 1, 'Cluster "none" not found'],
    ["get clustrs", 2, 'Did you mean "clusters"?'],
    ["get clusters -l a=(", 2, "Write it like: sendan.dev/cluster=shop"],
    ["scale some --pool big --replicas 1", 2, "Choose from: main, etcd, control-plane, ingress"],
    ["scale some --pool etcd --replicas 4", 2, "some: spec.etcd.replicas: must be odd"],
    ["upgrade some --to 1.34", 2, "some: spec.version: must be a full version"],
    ["upgrade some --to 1.35.0", 2, "some: spec.version: the Provider has no version 1.35.0. Choose from:"],
    ["delete some --yes", 1, "spec.deletionProtection is true"],
    ["restore some", 1, "it has no Ready backup"],
    ["kubeconfig some --admin", 1, "has no kubeconfig yet"],
  ])("%s", async (line, exitCode, message) => {
    expect(await run(line)).toMatchObject({ exitCode, stdout: "", stderr: expect.stringContaining(message) });
  });
});

test("a namespace that holds a protected cluster cannot be deleted", async () => {
  await client.create(Namespaces, { metadata: { name: "guarded" } });
  const spec = { version: "1.33.4", deletionProtection: true };
  await client.create(Clusters, { metadata: { namespace: "guarded", name: "shop" }, spec });
  await expect(client.delete(Namespaces, { name: "guarded" })).rejects.toThrow("shop is protected");
});

describe.concurrent("changing a cluster", () => {
  test("scale commands that race each keep their change", async () => {
    const names = ["a", "b", "c"];
    await create("race", { workers: names.map((name) => ({ name })) });
    await Promise.all(names.map((name) => succeed(`scale race --pool ${name} --replicas 0 --flavor small`)));
    expect((await stored("race")).spec.workers).toMatchObject(
      names.map((name) => ({ name, replicas: 0, flavor: "small" })),
    );
  });

  test("delete needs --yes without a terminal, and --wait lasts until the finalizer is gone", async () => {
    await client.create(Clusters, {
      metadata: { ...ref("gone"), finalizers: ["sendan.dev/cleanup"] },
      spec: { version: "1.33.4" },
    });
    expect(await run("delete gone", "gone\n")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("--yes") });
    expect((await stored("gone")).metadata.deletionTimestamp).toBeUndefined();
    expect(await run("delete gone --yes --wait --timeout 1s")).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining("after 1s"),
    });
    expect((await stored("gone")).metadata.deletionTimestamp).toBeDefined();
    const command = run("delete gone --yes --wait");
    await new Promise((resolve) => command.stderr.once("data", resolve));
    await client.patch(Clusters, ref("gone"), { metadata: { finalizers: null } });
    expect(await command).toMatchObject({ exitCode: 0, stdout: "cluster/gone deleted" });
  });

  test("restore wants a yes, and takes the newest Ready backup that no restore made, with a new ID each time", async () => {
    const { metadata } = await create("kept");
    const names = [];
    for (const [day, condition] of [
      [2, ready("stored")],
      [1, ready("stored")],
      [3, stalled("Lost", "no store")],
    ]) {
      const name = /^backup\/(\S+) created$/.exec(await succeed("backup kept"))[1];
      const backup = await client.get(Backups, ref(name));
      expect(backup.metadata.labels).toEqual({ "sendan.dev/cluster": "kept" });
      await report(Backups, backup, condition, { clusterId: metadata.uid, takenAt: `2026-01-0${day}T00:00:00Z` });
      names.push(name);
    }
    const undo = await client.create(Backups, {
      metadata: ref("kept-restore-2"),
      spec: { cluster: "kept", reason: "restore" },
    });
    await report(Backups, undo, ready("stored"), { clusterId: metadata.uid, takenAt: "2026-01-04T00:00:00Z" });
    expect(await run("restore kept")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("Add --yes") });
    expect((await stored("kept")).spec.restore).toBeUndefined();
    await succeed("restore kept --yes --skip-backup");
    const first = (await stored("kept")).spec.restore;
    await succeed(`restore kept --yes --backup ${names[1]}`);
    const second = (await stored("kept")).spec.restore;
    expect([first.backup, second.backup]).toEqual(names.slice(0, 2));
    expect([first.skipBackup, second.skipBackup]).toEqual([true, undefined]);
    expect(second.id).not.toBe(first.id);
    expect(await run(`restore kept --backup ${names[2]}`)).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("is not a Ready backup of it"),
    });
  });

  test("restore --at takes a time in place of a backup, and the API refuses what is no past time", async () => {
    const { metadata } = await create("timed", { restore: { backup: "monday", id: "earlier" } });
    await succeed("restore timed --yes --at 2026-01-02T14:05+01:00");
    expect((await stored("timed")).spec.restore).toEqual({ at: "2026-01-02T13:05:00Z", id: expect.any(String) });
    expect(await run("restore timed --yes --at 2:05")).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("ambiguous"),
    });
    const ask = (restore) => client.patch(Clusters, metadata, { spec: { restore } });
    await expect(ask({ at: "2999-01-01T00:00:00Z" })).rejects.toThrow("is no time in the past");
    await expect(ask({ at: "2026-01-02T14:05:00" })).rejects.toThrow("with its zone");
    await expect(ask({ backup: "monday" })).rejects.toThrow("either backup or at");
  });

  test("resume undoes pause, and --all resumes Providers only", async () => {
    await create("rest");
    await client.create(Providers, { metadata: { name: "restored" }, spec: { type: "sim", paused: true } });
    await succeed("pause rest");
    expect(await succeed("resume --all")).toBe("provider/restored resumed");
    expect((await stored("rest")).spec.paused).toBe(true);
    await succeed("resume rest");
    expect((await stored("rest")).spec.paused).toBe(false);
  });

  test("kubeconfig --admin prints the administrator's, of the tenant that -n names", async () => {
    await client.create(Namespaces, { metadata: { name: "keys" } });
    const { metadata } = await client.create(Clusters, { metadata: ref("shop", "keys"), spec: { version: "1.33.4" } });
    await client.create(Secrets, {
      metadata: adminKubeconfigSecret(metadata),
      stringData: { kubeconfig: "for: admin\n" },
    });
    expect(await succeed("-n keys kubeconfig shop --admin")).toBe("for: admin");
  });

  test("a member's commands need no root and nothing of Linux", async ({ onTestFinished }) => {
    const laptop = await otherComputer({ SENDAN_KUBECONFIG: server.kubeconfigPath });
    onTestFinished(laptop.remove);
    await outputOf(laptop.sendan("apply -f -", file("remote")));
    await outputOf(laptop.sendan("scale remote --pool main --replicas 2"));
    expect(await outputOf(laptop.sendan("describe remote"))).toContain("Cluster default/remote");
    expect((await stored("remote")).spec.workers[0].replicas).toBe(2);
  });

  test("machine replace deletes the Machine", async () => {
    const { metadata } = await addMachine("worn", "main", 1);
    expect(await client.get(Machines, metadata)).toBeDefined();
    await succeed("machine -n default replace worn-main-1");
    expect(await client.get(Machines, metadata)).toBeUndefined();
  });
});

test("doctor names each thing that a Provider's cloud lacks, and fails until it is sound", async () => {
  const openstack = { machineSubnet: "k8s", balancerSubnet: "lb", managerRanges: ["10.9.0.0/24"] };
  const make = (more) =>
    client.create(Providers, {
      metadata: { name: "prod" },
      spec: { type: "openstack", openstack: { ...openstack, ...more } },
    });
  await expect(make({ dnsZone: "a.test", domain: "b.test" })).rejects.toThrow("but not both");
  const provider = await make({});
  const problems = ["Glance has no image.", "Nova's quota of cores is full."];
  await report(Providers, provider, stalled("Unfit", problems.join(" ")), { problems });
  const { exitCode, stdout } = await run("doctor prod");
  expect([exitCode, stdout.split("\n")]).toEqual([1, problems.map((problem) => `✗ provider prod  ${problem}`)]);

  await report(Providers, provider, ready("up"), { ...offer, problems: null, project: "p@One" });
  expect(await succeed("doctor prod")).toMatch(/^✓ provider prod .* in p@One\. It offers 3 images, 2 flavors/);
  expect((await run("doctor absent")).stderr).toContain('Provider "absent" not found');
  await client.delete(Providers, provider.metadata);
});
