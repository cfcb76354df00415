import { afterAll, beforeAll, expect, test } from "vitest";
import { type ApiServer, startApiServer } from "../../test/support/api-server.js";
import { waitFor } from "../time.js";
import { Backups } from "./backup.js";
import { Clusters } from "./cluster.js";
import { customResourceDefinition } from "./crds.js";
import { LoadBalancers } from "./load-balancer.js";
import { Machines } from "./machine.js";
import { Providers } from "./provider.js";

let server: ApiServer;
beforeAll(async () => {
  server = await startApiServer({ crds: true });
});
afterAll(() => server?.stop());

const version = "1.33.4";
const s3 = { endpoint: "https://store.test", bucket: "b", secret: "s" };
const template = { version, image: "i", flavor: "small", bootstrapRevision: 1, certificateLifetime: "365d" };
const healthCheck = { protocol: "https", port: 6443, path: "/readyz" };
const least = new Map([
  [Clusters, { version }],
  [Providers, { type: "sim" }],
  [Backups, { cluster: "shop" }],
  [Machines, { id: "m", cluster: "shop", pool: "shop-main", role: "worker", template }],
  [
    LoadBalancers,
    {
      id: "l",
      cluster: "shop",
      role: "etcd",
      network: "back",
      hostnames: [],
      listeners: [],
      healthCheck,
      closeUnhealthy: true,
    },
  ],
]);

let made = 0;
function create(kind, spec = {}, name = `object-${++made}`) {
  const metadata = { name, namespace: kind.namespaced ? "default" : undefined };
  return server.client.create(kind, { metadata, spec: { ...least.get(kind), ...spec } });
}

test("a version alone is a whole cluster", async () => {
  expect((await create(Clusters)).spec).toMatchObject({
    provider: "local",
    etcd: { flavor: "small" },
    controlPlane: { flavor: "medium", mode: "dedicated" },
    ingress: { flavor: "small" },
    workers: [{ name: "main", replicas: 1, flavor: "medium", strategy: { maxSurge: 1, maxUnavailable: 0 } }],
  });
});

test.each([
  [Clusters, {}],
  [
    Clusters,
    { etcd: { replicas: 7 }, ingress: { replicas: 0, strategy: { maxUnavailable: 1 } }, workers: [{ name: "a" }] },
  ],
  [Clusters, { workers: [], network: { pods: "172.16.0.0/12" }, healing: { unhealthyAfter: "1h30m" } }],
  [Providers, { backups: { s3 } }],
  [Backups, {}],
])("the server fills in the defaults that the schema does (%#)", async (kind, spec) => {
  expect((await create(kind, spec)).spec).toEqual(kind.spec.parse({ ...least.get(kind), ...spec }));
});

test.each([
  ["no version", Clusters, { version: undefined }, "spec.version: Required"],
  ["a minor for a version", Clusters, { version: "1.33" }, "must be a full version"],
  ["an even etcd", Clusters, { etcd: { replicas: 2 } }, "must be odd"],
  ["no control plane", Clusters, { controlPlane: { replicas: 0 } }, "greater than or equal to 1"],
  ["a pool name in capitals", Clusters, { workers: [{ name: "Main" }] }, "must be lower-case"],
  ["a pool called ingress", Clusters, { workers: [{ name: "ingress" }] }, "built-in pool"],
  ["two pools of one name", Clusters, { workers: [{ name: "a" }, { name: "a" }] }, "Duplicate value"],
  ["a roll that cannot move", Clusters, { ingress: { strategy: { maxSurge: 0 } } }, "cannot both be 0"],
  [
    "an unknown taint effect",
    Clusters,
    { workers: [{ name: "a", taints: [{ key: "k", effect: "No" }] }] },
    "NoSchedule",
  ],
  ["a duration without a unit", Clusters, { backup: { every: "24" } }, "must be a duration"],
  ["a duration of nothing", Clusters, { healing: { joinWithin: "0m0s" } }, "above zero"],
  ["a second to join", Clusters, { healing: { joinWithin: "1s" } }, "must be at least 30s"],
  ["a second, spelled with days", Clusters, { healing: { unhealthyAfter: "0d1s" } }, "must be at least 10s"],
  ["a sleep of a second", Clusters, { hibernation: { schedule: [{ start: "20:00", duration: "1s" }] } }, "at least 1m"],
  ["a range that is none", Clusters, { network: { pods: "everything" } }, "must be an IPv4 range"],
  ["a range with host bits", Clusters, { network: { pods: "10.244.0.1/16" } }, "must be an IPv4 range"],
  ["an IPv6 range", Clusters, { network: { pods: "fd00::/16" } }, "must be an IPv4 range"],
  ["too small a range", Clusters, { network: { pods: "10.244.0.0/23" } }, "from /8 to /22"],
  ["too large a range", Clusters, { network: { services: "10.0.0.0/8" } }, "from /12 to /24"],
  ["two backup stores", Providers, { backups: { directory: "/b", s3 } }, "either directory or s3"],
  ["no backup store", Providers, { backups: {} }, "either directory or s3"],
  ["a relative backup folder", Providers, { backups: { directory: "b" } }, "spec.backups.directory"],
])("refuses %s", async (_, kind, spec, message) => {
  await expect(create(kind, spec)).rejects.toMatchObject({ code: 422, message: expect.stringContaining(message) });
});

test.each(["a.b", "a".repeat(31)])("refuses the cluster name %s, which makes no host name", async (name) => {
  await expect(create(Clusters, {}, name)).rejects.toThrow("at most 30 lower-case letters");
});

test.each([
  ["a Cluster's provider", Clusters, { provider: "other" }],
  ["a Cluster's ranges", Clusters, { network: { pods: "10.200.0.0/16" } }],
  ["a Provider's type", Providers, { type: "local" }],
  ["a Backup's cluster", Backups, { cluster: "other" }],
  ["a Machine's ID", Machines, { id: "other" }],
  ["a Machine's template", Machines, { template: { flavor: "medium" } }],
  ["a LoadBalancer's spec", LoadBalancers, { network: "front" }],
])("%s cannot be changed", async (_, kind, spec) => {
  const { metadata } = await create(kind);
  await expect(server.client.patch(kind, metadata, { spec })).rejects.toThrow("cannot be changed");
});

test("a hosted etcd keeps its size, whether the spec or the status gives it", async () => {
  const { metadata } = await create(Clusters, { controlPlane: { mode: "hosted" } });
  const status = { defaultReplicas: { etcd: 3, controlPlane: 2, ingress: 2 } };
  await server.client.patch(Clusters, metadata, { status }, { subresource: "status" });
  const resize = (replicas) => server.client.patch(Clusters, metadata, { spec: { etcd: { replicas } } });
  await expect(resize(1)).rejects.toThrow("a hosted etcd keeps its replicas");
  await resize(3);
  await resize(null);
});

test("a stored duration that is below its floor stays, and does not stand in the way of other changes", async () => {
  const { client } = server;
  const released = JSON.parse(JSON.stringify(customResourceDefinition(Clusters)), (key, value) =>
    key === "x-kubernetes-validations" ? value.filter(({ message }) => !message.startsWith("must be at least")) : value,
  );
  const short = { healing: { joinWithin: "1s" }, workers: [{ name: "a", autoscale: { max: 1, shrinkAfter: "1s" } }] };
  const isRefused = () => create(Clusters, short).then(() => false, Boolean);
  await client.applyAny(released);
  const { metadata } = await waitFor("the old rules", () => create(Clusters, short));
  await client.applyAny(customResourceDefinition(Clusters));
  await waitFor("the floors", isRefused);

  const changed = { healing: { unhealthyAfter: "1d" }, workers: [{ ...short.workers[0], flavor: "large" }] };
  const { spec } = await client.patch(Clusters, metadata, { spec: changed });
  expect([spec.healing.joinWithin, Clusters.spec.parse(spec).healing.joinWithin]).toEqual(["1s", "30s"]);
  await expect(client.patch(Clusters, metadata, { spec: { healing: { joinWithin: "2s" } } })).rejects.toThrow("30s");
});
