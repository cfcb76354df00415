import type { DeprecatedApi } from "../../api/deprecations.js";
import { taints } from "../../api/names.js";
import type { Labels } from "../../kube/objects/objects.js";
import type { Joiner, JoinerRef, WorkloadNode } from "../../workload-cluster/workload-cluster.js";
import { CloudError } from "../drivers.js";
import type { Scene } from "./scene.js";
import { type Content, isUp, type SimNode, type SimServer } from "./state.js";

/** What the API holds. It throws as a call to the API would. */
export function readable(scene: Scene): Content {
  const database = scene.served;
  if (!database) throw new CloudError("unavailable", "the cluster's API does not answer");
  return database.content;
}

export function writable(scene: Scene): Content {
  if (scene.served?.full) throw new CloudError("unavailable", "etcd: database space exceeded");
  return readable(scene);
}

/** Does the work of kubelets and of the node controller. */
export function advanceNodes(scene: Scene): void {
  const { served } = scene;
  // Without an API nobody hears kubelets, and nobody misses them: the wait for them starts again when it is back.
  for (const database of scene.cluster.databases) {
    if (database === served) continue;
    for (const node of Object.values(database.content.nodes)) node.unheardSince = undefined;
  }
  if (!served) return;

  const { content } = served;
  for (const server of scene.servers) if (!served.full) join(scene, content, server);
  for (const [name, node] of Object.entries(content.nodes)) judge(scene, name, node);
}

function join({ moment }: Scene, { tokens, nodes }: Content, server: SimServer): void {
  const { role = "etcd" } = server.tags;
  if (role === "etcd" || !isUp(server) || server.trouble === "kubelet-stopped") return;
  if (!server.kubelet && server.name in tokens) server.kubelet = "asking";
  if (server.kubelet !== "signed") return;
  server.kubelet = "registered";
  nodes[server.name] ??= {
    role,
    labels: {},
    taints: role === "worker" ? [taints.joining] : [taints.joining, taints.role],
    cordoned: false,
    registeredAt: moment.now,
    ready: false,
    silent: false,
  };
}

function judge(scene: Scene, name: string, node: SimNode): void {
  const { moment } = scene;
  const server = scene.serverNamed(name);
  if (!server || !scene.kubeletRuns(name)) {
    node.unheardSince ??= moment.now;
    if (!moment.passed("nodeGrace", node.unheardSince)) return;
    Object.assign(node, { ready: false, silent: true, fault: "its kubelet has stopped reporting" });
    return;
  }
  const ready = moment.passed("nodeReady", node.registeredAt);
  const diskFault = server.trouble === "disk-pressure" ? "its Node reports ReadonlyFilesystem" : undefined;
  const fault = ready ? diskFault : "its Node is not Ready";
  const pressure =
    server.trouble === "memory-pressure" ? (node.pressure ?? { type: "MemoryPressure", since: moment.now }) : undefined;
  Object.assign(node, { ready, silent: false, fault, pressure, unheardSince: undefined });
  const stopped = node.leavingSince !== undefined && moment.passed("podStop", node.leavingSince);
  if (node.role === "ingress") server.ingressRuns = ready && !stopped;
}

export function workloadNode(
  name: string,
  { ready, silent, fault, pressure, cordoned, taints }: SimNode,
): WorkloadNode {
  return { name, ready, silent, fault, pressure, cordoned, taints: [...taints] };
}

/** What `NodeApi` asks, apart from pods. */
export const nodeCalls = {
  fetchNode(scene: Scene, name: string): WorkloadNode | undefined {
    const node = readable(scene).nodes[name];
    return node && workloadNode(name, node);
  },

  allowJoin(scene: Scene, { name }: Joiner): void {
    writable(scene).tokens[name] = scene.moment.now;
  },

  signCertificates(scene: Scene, { name, address }: Joiner): void {
    writable(scene);
    const server = scene.serverNamed(name);
    if (server?.kubelet === "asking" && server.address === address) server.kubelet = "signed";
  },

  revokeJoin(scene: Scene, { name }: JoinerRef): void {
    delete readable(scene).tokens[name];
  },

  admit(scene: Scene, name: string, labels: Labels): void {
    const node = writable(scene).nodes[name];
    if (node) Object.assign(node, { labels, taints: node.taints.filter((taint) => taint !== taints.joining) });
  },

  answers(scene: Scene, name: string): boolean {
    return name in readable(scene).nodes && scene.kubeletRuns(name);
  },

  cordon(scene: Scene, name: string): void {
    const node = writable(scene).nodes[name];
    if (!node) throw new CloudError("not-found", `the Node ${name} is not found`);
    node.cordoned = true;
  },

  stopDaemons(scene: Scene, name: string): void {
    const node = writable(scene).nodes[name];
    if (!node || node.leavingSince !== undefined) return;
    node.taints.push(taints.leaving);
    node.leavingSince = scene.moment.now;
  },

  removeNode(scene: Scene, name: string): void {
    const content = readable(scene);
    delete content.nodes[name];
    content.pods = content.pods.filter(({ node }) => node !== name);
  },

  deprecatedApis(scene: Scene): DeprecatedApi[] {
    const used = Object.entries(scene.cluster.deprecatedApis);
    return used.map(([api, minor]) => ({ api, removedIn: `1.${minor}` }));
  },
};
