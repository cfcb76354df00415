// What the cluster team-a/app can reach of default/shop, and its Services of type LoadBalancer.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { vxlan } from "../../src/agents/overlay/plan.js";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { Providers } from "../../src/api/provider.js";
import { Tenants } from "../../src/api/tenant.js";
import { Client } from "../../src/kube/client/client.js";
import { Nodes } from "../../src/kube/objects/kinds.js";
import { cloudFolder } from "../../src/manager/embedded/index.js";
import { readEndpoint } from "../../src/providers/remote/endpoint.js";
import { cloud, createCluster, eventually, manager, useOwnManager } from "../support/e2e.js";
import { testImage } from "../support/images.js";
import { enter } from "../support/member.js";
import { makeTenant, personFor } from "../support/tenants.js";
import { expectNoFailureDuring } from "../support/traffic.js";

const script = join(import.meta.dirname, "../support/app/prober.cjs");
const hostListener = createServer((socket) => socket.destroy());
let app, shop;
let targets: Record<string, string>;

async function create(name: string, namespace: string) {
  const cluster = await createCluster(name, {}, namespace);
  return {
    ...cluster,
    status: (await cluster.get()).status,
    get: async (...words) => JSON.parse((await cluster.kubectl(["get", ...words, "-o", "json"])).stdout),
    addressOf: async (role) => (await cluster.machines(role))[0].status.address,
  };
}

const labels = { test: "isolation" };
const named = (namespace, name = "prober") => ({ name, namespace, labels });

function proberIn(namespace, replicas, placement = {}) {
  const container = {
    ...{ name: "prober", image: testImage, imagePullPolicy: "IfNotPresent", command: ["node", "/app/prober.cjs"] },
    env: [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
    resources: { requests: { cpu: "200m" } },
    volumeMounts: [{ name: "app", mountPath: "/app" }],
    readinessProbe: { tcpSocket: { port: 18080 }, periodSeconds: 1, timeoutSeconds: 5 },
    lifecycle: { preStop: { sleep: { seconds: 5 } } },
  };
  const pod = { containers: [container], volumes: [{ name: "app", configMap: { name: "prober" } }], ...placement };
  const [metadata, selector] = [named(namespace), { matchLabels: labels }];
  const template = { metadata: { labels }, spec: pod };
  return [
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { "prober.cjs": readFileSync(script, "utf8") } },
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: { replicas, selector, template } },
    { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata, spec: { maxUnavailable: 1, selector } },
  ];
}

const onNode = (role) => ({
  hostNetwork: true,
  nodeSelector: { "sendan.dev/role": role },
  tolerations: [{ key: "sendan.dev/role", operator: "Exists" }],
});

const service = (namespace, name, spec) => ({
  ...{ apiVersion: "v1", kind: "Service", metadata: named(namespace, name) },
  spec: { selector: labels, ports: [{ name: "http", port: 80, targetPort: 18080 }], ...spec },
});

const probeFrom = (cluster, namespace) => (asked) =>
  cluster.kubectl([
    "exec",
    "-n",
    namespace,
    "deployment/prober",
    "--",
    "node",
    "/app/prober.cjs",
    JSON.stringify(asked),
  ]);
const probers = {
  "a pod of app": (asked) => probeFrom(app, "default")(asked),
  "a worker of app": (asked) => probeFrom(app, "kube-system")(asked),
  "shop's control plane": (asked) => probeFrom(shop, "kube-system")(asked),
  "the host": (asked) => execa(process.execPath, [script, JSON.stringify(asked)]),
};

/** The names of the targets that are open. All the others must be refused outright. */
async function openTo(from, asked = targets) {
  const outcomes = JSON.parse((await probers[from](asked)).stdout);
  expect(Object.values(outcomes)).not.toContain("silent");
  return Object.keys(asked).filter((name) => outcomes[name] === "open");
}

useOwnManager();
beforeAll(async () => {
  await makeTenant(manager, "team-a", { members: [{ name: "alice", role: "owner" }] });
  [app, shop] = await Promise.all([create("app", "team-a"), create("shop", "default")]);
  await Promise.all([
    app.apply(...proberIn("default", 2), ...proberIn("kube-system", 1, onNode("worker"))),
    shop.apply(
      ...proberIn("kube-system", 1, onNode("control-plane")),
      service("kube-system", "prober", { type: "NodePort" }),
    ),
  ]);
  for (const [cluster, namespace] of [
    [app, "default"],
    [app, "kube-system"],
    [shop, "kube-system"],
  ]) {
    await cluster.kubectl(["rollout", "status", "-n", namespace, "deployment/prober", "--timeout=5m"]);
  }

  const registry = new URL((await manager.get(Providers, { name: "local" })).status.registry);
  const host = registry.hostname.replace(/1$/, "2");
  await once(hostListener.listen(0, host), "listening");
  const [worker, { endpoints }] = [await shop.addressOf("worker"), shop.status];
  const [{ nodePort }] = (await shop.get("-n", "kube-system", "service/prober")).spec.ports;
  targets = {
    "shop's etcd": `tcp:${await shop.addressOf("etcd")}:2379`,
    "shop's etcd balancer": `tcp:${endpoints.etcd.address}:2379`,
    "shop's API machine": `tcp:${await shop.addressOf("control-plane")}:6443`,
    "shop's kubelet": `tcp:${worker}:10250`,
    "shop's overlay": `udp:${worker}:${vxlan.port}`,
    "shop's node port": `tcp:${worker}:${nodePort}`,
    "shop's ingress machine": `tcp:${await shop.addressOf("ingress")}:10254`,
    "shop's API balancer": `tcp:${endpoints.api.address}:6443`,
    "shop's ingress balancer": `tcp:${endpoints.ingress.address}:80`,
    "app's etcd": `tcp:${await app.addressOf("etcd")}:2379`,
    "app's etcd balancer": `tcp:${app.status.endpoints.etcd.address}:2379`,
    "the manager's host": `tcp:${host}:${hostListener.address().port}`,
    "the registry": `tcp:${registry.host}`,
  };
});

afterAll(() => void hostListener.close());

// Each target that is refused to app is open to somebody here, so a refusal is never a service that is down.
describe("security groups", () => {
  const everybody = ["shop's API balancer", "shop's ingress balancer", "the registry"];

  it("let shop's control plane reach its own nodes, and its own etcd through the load balancer alone", async () => {
    const own = ["etcd balancer", "API machine", "kubelet", "overlay", "node port", "ingress machine"];
    const expected = [...own.map((name) => `shop's ${name}`), ...everybody];
    await eventually("the node port", async () => (await openTo("shop's control plane")).includes("shop's node port"));
    expect(await openTo("shop's control plane")).toEqual(expected);
  });

  it("let the host, where the manager runs, reach etcd and API machines, and no node", async () => {
    const managed = ["shop's etcd", "shop's API machine", "app's etcd", "the manager's host"];
    expect((await openTo("the host")).sort()).toEqual([...managed, ...everybody].sort());
  });

  it("leave a worker of app nothing but front load balancers and the registry", async () => {
    expect(await openTo("a worker of app")).toEqual(everybody);
  });

  it("leave a pod of app no more than that", async () => {
    // Its own node drops a pod's datagrams to the overlay's port, so none gets as far as being refused.
    const { "shop's overlay": _, ...asked } = targets;
    expect(await openTo("a pod of app", asked)).toEqual(everybody);
  });

  it("have nothing to guard of the manager or the cloud's API, which listen on loopback", () => {
    const hosts = [manager.connection.server, readEndpoint(cloudFolder()).url].map((url) => new URL(url).hostname);
    expect(hosts).toEqual(["127.0.0.1", "127.0.0.1"]);
  });

  it("are put back when somebody opens them", async () => {
    const tags = { cluster: app.status.id, group: "etcd" };
    const [group] = await cloud.securityGroups.list(tags);
    await cloud.securityGroups.setRules(group.id, [...group.rules, { from: { range: "0.0.0.0/0" }, protocol: "tcp" }]);
    await eventually(
      "the rules",
      async () => (await cloud.securityGroups.list(tags))[0].rules.length === group.rules.length,
    );
    expect(await cloud.securityGroups.list(tags)).toEqual([group]);
  });
});

// It stays so for the tests below, in which a new worker of app joins.
it("an API with source ranges is closed to another cluster, and open to its own pods and the manager's host", async () => {
  const asked = { api: `tcp:${app.status.endpoints.api.address}:6443` };
  expect(await openTo("shop's control plane", asked)).toEqual(["api"]);
  await manager.patch(
    Clusters,
    { namespace: "team-a", name: "app" },
    { spec: { api: { sourceRanges: ["192.0.2.0/24"] } } },
  );
  await eventually("the API to close", async () => (await openTo("shop's control plane", asked)).length === 0);
  expect([await openTo("a pod of app", asked), await openTo("the host", asked)]).toEqual([["api"], ["api"]]);
});

it("a cluster refuses the tokens of another's administrator and owner, and is not trusted by its authority", async () => {
  const [ours, theirs] = await Promise.all([shop, app].map(({ client }) => client.connection.credentials()));
  const owner = await enter(await personFor(manager, "alice"), "app");
  const listWith = (credentials) => {
    const client = new Client({ server: shop.client.connection.server, credentials: () => credentials });
    return client.list(Nodes).finally(() => client.close());
  };
  expect([await listWith(ours), await owner.client.list(Nodes)].map(({ length }) => length)).toEqual([3, 3]);
  for (const { token } of [theirs, owner]) {
    await expect(listWith({ ca: ours.ca, token })).rejects.toMatchObject({ code: 401 });
  }
  await expect(listWith({ ca: theirs.ca, token: ours.token })).rejects.toThrow(/certificate/);
});

describe("a Service of type LoadBalancer", () => {
  const balanced = (name, spec = {}) => app.apply(service("default", name, { type: "LoadBalancer", ...spec }));
  const addressOf = async (name) => (await app.get(`service/${name}`)).status.loadBalancer.ingress?.[0].ip;
  const nodeAt = async (url) =>
    (await fetch(url, { signal: AbortSignal.timeout(5000), headers: { connection: "close" } })).text();
  async function eventOf(name, reason) {
    const selector = `--field-selector=involvedObject.name=${name},reason=${reason}`;
    return (await eventually(`the Event ${reason}`, async () => (await app.get("events", selector)).items.at(-1)))
      .message;
  }
  let address;

  it("gets an address that leads to its pods", async () => {
    await manager.patch(Tenants, { name: app.namespace }, { spec: { quota: { loadBalancers: 1 } } });
    await balanced("first");
    address = await eventually("an address", () => addressOf("first"));
    const [worker] = await app.machines("worker");
    expect(await eventually("an answer", () => nodeAt(`http://${address}`))).toBe(worker.metadata.name);
  });

  it("waits when it is over quota, and is refused UDP, each with an Event", async () => {
    await Promise.all([balanced("second"), balanced("udp", { ports: [{ port: 53, protocol: "UDP" }] })]);
    expect(await eventOf("second", "OverQuota")).toContain("the Tenant team-a may have 1 load balancers, and has 1");
    expect(await eventOf("udp", "Unsupported")).toContain("port 53 is UDP");
    expect([await addressOf("second"), await addressOf("udp")]).toEqual([undefined, undefined]);
  });

  it("loses no request while its only worker is replaced", async () => {
    const [old] = await app.machines("worker");
    await expectNoFailureDuring({ application: { address, host: address }, keepAlive: false }, async () => {
      await manager.delete(Machines, old.metadata);
      await eventually("the old worker to go", async () => !(await manager.get(Machines, old.metadata)));
    });
    expect(await nodeAt(`http://${address}`)).toBe((await app.machines("worker"))[0].metadata.name);
  });

  it("follows its ports, source ranges and traffic policy at the same address", async () => {
    const host = targets["the manager's host"].split(":")[1];
    const ports = [{ name: "http", port: 8000, targetPort: 18080 }];
    await balanced("first", { ports, externalTrafficPolicy: "Local", loadBalancerSourceRanges: [`${host}/32`] });
    await eventually("the new port", () => nodeAt(`http://${address}:8000`));
    const asked = { old: `tcp:${address}:80`, new: `tcp:${address}:8000` };
    expect([await openTo("the host", asked), await openTo("shop's control plane", asked)]).toEqual([["new"], []]);
    const [balancer] = (await cloud.loadBalancers.list({ cluster: app.status.id })).filter(({ name }) =>
      /^service/.test(name),
    );
    expect(balancer.healthCheck.port).toBe((await app.get("service/first")).spec.healthCheckNodePort);
  });

  it("goes with its Service, and leaves its place in the quota to the next", async () => {
    const addresses = async () =>
      (await cloud.compute.listPorts({ cluster: app.status.id })).map((port) => port.address);
    expect(await addresses()).toContain(address);
    await app.kubectl(["delete", "service/first"]);
    const next = await eventually("an address", () => addressOf("second"));
    await eventually("an answer", () => nodeAt(`http://${next}`));
    expect(await addresses()).not.toContain(address);
  });

  it("moves to the back network when it asks to be internal, where only its tenant's clusters reach it", async () => {
    const old = await addressOf("second");
    await app.kubectl(["annotate", "service/second", "networking.gke.io/load-balancer-type=Internal"]);
    const inner = await eventually("another address", async () => {
      const now = await addressOf("second");
      return now !== old && now;
    });
    const asked = { inner: `tcp:${inner}:80` };
    await eventually("an answer", async () => (await openTo("a pod of app", asked)).length > 0);
    expect([await openTo("the host", asked), await openTo("shop's control plane", asked)]).toEqual([[], []]);
    await expect(nodeAt(`http://${old}`)).rejects.toThrow(/fetch failed|timeout/);
  });
});
