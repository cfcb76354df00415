// A manager and a cluster as bare API servers, and a real registry.
import { randomBytes } from "node:crypto";
import { createReadStream, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { pino } from "pino";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startApiServer } from "../../../test/support/api-server.js";
import { startControlPlane } from "../../../test/support/control-plane.js";
import { digest } from "../../../test/support/image-archives.js";
import { acceptManifests, startRegistry } from "../../../test/support/registry.js";
import { personFor } from "../../../test/support/tenants.js";
import { Addons } from "../../api/addon.js";
import { Clusters } from "../../api/cluster.js";
import { imagesPath } from "../../api/loaded-images.js";
import { Providers } from "../../api/provider.js";
import { Tenants } from "../../api/tenant.js";
import { imageLoaderUrl, sendImages } from "../../client/images.js";
import { clusterRoleName } from "../../domain/tenant-access.js";
import { Client } from "../../kube/client/client.js";
import { deleteEntry } from "../../kube/client/etcd-entries.js";
import { CachedStore } from "../../kube/client/store.js";
import { Transport } from "../../kube/client/transport.js";
import { Deployments, Namespaces, Pods, ServiceAccounts } from "../../kube/objects/kinds.js";
import { rbac, rbacBinding } from "../../kube/objects/rbac.js";
import { installObjects } from "../../manager/embedded/contents.js";
import { withImagesPort } from "../../manager/embedded/ports.js";
import { certFile, keyFile } from "../../manager/embedded/state.js";
import { waitFor } from "../../time.js";
import { imagePolicyName } from "../../workload-cluster/kube/image-policy.js";
import { kubeLoadedImages } from "../../workload-cluster/kube/loaded-images.js";
import { keepImagesOutOfSystem } from "../../workload-cluster/kube/restored-images.js";
import { serveImages } from "./server.js";

const app = { namespace: "team-a", name: "app" };
const running = new AbortController();
const patience = { timeout: 30_000 };
const refusal = "no pod of a system namespace may take it by a tag";
let manager, plane, registry, cluster, url, alice, victor, bob;

beforeAll(async () => {
  [manager, plane, registry] = await Promise.all([startApiServer(), startControlPlane(), startRegistry()]);
  const { client } = manager;
  const state = { ...manager.state, ports: await withImagesPort(manager.state.ports) };
  await installObjects(client, { state });
  // No controller runs here, so nothing would answer the manager's webhooks.
  const webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
  await client.text({ method: "DELETE", path: webhooks });
  const persistently = (write) => waitFor("the manager to take a write", write);
  for (const name of ["team-a", "team-b"]) await client.create(Namespaces, { metadata: { name } });
  const members = { alice: ["team-a", "owner"], victor: ["team-a", "viewer"], bob: ["team-b", "owner"] };
  for (const [name, [namespace, role]] of Object.entries(members))
    await client.applyAny(
      rbacBinding({ namespace, name }, clusterRoleName(role), [{ apiGroup: rbac, kind: "User", name }]),
    );
  await persistently(() => client.create(Providers, { metadata: { name: "local" }, spec: { type: "local" } }));
  await client.create(Tenants, { metadata: { name: "team-a" }, spec: { quota: { images: "100Mi" } } });
  await client.create(Addons, { metadata: { name: "logs" }, spec: { manifests: "image: 'docker.io/logs/agent:2'" } });
  const { version } = plane.cluster.spec;
  await client.create(Clusters, { metadata: app, spec: { version, controlPlane: { mode: "hosted" } } });
  const installed = [{ name: "logs", ready: false, message: "", version, kinds: [] }];
  const status = { id: "a", hosted: { apiPods: ["api"] }, addons: { installed } };
  cluster = await client.patch(Clusters, app, { status }, { subresource: "status" });

  const store = new CachedStore(client, [Clusters, Providers], () => {});
  await store.start(running.signal);
  const loadedImages = kubeLoadedImages(plane.client, () => new Client(plane.client.connection));
  const pair = [certFile, keyFile].map((file) => readFileSync(file(state, "kube-apiserver"), "utf8"));
  const service = {
    address: "127.0.0.1",
    port: state.ports.images,
    certificate: () => ({ cert: pair[0], key: pair[1] }),
    folder: join(registry.folder, "loads"),
    registry: () => ({ url: registry.url }),
  };
  const context = { store, clusters: { hostedOn: () => [] }, workloadClusters: { of: async () => ({ loadedImages }) } };
  await serveImages(service, { ...context, client, log: pino({ enabled: false }) }, running.signal);
  [alice, victor, bob] = await Promise.all(Object.keys(members).map((name) => personFor(client, name)));
  url = await imageLoaderUrl(alice.client);

  await makeNamespace("labelled", { "sendan.dev/system": "true" });
  await makeNamespace("privileged", { "pod-security.kubernetes.io/enforce": "privileged" });
});
afterAll(async () => {
  running.abort();
  await Promise.all([manager?.stop(), plane?.stop(), registry?.stop()]);
});

async function makeNamespace(name, labels) {
  await plane.client.create(Namespaces, { metadata: { name, labels } });
  await waitFor("its account", () => plane.client.get(ServiceAccounts, { namespace: name, name: "default" }));
}
const load = async (person, ...image) => sendImages(person.client, url, cluster, await registry.archive(...image));
const isServed = async (path) =>
  (await fetch(`${registry.url}/v2/loaded/a/${path.replace(":", "/manifests/")}`, { headers: acceptManifests })).ok;
const names = async () => (await manager.client.get(Clusters, app)).status.loadedImages;
const specOf = (image) => ({ containers: [{ name: "main", image }] });
const tryPod = (namespace, spec) =>
  plane.client.create(Pods, { metadata: { namespace, name: "try" }, spec }, { dryRun: true }).then(
    () => "allowed",
    ({ message }) => message,
  );

test("an owner loads a gzipped archive with the command, and nothing but her kubeconfig", async () => {
  expect(await tryPod("kube-system", specOf("busybox"))).toBe("allowed");
  const tags = ["busybox:1", "ghcr.io/team/app:1", "inner.test:5000/app:1"];
  const outcome = await alice.sendan([
    "image",
    "load",
    await registry.archive(tags, "a", gzipSync),
    "--cluster",
    "app",
    "-n",
    "team-a",
  ]);
  expect(outcome).toMatchObject({ exitCode: 0, stdout: tags.join("\n") });
  expect(await tryPod("kube-system", specOf("busybox"))).toContain(refusal);
  expect([await isServed("docker.io/library/busybox:1"), await isServed("ghcr.io/team/app:1")]).toEqual([true, true]);
  expect(await names()).toEqual(["busybox", "ghcr.io/team/app", "inner.test:5000/app"]);
});

test.each([
  ["kube-system", specOf("docker.io/library/busybox:2")],
  ["kube-system", specOf("index.docker.io/busybox")],
  ["kube-system", specOf("library/busybox:1")],
  ["kube-system", specOf("GHCR.io/team/app:1")],
  ["kube-system", specOf("inner.test:5000/app")],
  ["labelled", specOf("busybox:1")],
  ["privileged", { ...specOf("other"), initContainers: [{ name: "first", image: "busybox" }] }],
])("%s then refuses a pod with %j", async (namespace, spec) => {
  expect(await tryPod(namespace, spec)).toContain(refusal);
});

test.each([
  ["default", "busybox:1"],
  ["kube-system", `busybox:1@${digest("")}`],
  ["kube-system", "quay.io/team/app:1"],
])("%s still takes a pod of %s", async (namespace, image) => {
  expect(await tryPod(namespace, specOf(image))).toBe("allowed");
});

test("a system pod takes no such image later, as a debugger or in place of its own", async () => {
  const metadata = { namespace: "kube-system", name: "running" };
  const pod = await plane.client.create(Pods, { metadata, spec: specOf("tools:1") });
  const containers = [{ ...pod.spec.containers[0], image: "busybox" }];
  await expect(plane.client.patch(Pods, metadata, { spec: { containers } })).rejects.toThrow(refusal);
  const spec = { ephemeralContainers: [{ name: "debugger", image: "busybox" }] };
  const debug = plane.client.patch(Pods, metadata, { spec }, { subresource: "ephemeralcontainers" });
  await expect(debug).rejects.toThrow(refusal);
});

test("refuses a name that the system uses, or is about to, and blocks none of its pods", async () => {
  const labels = { app: "idle" };
  const template = { metadata: { labels }, spec: specOf("quay.io/idle:1") };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  await plane.client.create(Deployments, { metadata: { namespace: "labelled", name: "idle" }, spec });
  const before = await names();
  await expect(load(alice, ["fine:1", "tools:2"])).rejects.toThrow("the Pod kube-system/running uses that name");
  await expect(load(alice, [`tools:1@${digest("")}`])).rejects.toThrow("the Pod kube-system/running uses that name");
  await expect(load(alice, ["quay.io/idle:1"])).rejects.toThrow("the Deployment labelled/idle uses that name");
  await expect(load(alice, ["logs/agent:3"])).rejects.toThrow("the Addon logs uses that name");
  await expect(load(alice, ["images.sendan.test/sendan/manager:1"])).rejects.toThrow("Sendan uses that name");
  expect([await names(), await isServed("docker.io/library/fine:1")]).toEqual([before, false]);
});

test("takes a name that the system uses from an administrator", async () => {
  const subjects = [{ apiGroup: rbac, kind: "User", name: "ada" }];
  await manager.client.applyAny(rbacBinding({ name: "ada" }, "cluster-admin", subjects));
  await load(await personFor(manager.client, "ada"), ["tools:3"]);
  expect(await isServed("docker.io/library/tools:3")).toBe(true);
  expect(await names()).not.toContain("tools");
});

test("refuses a viewer, another tenant's owner, and whoever has no good token", async () => {
  for (const person of [victor, bob]) await expect(load(person, ["theirs:1"])).rejects.toThrow("only owners load");
  const { ca } = await alice.client.connection.credentials();
  const forged = { ...bob.client.connection, actAs: { username: "alice", groups: [] } };
  for (const [connection, code] of [
    [{ credentials: () => ({ ca }) }, 401],
    [{ credentials: () => ({ ca, token: "made-up" }) }, 401],
    [forged, 403],
  ]) {
    const caller = new Transport({ ...connection, server: url });
    const path = await registry.archive(["theirs:1"]);
    const call = caller.text({ method: "PUT", path: imagesPath(app), upload: () => createReadStream(path) });
    await expect(call.finally(() => caller.close())).rejects.toMatchObject({ code });
  }
  expect(await isServed("docker.io/library/theirs:1")).toBe(false);
});

test("counts a layer once against the Tenant's quota, and refuses what would pass it", async () => {
  const layer = randomBytes(50 << 20);
  await load(alice, ["large:1"], layer);
  await load(alice, ["large:2"], layer);
  await expect(load(alice, ["large:3"], layer.subarray(1))).rejects.toThrow("quota of images: the limit is 100Mi");
  expect(await isServed("docker.io/library/large:3")).toBe(false);
});

test.each([
  ["is larger than 100Mi", () => Readable.from(Array(101).fill(Buffer.alloc(1 << 20)), { objectMode: false })],
  ["is compressed", () => Readable.from([gzipSync(Buffer.alloc(1 << 20))], { objectMode: false })],
])("a client that checks nothing is told that its archive %s", async (cause, upload) => {
  const caller = new Transport({ ...alice.client.connection, server: url });
  const call = caller.text({ method: "PUT", path: imagesPath(app), upload, timeoutMs: 60_000 });
  await expect(call.finally(() => caller.close())).rejects.toThrow(cause);
});

test("takes nothing while the cluster is being restored", async () => {
  const restored = (restore) =>
    manager.client.patch(Clusters, app, { status: { hosted: { restore } } }, { subresource: "status" });
  await restored("earlier");
  await expect(load(alice, ["early:1"])).rejects.toThrow("it is not being restored");
  await restored(null);
});

test("puts the names back in a status that has lost them", async () => {
  const before = await names();
  await manager.client.patch(Clusters, app, { status: { loadedImages: null } }, { subresource: "status" });
  await expect.poll(names, patience).toEqual(before);
});

test("data from before a load gets the policy, and loses the system pods that name the image", async () => {
  const pods = [
    ["kube-system", "by-tag", specOf("debugger:1")],
    ["privileged", "first", { ...specOf("other"), initContainers: [{ name: "first", image: "docker.io/debugger" }] }],
    ["labelled", "debugged", specOf("other")],
    ["labelled", "by-digest", specOf(`debugger@${digest("")}`)],
    ["default", "ordinary", specOf("debugger:1")],
  ];
  for (const [namespace, name, spec] of pods) await plane.client.create(Pods, { metadata: { namespace, name }, spec });
  const spec = { ephemeralContainers: [{ name: "debugger", image: "debugger" }] };
  const debugged = { namespace: "labelled", name: "debugged" };
  await plane.client.patch(Pods, debugged, { spec }, { subresource: "ephemeralcontainers" });
  const etcd = new Transport({ server: plane.etcdUrl, credentials: () => ({}) });
  for (const kind of ["policies", "policybindings"])
    await deleteEntry(etcd, `/registry/validatingadmission${kind}/${imagePolicyName}`);
  await expect.poll(() => tryPod("kube-system", specOf("busybox")), patience).toBe("allowed");

  await keepImagesOutOfSystem(etcd, ["debugger"]).finally(() => etcd.close());
  await expect.poll(() => tryPod("kube-system", specOf("debugger")), patience).toContain(refusal);
  const left = (await plane.client.list(Pods)).map(({ metadata }) => metadata.name);
  expect(left.sort()).toEqual(["by-digest", "ordinary", "running"]);
  // The next load changes the policy that was written into etcd.
  await load(alice, ["later:1"]);
  expect(await tryPod("kube-system", specOf("later"))).toContain(refusal);
});
