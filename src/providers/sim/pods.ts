import type { WorkloadPod } from "../../workload-cluster/workload-cluster.js";
import { readable, writable } from "./nodes.js";
import type { Scene } from "./scene.js";
import { type Content, flavors, type SimPod } from "./state.js";

/** A pod's grace period, and the minute after which `NodeApi.pods` no longer counts it. */
const overdueMs = 90_000;

/** What a kubelet keeps of its machine's memory. */
const reservedMiB = 192;

/** Does the work of the scheduler and of Deployments: ends what is terminating, and starts what is missing. */
export function advancePods(scene: Scene, content: Content): void {
  const { moment } = scene;
  for (const pod of content.pods) {
    const { silent, unheardSince = moment.now } = content.nodes[pod.node] ?? {};
    if (silent && moment.passed("podToleration", unheardSince)) pod.terminatingSince ??= moment.now;
  }
  content.pods = content.pods.filter(
    ({ node, terminatingSince: since }) =>
      since === undefined || !(scene.kubeletRuns(node) && moment.passed("podStop", since)),
  );

  for (const workload of content.workloads) {
    const { name, replicas, memoryMiB } = workload;
    const living = livingPods(content, name);
    for (const pod of living.slice(replicas)) pod.terminatingSince = moment.now;
    let missing = replicas - living.length;
    for (; missing > 0; missing--) {
      const node = emptiestNode(scene, content, memoryMiB);
      if (!node) break;
      content.pods.push({ name: scene.newId(name), workload: name, node, startedAt: moment.now, memoryMiB });
    }
    workload.pendingSince = missing > 0 ? (workload.pendingSince ?? moment.now) : undefined;
  }
  for (const { terminatingSince } of content.pods) moment.passed("podStop", terminatingSince ?? 0);
}

export function livingPods({ pods }: Content, workload: string): SimPod[] {
  return pods.filter((pod) => pod.workload === workload && pod.terminatingSince === undefined);
}

export function allocatable(scene: Scene, node: string): { cores: number; memoryMiB: number } {
  const { cores = 0, memoryMiB = 0 } = flavors.find(({ name }) => name === scene.serverNamed(node)?.flavor) ?? {};
  return { cores, memoryMiB: Math.max(memoryMiB - reservedMiB, 0) };
}

/** Of the nodes that take pods and have room for this request, the one with the fewest. */
function emptiestNode(scene: Scene, { nodes, pods }: Content, requestMiB = 0): string | undefined {
  const open = Object.entries(nodes).filter(([, node]) => !node.fault && !node.cordoned && node.taints.length === 0);
  const loads = new Map(open.map(([name]) => [name, { name, pods: 0, freeMiB: allocatable(scene, name).memoryMiB }]));
  for (const { node, memoryMiB = 0 } of pods) {
    const load = loads.get(node);
    if (load) Object.assign(load, { pods: load.pods + 1, freeMiB: load.freeMiB - memoryMiB });
  }
  const roomy = [...loads.values()].filter(({ freeMiB }) => freeMiB >= requestMiB);
  return roomy.sort((a, b) => a.pods - b.pods)[0]?.name;
}

export function countReady(scene: Scene, content: Content, workload: string): number {
  return content.pods.filter((pod) => pod.workload === workload && isReady(scene, content, pod)).length;
}

function isReady({ moment }: Scene, { nodes }: Content, { node, startedAt, terminatingSince }: SimPod): boolean {
  return terminatingSince === undefined && Boolean(nodes[node]?.ready) && moment.passed("podStart", startedAt);
}

export const podCalls = {
  pods(scene: Scene, name: string): WorkloadPod[] {
    const { nodes, pods } = readable(scene);
    if (!nodes[name]) return [];
    const daemon = { namespace: "kube-system", stays: true, terminating: false };
    const terminating = nodes[name]?.leavingSince !== undefined;
    const running = pods.filter(
      ({ node, terminatingSince = Infinity }) => node === name && scene.moment.now < terminatingSince + overdueMs,
    );
    return [
      { ...daemon, name: `overlay-${name}`, staysToTheEnd: true },
      ...(scene.serverNamed(name)?.ingressRuns
        ? [{ ...daemon, name: `ingress-${name}`, staysToTheEnd: false, terminating }]
        : []),
      ...running.map((pod) => ({
        namespace: "default",
        name: pod.name,
        stays: false,
        staysToTheEnd: false,
        terminating: pod.terminatingSince !== undefined,
      })),
    ];
  },

  stopPod(scene: Scene, name: string): void {
    const pod = writable(scene).pods.find((candidate) => candidate.name === name);
    if (pod) pod.terminatingSince ??= scene.moment.now;
  },

  /** As in Kubernetes, even a pod that is not ready is held while its budget is not met. */
  evict(scene: Scene, name: string): string | undefined {
    const content = writable(scene);
    const pod = content.pods.find((candidate) => candidate.name === name);
    if (!pod || pod.terminatingSince !== undefined) return undefined;
    const { minAvailable = 0 } = content.workloads.find((workload) => workload.name === pod.workload) ?? {};
    const others = countReady(scene, content, pod.workload) - Number(isReady(scene, content, pod));
    if (others < minAvailable) return pod.workload;
    pod.terminatingSince = scene.moment.now;
    return undefined;
  },
};
