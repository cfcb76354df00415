// What a small cluster keeps when its machines go: its Jobs, its requests and its data, whatever its webhooks say.
import { beforeAll, expect, it } from "vitest";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { ConfigMaps, Nodes, Pods } from "../../src/kube/objects/kinds.js";
import { deployApplication, visit } from "../support/application.js";
import { createCluster, eventually, expectInOrder, run, useOwnManager } from "../support/e2e.js";
import { testImage } from "../support/images.js";
import { expectNoFailureDuring } from "../support/traffic.js";

const ref = (name: string) => ({ namespace: "default", name });
let shop;
let application;

useOwnManager();
beforeAll(async () => {
  shop = await createCluster("shop");
  application = await deployApplication(shop, 2);
});

/** A pod that runs a script. */
const running = (script: string, container = {}) => ({
  restartPolicy: "Never",
  terminationGracePeriodSeconds: 1,
  containers: [
    { name: "work", image: testImage, imagePullPolicy: "IfNotPresent", command: ["node", "-e", script], ...container },
  ],
});
const untilReleased = `setInterval(() => fs.existsSync("/tmp/done") && setTimeout(process.exit, 2000), 200)`;
const podsOf = (labels: object) => shop.client.list(Pods, { namespace: "default", labels });

it("renames its only pool with no failed request, and lets a Job finish on the old machine", async () => {
  const spec = { backoffLimit: 0, template: { spec: running(untilReleased) } };
  await shop.apply({ apiVersion: "batch/v1", kind: "Job", metadata: { name: "migrate" }, spec });
  const { metadata } = await eventually("the Job to run", async () =>
    (await podsOf({ "job-name": "migrate" })).find(({ status }) => status.phase === "Running"),
  );

  await expectNoFailureDuring({ application }, async () => {
    await shop.change({ workers: [{ name: "next", flavor: "small" }] });
    await eventually("the Job to be named", async () =>
      currentCondition(await shop.get()).message.includes(`default/${metadata.name} (it would lose its Job's work)`),
    );
    await shop.kubectl(["exec", metadata.name, "--", "touch", "/tmp/done"]);
    await shop.settled(["shop-main-1"]);
  });
  expectInOrder(await shop.events(), ["shop-next-1 AdmitNode", "shop-main-1 Cordon"]);
  await shop.kubectl(["wait", "job/migrate", "--for=condition=Complete", "--timeout=0"]);
});

it("powers its only etcd machine on again, with its data", async () => {
  await shop.client.create(ConfigMaps, { metadata: ref("note") });
  await run("machine", "kill", "shop-etcd-1");
  await eventually("it to be started", async () => (await shop.events()).includes("shop-etcd-1 StartServer"));
  await eventually("the data", () => shop.client.get(ConfigMaps, ref("note")));
  await shop.settled();
  expect(await shop.names("etcd")).toEqual(["shop-etcd-1"]);
});

it("heals and sleeps, though a fail-closed webhook on deletions and evictions has no backend", async () => {
  const rule = (operation, resource) => ({
    ...{ apiGroups: [""], apiVersions: ["v1"] },
    ...{ operations: [operation], resources: [resource] },
  });
  const webhook = {
    name: "guard.example.test",
    ...{ admissionReviewVersions: ["v1"], sideEffects: "None", failurePolicy: "Fail", timeoutSeconds: 2 },
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "default" } },
    clientConfig: { service: ref("nobody") },
    rules: [rule("DELETE", "pods"), rule("CREATE", "pods/eviction")],
  };
  const kind = { apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingWebhookConfiguration" };
  await shop.apply({ ...kind, metadata: { name: "guard" }, webhooks: [webhook] });
  const [{ metadata }] = await podsOf({ app: "web" });
  await eventually("the webhook", () => shop.client.delete(Pods, metadata, { dryRun: true }).catch(Boolean));

  await run("machine", "kill", "shop-next-1");
  await shop.settled(["shop-next-1"]);
  expect(await shop.client.get(Pods, metadata)).toBeUndefined();
  await eventually("the application", () => visit(application));

  await run("hibernate", "shop", "--wait");
  expect(await shop.names("worker")).toEqual([]);
  await shop.kubectl(["delete", "validatingwebhookconfiguration", "guard"]);
  await shop.kubectl(["delete", "deployment", "web"]);
});

it("grows an empty pool for a pod that needs a large disk, and keeps the machine through memory pressure", async () => {
  const workers = [{ name: "build", flavor: "small", autoscale: { max: 1 } }];
  await shop.change({ workers: [...workers, { name: "next", replicas: 0 }] });
  await shop.change({ hibernation: null, ingress: { replicas: 0 } });
  const fill = `let n = 0; setInterval(() => fs.writeFileSync("/m/" + n++, Buffer.alloc(n < 55 ? 1e7 : 1e6, 1)), 100)`;
  const hog = running(fill, {
    resources: { requests: { "ephemeral-storage": "12Gi" } },
    volumeMounts: [{ name: "m", mountPath: "/m" }],
  });
  const volumes = [{ name: "m", emptyDir: { medium: "Memory" } }];
  await shop.client.create(Pods, { metadata: ref("hog"), spec: { ...hog, volumes } });

  const name = "shop-build-1";
  const pressure = async () =>
    (await shop.client.get(Nodes, { name })).status.conditions.find(({ type }) => type === "MemoryPressure");
  await eventually("memory pressure", async () => (await pressure()).status === "True");
  const machine = await eventually("it to be reported", async () =>
    (await shop.machines("worker")).find((one) => currentCondition(one).message.includes("MemoryPressure")),
  );
  expect([machine.metadata.name, machine.status.health]).toEqual([name, "healthy"]);
});
