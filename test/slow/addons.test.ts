// What the built-in add-ons give a cluster, and how they and an administrator's Addons are kept in it.
import { beforeAll, describe, expect, it } from "vitest";
import { Addons } from "../../src/api/addon.js";
import { ConfigMaps, DaemonSets, Deployments, Namespaces, Pods, Services } from "../../src/kube/objects/kinds.js";
import { Meter } from "../../src/rightsize/live/meter.js";
import { visit } from "../support/application.js";
import { createCluster, eventually, manager, onMachine, type TestCluster, useOwnManager } from "../support/e2e.js";
import { testImage } from "../support/images.js";

const namespace = "policies";
const addonNames = ["e2e-operator", "e2e-settings"];
let shop: TestCluster;

/** Answers with `{}`, or with whether it could connect to `?try=HOST:PORT`. It logs how its very first connection went. */
const probe = `
  const reaches = (place) => new Promise((resolve) => {
    const [host, port] = place.split(":");
    const socket = net.connect({ host, port, timeout: 1500 }, () => resolve(!!socket.destroy()));
    for (const event of ["error", "timeout"]) socket.on(event, () => resolve(!socket.destroy()));
  });
  if (process.env.FIRST) reaches(process.env.FIRST).then((reached) => console.log("first:", reached));
  http.createServer(async ({ url }, response) => {
    const places = new URL(url, "http://pod").searchParams.getAll("try");
    response.end(JSON.stringify(await Promise.all(places.map(reaches))));
  }).listen(8080);`;

const podSpec = (env = []) => ({
  terminationGracePeriodSeconds: 0,
  containers: [
    {
      name: "probe",
      image: testImage,
      imagePullPolicy: "IfNotPresent",
      command: ["node", "--eval", probe],
      env,
      ports: [{ name: "web", containerPort: 8080 }],
      readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 5 },
    },
  ],
});

async function startPod(name: string, role: string, env = []) {
  const [nodeName] = await shop.names(role);
  const metadata = { name, namespace, labels: { app: name } };
  await eventually("the namespace's account", () =>
    shop.client.create(Pods, { metadata, spec: { ...podSpec(env), nodeName } }),
  );
  return eventually(`the pod ${name}`, async () => {
    const { status } = await shop.client.get(Pods, metadata);
    return status.containerStatuses?.[0].ready && status.podIP;
  });
}

const addresses = {};
const policy = (name: string, spec: object) =>
  shop.client.applyAny({
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name, namespace },
    spec,
  });
const host = (name: string) => `${name}.${namespace}.${shop.endpoints.ingress.hostname}`;
const throughIngress = (name: string, path = "/") =>
  visit({ address: shop.endpoints.ingress.address, host: host(name) }, { path });
const reachedFrom = (name: string, ...places: string[]) =>
  throughIngress(name, `/?${places.map((place) => `try=${place}`).join("&")}`);
const soon = <T>(read: () => T) => expect.poll(read, { timeout: 120_000, interval: 250 });

useOwnManager();
beforeAll(async () => {
  shop = await createCluster("shop");
  await shop.client.create(Namespaces, { metadata: { name: namespace } });
  const roles = { server: "worker", near: "worker", far: "ingress" };
  const names = Object.keys(roles);
  const route = (name: string) => ({
    host: host(name),
    http: { paths: [{ path: "/", pathType: "Prefix", backend: { service: { name, port: { number: 80 } } } }] },
  });
  await Promise.all([
    shop.apply(
      ...names.map((name) => ({
        apiVersion: "v1",
        kind: "Service",
        metadata: { name, namespace },
        spec: { selector: { app: name }, ports: [{ port: 80, targetPort: "web" }] },
      })),
      {
        apiVersion: "networking.k8s.io/v1",
        kind: "Ingress",
        metadata: { name: "probes", namespace },
        spec: { rules: names.map(route) },
      },
    ),
    ...names.map(async (name) => Object.assign(addresses, { [name]: await startPod(name, roles[name]) })),
  ]);
});

describe("NetworkPolicy", () => {
  const app = (name: string) => ({ matchLabels: { app: name } });
  const ingressNodes = {
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "kube-system" } },
    podSelector: { matchLabels: { "k8s-app": "ingress" } },
  };
  const toServer = (from: string) => reachedFrom(from, `${addresses.server}:8080`, "server:80");
  const fromBoth = () => Promise.all(["near", "far"].map(toServer));
  const [open, closed] = [
    [true, true],
    [false, false],
  ];

  it("closes a pod to its own node's pods and to another's, also through a Service, and opens it to whom it names", async () => {
    await soon(fromBoth).toEqual([open, open]);
    await soon(() => throughIngress("server")).toEqual([]);
    await policy("server", {
      podSelector: app("server"),
      ingress: [{ from: [{ podSelector: app("far") }], ports: [{ port: "web" }] }],
    });
    await soon(fromBoth).toEqual([closed, open]);
    await expect(throughIngress("server")).rejects.toThrow("answered 504");

    await policy("server", {
      podSelector: app("server"),
      ingress: [{ from: [{ podSelector: app("near") }, ingressNodes] }],
    });
    await soon(fromBoth).toEqual([open, closed]);
    await soon(() => throughIngress("server")).toEqual([]);
  });

  it("holds from a new pod's first connection, whether it allows that or not", async () => {
    const far = `${addresses.far}:8080`;
    await policy("egress", {
      podSelector: { matchExpressions: [{ key: "app", operator: "In", values: ["near", "confined"] }] },
      policyTypes: ["Egress"],
    });
    await soon(() => reachedFrom("near", far)).toEqual([false]);
    const firstOf = async (name: string) => {
      await startPod(name, "worker", [{ name: "FIRST", value: far }]);
      return eventually("its log", async () =>
        (await shop.client.text({ path: `/api/v1/namespaces/${namespace}/pods/${name}/log` })).trim(),
      );
    };
    expect(await Promise.all(["confined", "free"].map(firstOf))).toEqual(["first: false", "first: true"]);
  });

  it("lets a confined pod look up names by the usual rule, port 53 to kube-system", async () => {
    const lookUp = `dns.promises.lookup("server").then(() => console.log("found"), () => console.log("failed"))`;
    const outcome = async () =>
      (await shop.kubectl(["exec", "-n", namespace, "confined", "--", "node", "--eval", lookUp])).stdout;
    const allow = (port: number) =>
      policy("dns", {
        podSelector: app("confined"),
        policyTypes: ["Egress"],
        egress: [{ to: [{ namespaceSelector: ingressNodes.namespaceSelector }], ports: [{ port, protocol: "UDP" }] }],
      });
    for (const [port, expected] of [
      [53, "found"],
      [54, "failed"],
      [1053, "found"],
    ]) {
      await allow(port);
      await soon(outcome).toBe(expected);
    }
  });

  it("keeps pods from an ingress node's ports, which believe a PROXY header, and not from its load balancer", async () => {
    const [{ status }] = await shop.machines("ingress");
    const places = [`${status.address}:80`, `${status.address}:443`, `${shop.endpoints.ingress.address}:80`];
    for (const from of ["server", "far"]) expect(await reachedFrom(from, ...places)).toEqual([false, false, true]);
  });

  it("has a rule on each node that keeps pods from the metadata address", async () => {
    for (const role of ["control-plane", "ingress", "worker"]) {
      const [machine] = await shop.names(role);
      const rules = await onMachine(machine, "nft", "list", "chain", "inet", "sendan", "guard-onward");
      expect(rules).toMatch(/hook forward.*iifname "veth\*" ip daddr 169\.254\.169\.254 reject/s);
    }
  });
});

it("kubectl apply refuses another namespace's host, and warns of basic auth and of a rewrite", async () => {
  const create = (name: string, annotation: string) =>
    shop.kubectl(["create", "ingress", name, `--rule=${host(name)}/*=web:80`, `--annotation=${annotation}`]);
  const guarded = await create("admin", "nginx.ingress.kubernetes.io/auth-type=basic");
  expect(guarded.stderr).toMatch(/asks for authentication.*not served/);
  await expect(create("server", "team=other")).rejects.toThrow(`belongs to the namespace ${namespace}`);
  const { stderr } = await create("rewritten", "nginx.ingress.kubernetes.io/rewrite-target=/");
  expect(stderr).toContain("rewrite-target is ignored");
  await soon(async () => (await shop.kubectl(["describe", "ingress/rewritten"])).stdout).toMatch(/Warning +Ignored/);
});

describe("the metrics API", () => {
  const top = async (...args: string[]) => (await shop.kubectl(["top", ...args, "--no-headers"])).stdout;

  it("gives kubectl top each node and pod", async () => {
    const nodes = (await shop.machines())
      .filter(({ spec }) => spec.role !== "etcd")
      .map(({ metadata }) => metadata.name);
    await soon(async () => (await top("nodes")).match(/^\S+(?= +\d+m +\d+% +[1-9]\d*Mi)/gm)).toEqual(nodes);
    await soon(() => top("pods", "-n", namespace, "-l", "app=server")).toMatch(/^server +\d+m +[1-9]\d*Mi *$/);
  });

  it("gives rightsize about the figures that the kubelets do", async () => {
    const nodes = await shop.names("worker");
    const memoryBy = async (source) => {
      const readings = await new Meter(shop.client, source).read(nodes, namespace);
      return readings.find((reading) => reading.namespace === namespace && reading.pod === "server").memory;
    };
    await soon(async () => (await memoryBy("metrics-api")) / (await memoryBy("kubelet"))).toBeCloseTo(1, 1);
  });
});

describe("an administrator's Addons", () => {
  const operator = { namespace, name: "operator" };
  const settings = { namespace, name: "settings" };
  const apply = (name: string, objects: object[], spec = {}) => {
    const clusterSelector = { matchLabels: { "sendan.dev/tenant": "default", "sendan.dev/cluster": "shop" } };
    const manifests = objects.map((object) => JSON.stringify(object)).join("\n---\n");
    return manager.apply(Addons, { metadata: { name }, spec: { manifests, clusterSelector, ...spec } });
  };
  const configMap = (metadata: object) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata,
    data: { for: "{{ cluster.name }}" },
  });
  const reportOf = async (name: string) =>
    (await shop.get()).status.addons.installed.find((report) => report.name === name);

  it("go in by their dependencies, are repaired and pruned, and leave in reverse", async () => {
    const labels = { app: "operator" };
    const template = { metadata: { labels }, spec: podSpec() };
    const spare = { namespace, name: "spare" };
    await apply("e2e-operator", [
      {
        apiVersion: "apps/v1",
        kind: "Deployment",
        metadata: operator,
        spec: { selector: { matchLabels: labels }, template },
      },
    ]);
    await apply("e2e-settings", [configMap(settings), configMap(spare)], { dependsOn: ["e2e-operator"] });
    const { metadata } = await eventually("the dependant", () => shop.client.get(ConfigMaps, settings));
    const available = (await shop.client.get(Deployments, operator)).status.conditions.find(
      ({ type }) => type === "Available",
    );
    expect([available.status, available.lastTransitionTime <= metadata.creationTimestamp]).toEqual(["True", true]);
    await soon(() => reportOf("e2e-settings")).toMatchObject({ ready: true, message: "healthy" });

    await shop.client.patch(ConfigMaps, settings, { data: { for: "nobody" } });
    await shop.client.delete(ConfigMaps, spare);
    await soon(() =>
      Promise.all([settings, spare].map(async (ref) => (await shop.client.get(ConfigMaps, ref))?.data.for)),
    ).toEqual(["shop", "shop"]);

    expect(await shop.client.list(Pods, { namespace, labels })).toHaveLength(1);
    const held = { ...settings, finalizers: ["example.test/held"] };
    await apply("e2e-settings", [configMap(held)], { dependsOn: ["e2e-operator"] });
    await soon(() => shop.client.get(ConfigMaps, spare)).toBeUndefined();

    for (const name of addonNames.toReversed()) await manager.delete(Addons, { name });
    await soon(async () => (await reportOf("e2e-operator")).message).toBe("kept while e2e-settings depends on it");
    await shop.client.patch(ConfigMaps, settings, { metadata: { finalizers: null } });
    await soon(() => reportOf("e2e-operator")).toBeUndefined();
    expect(await shop.client.list(Pods, { namespace, labels })).toEqual([]);
  });

  it("keep their values as text, and take their objects with them", async () => {
    const motd = { namespace: "default", name: "motd" };
    const manifests = JSON.stringify({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: motd,
      data: { text: "{{ cluster.name }}: {{ values.text }}" },
    });
    await manager.apply(Addons, {
      metadata: { name: "motd" },
      spec: { manifests, values: { text: '"\nkind: Secret' } },
    });
    expect((await eventually("the object", () => shop.client.get(ConfigMaps, motd))).data).toEqual({
      text: 'shop: "\nkind: Secret',
    });
    await manager.delete(Addons, { name: "motd" });
    await eventually("the object to be pruned", async () => !(await shop.client.get(ConfigMaps, motd)));
  });
});

it("a built-in add-on comes back when deleted or edited", async () => {
  const dns = { namespace: "kube-system", name: "kube-dns" };
  const proxy = { namespace: "kube-system", name: "kube-proxy" };
  const priority = async () => (await shop.client.get(DaemonSets, proxy)).spec.template.spec.priorityClassName;
  const before = await priority();
  await shop.client.delete(Services, dns);
  await shop.client.patch(DaemonSets, proxy, { spec: { template: { spec: { priorityClassName: null } } } });
  await eventually(
    "both to be repaired",
    async () => (await shop.client.get(Services, dns)) && (await priority()) === before,
  );
  await shop.settled();
  await soon(() => reachedFrom("far", `near.${namespace}.svc.cluster.local:80`)).toEqual([true]);
});

it("a namespace can be deleted, which an unavailable metrics API would hold up for ever", async () => {
  await shop.client.delete(Namespaces, { name: namespace });
  await soon(() => shop.client.get(Namespaces, { name: namespace })).toBeUndefined();
});
