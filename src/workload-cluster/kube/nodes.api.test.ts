import { once } from "node:events";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type ApiServer, startApiServer } from "../../../test/support/api-server.js";
import { createAuthority, issue } from "../../bootstrap/pki.js";
import { clusterWide, DisruptionBudgets, Nodes, Pods, ServiceAccounts } from "../../kube/objects/kinds.js";
import { waitFor } from "../../time.js";
import { KubeNodes } from "./nodes.js";

const [Mutating, Validating] = ["Mutating", "Validating"].map((sort) =>
  clusterWide("admissionregistration.k8s.io/v1", `${sort}WebhookConfiguration`),
);
const namespace = "default";
const stop = new AbortController();
const noBackend = { service: { namespace, name: "nobody" } };
let api: ApiServer;
let nodes: KubeNodes;
let refuser;

beforeAll(async () => {
  api = await startApiServer();
  nodes = new KubeNodes(api.client, undefined, () => {});
  await api.client.apply(ServiceAccounts, { metadata: { namespace, name: "default" } });

  const lifetimeMs = 3_600_000;
  const authority = await createAuthority("webhook", lifetimeMs);
  const pair = await issue(authority, { commonName: "hook", hosts: ["127.0.0.1"], usages: ["server"], lifetimeMs });
  const server = createServer(pair, async (request, response) => {
    const { request: asked, ...review } = await json(request);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ ...review, response: { uid: asked.uid, allowed: false } }));
  });
  await once(server.listen({ host: "127.0.0.1", port: 0, signal: stop.signal }), "listening");
  refuser = { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(authority.cert) };
});

afterAll(async () => {
  stop.abort();
  await api?.stop();
});

/** A running pod, on a Node of the same name. */
async function running(name: string) {
  const { client } = api;
  await client.create(Nodes, { metadata: { name } });
  const metadata = { namespace, name, labels: { app: name } };
  await client.create(Pods, { metadata, spec: { nodeName: name, containers: [{ name: "app", image: "app" }] } });
  await client.patch(Pods, metadata, { status: { phase: "Running" } }, { subresource: "status" });
  const [pod] = await nodes.pods(name);
  return pod;
}

const isEnding = async (pod) => (await nodes.pods(pod.name))[0].terminating;

/** Fail-closed webhooks on all that a drain does. Resolves once they are in force. */
async function guard(kind, clientConfig, pod) {
  const webhook = (name, operations, resources) => ({
    name: `${name}.example.test`,
    ...{ admissionReviewVersions: ["v1"], sideEffects: "None", failurePolicy: "Fail", clientConfig },
    matchConditions: [{ name: "own", expression: "true" }],
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations, resources }],
  });
  const webhooks = [
    webhook("secrets", ["DELETE"], ["secrets"]),
    webhook("pods", ["DELETE", "CREATE"], ["pods", "pods/eviction"]),
    webhook("maps", ["DELETE"], ["configmaps"]),
    webhook("nodes", ["UPDATE", "DELETE"], ["nodes", "nodes/status"]),
  ];
  const { metadata } = await api.client.create(kind, { metadata: { name: "guard" }, webhooks });
  const isRefused = () =>
    api.client.delete(Pods, pod, { dryRun: true }).then(
      () => false,
      (error) => error.message.includes("pods.example.test"),
    );
  await waitFor("the webhook", isRefused);
  onTestFinished(async () => {
    await api.client.delete(kind, metadata);
    await waitFor("the webhook to go", async () => !(await isRefused()));
  });
  return isRefused;
}

test.each([Validating, Mutating])("a $kind with no backend keeps no pod of a dead machine", async (kind) => {
  const [dead, other] = [await running(`dead-${kind.plural}`), await running(`other-${kind.plural}`)];
  const isRefused = await guard(kind, noBackend, other);
  await nodes.remove(dead.name);
  expect([await nodes.pods(dead.name), await nodes.fetch(dead.name)]).toEqual([[], undefined]);

  // It holds for everybody else as before, and keeps its order and its own conditions.
  expect(await isRefused()).toBe(true);
  const { webhooks } = await api.client.get(kind, { name: "guard" });
  const conditions = webhooks.map(({ name, matchConditions }) => [
    name,
    ...matchConditions.map((it) => it.name).sort(),
  ]);
  expect(conditions).toEqual([
    ["secrets.example.test", "own"],
    ["pods.example.test", "own", "sendan.dev/healing"],
    ["maps.example.test", "own"],
    ["nodes.example.test", "own", "sendan.dev/healing"],
  ]);
});

test("a webhook with no backend holds up neither a sleep nor a drain, and a budget still does", async () => {
  const [sleeper, drained, held] = [await running("sleeper"), await running("drained"), await running("held")];
  await addBudget("strict", "held");
  await guard(Validating, noBackend, held);
  await nodes.stopPod(sleeper);
  expect(await nodes.evict(drained, { healing: false })).toBeUndefined();
  expect(await nodes.evict(held, { healing: true })).toEqual({ budgets: ["strict"] });
  expect(await Promise.all([sleeper, drained, held].map(isEnding))).toEqual([true, true, false]);
});

test("a webhook that refuses an eviction holds a planned drain, but not healing", async () => {
  const [failed, planned] = [await running("failed"), await running("planned")];
  await guard(Validating, refuser, planned);
  expect(await nodes.evict(failed, { healing: true })).toBeUndefined();
  expect(await nodes.evict(planned, { healing: false })).toEqual({ webhook: "pods.example.test" });
  expect(await Promise.all([failed, planned].map(isEnding))).toEqual([true, false]);
});

test("both budgets of a pod that has two are named", async () => {
  const pod = await running("twice");
  await Promise.all([addBudget("first", "twice"), addBudget("second", "twice"), addBudget("third", "another")]);
  expect(await nodes.evict(pod, { healing: false })).toEqual({ budgets: ["first", "second"] });
});

/** No controller runs here, so its status is written by hand. */
async function addBudget(name: string, app: string) {
  const spec = { minAvailable: 1, selector: { matchLabels: { app } } };
  const { metadata } = await api.client.create(DisruptionBudgets, { metadata: { namespace, name }, spec });
  const status = {
    observedGeneration: 1,
    disruptionsAllowed: 0,
    currentHealthy: 0,
    desiredHealthy: 1,
    expectedPods: 1,
  };
  await api.client.patch(DisruptionBudgets, metadata, { status }, { subresource: "status" });
}
