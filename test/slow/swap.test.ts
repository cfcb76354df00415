// Stand-ins for an upstream pod network and ingress controller. Like those, they know nothing of Sendan's taints.
import { beforeAll, expect, test } from "vitest";
import { Addons } from "../../src/api/addon.js";
import { DaemonSets, Nodes } from "../../src/kube/objects/kinds.js";
import { visit } from "../support/application.js";
import { createCluster, eventually, manager, type TestCluster, useOwnManager } from "../support/e2e.js";

const name = "swapped";
let cluster: TestCluster;

/** The agents' images have Node.js, and every machine has them before it has a network. */
async function standIn(addon: string, program: string, spec: object, more = {}) {
  const { versions } = (await manager.get(Addons, { name: "overlay" })).spec;
  const labels = { app: addon };
  const container = {
    name: addon,
    image: "{{ values.image }}",
    command: ["node", "--eval", program],
    ...more.container,
  };
  const pod = { hostNetwork: true, terminationGracePeriodSeconds: 1, containers: [container], volumes: more.volumes };
  const manifests = JSON.stringify({
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name: addon, namespace: "kube-system" },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
  });
  const clusterSelector = { matchLabels: { "sendan.dev/cluster": name } };
  await manager.apply(Addons, { metadata: { name: addon }, spec: { manifests, versions, clusterSelector, ...spec } });
}

/** A bridge on each node, whose pods reach the outside under the node's address. */
const network = `
  const ipam = { type: "host-local", subnet: "10.244." + process.env.ADDRESS.split(".")[3] + ".0/24" };
  const plugins = [{ type: "bridge", isDefaultGateway: true, ipMasq: true, ipam }];
  fs.writeFileSync("/cni/10-plain.conflist", JSON.stringify({ cniVersion: "1.0.0", name: "plain", plugins }));
  setInterval(() => {}, 1e6);`;

/** It would take a PROXY header for a bad request, and has its health check elsewhere than nghttpx. */
const ingress = `
  http.createServer((_, response) => response.end('"plain"')).listen(80);
  http.createServer(({ url }, response) => response.writeHead(url === "/ping" ? 200 : 404).end()).listen(8080);`;

const daemons = async () => (await cluster.client.list(DaemonSets)).map(({ metadata }) => metadata.name);
const request = () => visit({ address: cluster.endpoints.ingress.address, host: "any.test" });

useOwnManager();
beforeAll(async () => {
  const env = [{ name: "ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } }];
  await standIn(
    "plain-network",
    network,
    { replaces: ["overlay"] },
    {
      container: { env, volumeMounts: [{ name: "cni", mountPath: "/cni" }] },
      volumes: [{ name: "cni", hostPath: { path: "/etc/cni/net.d", type: "DirectoryOrCreate" } }],
    },
  );
  const ingressBalancer = { proxyProtocol: false, healthPort: 8080, healthPath: "/ping" };
  await standIn("plain-ingress", ingress, { replaces: ["ingress"], ingressBalancer });
  cluster = await createCluster(name, { workers: [] });
});

test("a cluster becomes Ready on another pod network, and its nodes are opened to pods", async () => {
  const untouched = ["csi-controller", "csi-node", "kube-proxy", "metrics"];
  expect((await daemons()).sort()).toEqual([...untouched, "plain-ingress", "plain-network"]);
  const taints = (await cluster.client.list(Nodes)).flatMap(({ spec }) => spec.taints.map(({ key }) => key));
  expect(taints).toEqual(["sendan.dev/role", "sendan.dev/role"]);
});

test("a cluster with no workers has metrics", async () => {
  const top = async () =>
    (await cluster.kubectl(["top", "nodes", "--no-headers"])).stdout.match(/ \d+Mi/g)?.length === 2;
  expect(await eventually("both nodes' figures", top)).toBe(true);
});

test("the load balancer speaks to another ingress controller, and to nghttpx again when that is deleted", async () => {
  expect(await request()).toBe("plain");
  await manager.delete(Addons, { name: "plain-ingress" });
  await expect.poll(() => request().catch(String), { timeout: 300_000, interval: 500 }).toContain("answered 404");
  await cluster.settled();
  expect(await daemons()).not.toContain("plain-ingress");
});
