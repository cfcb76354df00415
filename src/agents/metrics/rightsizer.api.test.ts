import { expect, onTestFinished, test } from "vitest";
import { installAddon } from "../../../test/support/agent-pod.js";
import { startApiServer } from "../../../test/support/api-server.js";
import { Client } from "../../kube/client/client.js";
import { ConfigMaps, Deployments, Events, Pods, ServiceAccounts } from "../../kube/objects/kinds.js";
import { timestamp } from "../../kube/objects/objects.js";
import { learn } from "../../rightsize/continuous/learn.js";
import { readOptIn } from "../../rightsize/continuous/opt-in.js";
import { buildRecord, learntIn, recordName } from "../../rightsize/continuous/record.js";
import { MiB } from "../../rightsize/usage.js";
import { requestToken } from "../../workload-cluster/kube/access.js";
import { runRightsizer } from "./rightsizer.js";

const namespace = "default";
const labels = { app: "web", "pod-template-hash": "abc" };
const spec = { containers: [{ name: "app", image: "app", resources: { requests: { memory: "1Gi", cpu: "22m" } } }] };

/** A Deployment that is only advised, and its running pod. No controller and no kubelet runs here. */
async function deploy(client: Client) {
  const annotations = { "sendan.dev/rightsize": "recommend", "sendan.dev/rightsize-after": "10m" };
  const workload = await client.create(Deployments, {
    metadata: { name: "web", namespace, annotations },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  await client.apply(ServiceAccounts, { metadata: { name: "default", namespace } });
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-abc", uid: "abc", controller: true },
  ];
  const { metadata } = await client.create(Pods, {
    metadata: { name: "web-abc-1", namespace, labels, ownerReferences },
    spec,
  });
  const state = { running: { startedAt: timestamp(0) } };
  const status = {
    phase: "Running",
    conditions: [{ type: "Ready", status: "True" }],
    containerStatuses: [{ name: "app", state, resources: spec.containers[0].resources }],
  };
  return { workload, pod: await client.patch(Pods, metadata, { status }, { subresource: "status" }) };
}

/** The record of a quarter of an hour in which the pod has used 100Mi. */
function history(workload, pod) {
  const observed = { workload, optIn: readOptIn(workload), pods: [pod], policies: [], canLowerMemoryLimits: true };
  const currentUse = () => ({ memory: 100 * MiB, cpu: 20 });
  let known = { advice: undefined, learnt: [] };
  for (let ago = 15 * 60_000; ago > 0; ago -= 15_000) {
    known = learn({ ...observed, currentUse, now: Date.now() - ago }, known.learnt);
  }
  return buildRecord(workload, known.advice, known.learnt);
}

test("a workload that is set to auto is resized with the add-on's rights, and keeps what a person then raises", async () => {
  const api = await startApiServer();
  onTestFinished(() => api.stop());
  await installAddon(api, "metrics");
  const { workload, pod } = await deploy(api.client);
  await api.client.create(ConfigMaps, history(workload, pod));
  await api.client.patch(Deployments, workload.metadata, {
    metadata: { annotations: { "sendan.dev/rightsize": "auto" } },
  });

  const { ca } = await api.connection.credentials();
  const token = await requestToken(api.client, { namespace: "kube-system", name: "metrics" }, 3_600_000);
  const agent = new Client({ server: api.connection.server, credentials: () => ({ ca, token }) });
  const stop = new AbortController();
  const running = runRightsizer(agent, { oldestMinor: () => 34, podMeasures: () => [] }, "test", stop.signal);
  onTestFinished(async () => {
    stop.abort();
    await running;
    await agent.close();
  });

  const told = async () => (await api.client.list(Events, { namespace })).map(({ message }) => message);
  await expect.poll(told, { timeout: 60_000 }).toContainEqual(expect.stringContaining("gave web-abc-1 the requests"));
  expect(await api.client.get(Pods, pod.metadata)).toMatchObject({
    metadata: { uid: pod.metadata.uid },
    spec: { containers: [{ resources: { requests: { memory: "110Mi" } } }] },
  });
  expect((await api.client.get(Deployments, workload.metadata)).spec).toEqual(workload.spec);

  const byHand = { spec: { containers: [{ name: "app", resources: { requests: { memory: "1Gi" } } }] } };
  await api.client.patch(Pods, pod.metadata, byHand, { subresource: "resize", style: "strategic-merge" });
  const learnt = async () => learntIn(await api.client.get(ConfigMaps, { namespace, name: recordName(workload) }))[0];
  await expect.poll(learnt, { timeout: 60_000 }).toHaveProperty(["raisedByHand", pod.metadata.uid]);

  const raised = { containers: [{ ...spec.containers[0], resources: { requests: { memory: "2Gi", cpu: "22m" } } }] };
  await api.client.patch(Deployments, workload.metadata, { spec: { template: { spec: raised } } });
  await expect.poll(learnt, { timeout: 60_000 }).toHaveProperty("basisChangedAt");
  expect((await learnt()).size).toBeUndefined();
  expect((await api.client.get(Pods, pod.metadata)).spec.containers[0].resources.requests.memory).toBe("1Gi");
});
