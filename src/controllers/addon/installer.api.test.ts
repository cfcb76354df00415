import { afterAll, beforeAll, expect, test } from "vitest";
import { type ApiServer, startApiServer } from "../../../test/support/api-server.js";
import { clusterWith } from "../../../test/support/decisions.js";
import { keysOf } from "../../../test/support/seal.js";
import { Addons } from "../../api/addon.js";
import type { SealKeys } from "../../bootstrap/seal.js";
import { needsSealing } from "../../bootstrap/sealed-secrets.js";
import { ConfigMaps, DaemonSets, Secrets } from "../../kube/objects/kinds.js";
import { waitFor } from "../../time.js";
import { KubeAddons } from "../../workload-cluster/kube/addons.js";
import { addonsStatus, decide } from "./decide.js";
import { carryOut, compare } from "./installer.js";

const closed = new AbortController();
const cluster = clusterWith();
let sealKeys: SealKeys | undefined;
let api: ApiServer;
let workloadCluster: KubeAddons;

beforeAll(async () => {
  api = await startApiServer({ crds: true });
  workloadCluster = new KubeAddons(api.client, closed.signal, () => {});
});

afterAll(async () => {
  closed.abort();
  await api?.stop();
});

/** One pass of the add-on manager, with one Addon of these objects, or with none. */
async function pass(objects: object[], story: string[] = []) {
  const spec = {
    manifests: objects.map((object) => JSON.stringify(object)).join("\n---\n"),
    secret: "login",
    values: { unsealImage: "unseal" },
  };
  const catalogue = objects.length > 0 ? [{ metadata: { name: "it" }, spec }] : [];
  const target = { cluster, version: "1.33.4", catalogue, sealKeys, readSecret: () => ({ token: "hunter2" }) };
  const seen = {
    ...target,
    ...(await compare(
      workloadCluster,
      catalogue.map((addon) => ({ addon, edition: "one" })),
      target,
    )),
  };
  const { steps, condition } = decide(seen);
  cluster.status.addons = addonsStatus(seen);
  for (const step of steps) story.push(await carryOut(workloadCluster, step).then(() => step.say, String));
  return condition;
}

async function settle(...objects: object[]) {
  const story: string[] = [];
  await waitFor("the add-on to settle", async () => (await pass(objects, story)).state === "ready");
  return story;
}

const configMap = (name: string, metadata = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, ...metadata },
  data: { a: "1" },
});

function definition(kind: string, annotations = {}) {
  const plural = `${kind.toLowerCase()}s`;
  const version = { name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.example.test`, annotations },
    spec: { group: "example.test", scope: "Namespaced", names: { kind, plural }, versions: [version] },
  };
}

test("a definition is served before its objects are applied, and outlives them, also the second time", async () => {
  const widget = { apiVersion: "example.test/v1", kind: "Widget", metadata: { name: "a" } };
  const disposable = definition("Widget", { "sendan.dev/keep": "false" });
  for (const _ of ["first", "second"]) {
    expect(await settle(widget, configMap("a"), disposable)).toEqual([
      "applied CustomResourceDefinition/widgets.example.test, ConfigMap/a",
      "applied Widget/a",
    ]);
    expect(await settle()).toEqual([
      "pruned Widget/a",
      "pruned ConfigMap/a",
      "pruned CustomResourceDefinition/widgets.example.test",
    ]);
  }
});

test("an object that moves to another version of its API is not pruned", async () => {
  const scaler = (version: string) => ({
    apiVersion: `autoscaling/${version}`,
    kind: "HorizontalPodAutoscaler",
    metadata: { name: "a" },
    spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "a" } },
  });
  await settle(scaler("v1"));
  expect(await settle(scaler("v2"))).toEqual(["applied HorizontalPodAutoscaler/a"]);
  await settle();
});

test("leaves what is marked to be kept, and what merely carries its label", async () => {
  const copied = { namespace: "default", name: "copied", labels: { "sendan.dev/addon": "it" } };
  await api.client.create(ConfigMaps, { metadata: copied });
  await settle(configMap("kept", { annotations: { "sendan.dev/keep": "true" } }), configMap("other"));
  expect(await settle()).toEqual(["pruned ConfigMap/other"]);
});

test("leaves a namespace, a claim and a definition, with what users keep in them, and takes them back later", async () => {
  const requests = { storage: "1Gi" };
  const holders = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "shared" } },
    {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name: "data", namespace: "shared" },
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests } },
    },
    definition("Gadget"),
  ];
  await settle(...holders, configMap("settings"));
  const gadget = { apiVersion: "example.test/v1", kind: "Gadget", metadata: { name: "hers", namespace: "shared" } };
  await waitFor("the kind to be served", () => api.client.applyAny(gadget));

  expect(await settle()).toEqual(["pruned ConfigMap/settings"]);
  for (const object of [...holders, gadget]) {
    const live = await api.client.get(await api.client.discover(object), object.metadata);
    expect(live.metadata.deletionTimestamp).toBeUndefined();
  }
  expect(await settle(...holders, configMap("settings"))).toEqual(["applied ConfigMap/settings"]);
  await settle();
});

test("a refusal holds up no other object, and that of a Secret is not quoted", async () => {
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "a" }, type: "kubernetes.io/dockerconfigjson" };
  const story = [];
  await pass([{ ...secret, stringData: { ".dockerconfigjson": "{{ secret.token }}" } }, configMap("after")], story);
  expect(story).toEqual(["Error: cannot apply Secret/a: the server answered 422"]);
  expect(await settle()).toEqual(["pruned ConfigMap/after"]);
});

test("a running add-on's Secret is sealed in place once the nodes have keys, and then nothing more is written", async () => {
  const metadata = { namespace: "kube-system", name: "agent" };
  const secret = { apiVersion: "v1", kind: "Secret", metadata, stringData: { token: "{{ secret.token }}" } };
  const pod = {
    containers: [{ name: "app", image: "app", volumeMounts: [{ name: "login", mountPath: "/login" }] }],
    volumes: [{ name: "login", secret: { secretName: "agent" } }],
  };
  const labels = { app: "agent" };
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } };
  const objects = [secret, { apiVersion: "apps/v1", kind: "DaemonSet", metadata, spec }];
  const twoPasses = async () => {
    const story = [];
    for (const _ of ["first", "second"]) await pass(objects, story);
    return [
      story,
      cluster.status.addons.installed[0].plainSecrets,
      needsSealing(await api.client.get(Secrets, metadata)),
    ];
  };
  expect(await twoPasses()).toEqual([["applied Secret/agent, DaemonSet/agent"], ["kube-system/agent"], true]);
  sealKeys = keysOf("control-plane");
  expect(await twoPasses()).toEqual([["applied Secret/agent, DaemonSet/agent"], undefined, false]);
  const { volumes } = (await api.client.get(DaemonSets, metadata)).spec.template.spec;
  expect(volumes[0]).toEqual({ name: "login", emptyDir: { medium: "Memory" } });
});

test.each([
  [{}, "it has nothing to install"],
  [{ versions: [{ version: "1.33", values: {} }] }, "it has nothing to install"],
  [
    { manifests: "", clusterSelector: { matchExpressions: [{ key: "a", operator: "In" }] } },
    "In and NotIn need values",
  ],
  [{ manifests: "", ingressBalancer: { proxyProtocol: false, healthPort: 80, healthPath: "/a b" } }, "healthPath"],
])("the Addon %j is refused", async (spec, message) => {
  await expect(api.client.apply(Addons, { metadata: { name: "bad" }, spec })).rejects.toThrow(message);
});
