import { randomInt, webcrypto } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { type ControlPlane, startControlPlane } from "../../../test/support/control-plane.js";
import { startEtcdMember } from "../../../test/support/etcd-member.js";
import { workloadClusterContract } from "../../../test/support/workload-cluster-contract.js";
import { labels, taints } from "../../api/names.js";
import { joinUser } from "../../bootstrap/node.js";
import { issue } from "../../bootstrap/pki.js";
import { DisruptionBudgets, Nodes, Pods, Services, SigningRequests } from "../../kube/objects/kinds.js";
import { timestamp } from "../../kube/objects/objects.js";
import { waitFor } from "../../time.js";
import { connectCluster } from "./index.js";

const namespace = "default";
const subnet = `127.${randomInt(1, 255)}.${randomInt(1, 255)}`;
const etcdAddresses = [`${subnet}.1`, `${subnet}.2`];
const members = [];
let plane: ControlPlane;

beforeAll(async () => {
  plane = await startControlPlane();
  await startMember(0);
});
afterAll(async () => {
  await Promise.all(members.map(({ stop }) => stop()));
  await plane?.stop();
});

async function startMember(index: number) {
  const host = etcdAddresses[index];
  const peers = etcdAddresses.slice(0, index + 1).map((address) => [address, address]);
  const membership = { name: host, host, members: peers, token: "contract" };
  const state = index === 0 ? "new" : "existing";
  members.push(await startEtcdMember(plane.keys, join(plane.folder, host), membership, { state }));
}

/** As a kubelet does. */
async function bootWorker(name: string, id: string) {
  const { Pkcs10CertificateRequestGenerator } = await import("@peculiar/x509");
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await webcrypto.subtle.generateKey(algorithm, false, ["sign", "verify"]);
  const subject = `O=system:nodes, CN=system:node:${name}`;
  const request = await Pkcs10CertificateRequestGenerator.create({ name: subject, keys, signingAlgorithm: algorithm });
  const signerName = "kubernetes.io/kube-apiserver-client-kubelet";
  const spec = { request: btoa(request.toString("pem")), signerName, usages: ["digital signature", "client auth"] };
  const joiner = { commonName: joinUser({ name, id }), usages: ["client"], lifetimeMs: 600_000 };
  const kubelet = plane.clientWith(await issue(plane.keys.authorities.cluster, joiner));
  await waitFor("leave to join", () => kubelet.create(SigningRequests, { metadata: { name }, spec }));
  void register(name);
  return { name, address: "192.0.2.1", id };
}

async function register(name: string) {
  const { client } = plane;
  await waitFor("its certificate", async () => (await client.get(SigningRequests, { name })).status?.certificate);
  await client.create(Nodes, {
    metadata: { name, labels: { [labels.cluster]: "shop" } },
    spec: { taints: [{ key: taints.joining, effect: "NoSchedule" }] },
    status: { conditions: [{ type: "Ready", status: "True", lastHeartbeatTime: timestamp(Date.now()) }] },
  });
}

async function deploy(name: string, nodeName: string, minAvailable: number) {
  const { client } = plane;
  const metadata = { namespace, name, labels: { app: name } };
  await client.create(Pods, { metadata, spec: { nodeName, containers: [{ name, image: name }] } });
  const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
  await client.patch(Pods, metadata, { status }, { subresource: "status" });
  await client.create(DisruptionBudgets, {
    metadata,
    spec: { minAvailable, selector: { matchLabels: { app: name } } },
  });
}

workloadClusterContract(() => ({
  connect: connectCluster,
  access: {
    clusterId: "id",
    apiAddress: plane.address,
    authorities: async () => plane.keys.authorities,
    certificateLifetimeMs: 3_600_000,
  },
  etcdAddresses,
  startSecondMember: () => startMember(1),
  bootWorker,
  deploy,
  expose: (name, type) =>
    plane.client.create(Services, { metadata: { namespace, name }, spec: { type, ports: [{ port: 80 }] } }),
}));
