import type { WorkloadPod } from "../../workload-cluster/workload-cluster.js";
import { readable, writable } from "./nodes.js";
import type { Scene } from "./scene.js";
import type { Content, SimPod } from "./state.js";

/** A pod's grace period, and the minute after which `NodeApi.pods` no longer counts it. */
const overdueMs = 90_000;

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

  for (const { name: workload, replicas } of content.workloads) {
    const living = content.pods.filter((pod) => pod.workload === workload && pod.terminatingSince === undefined);
    for (const pod of living.slice(replicas)) pod.terminatingSince = moment.now;
    for (let count = living.length; count < replicas; count++) {
      const node = emptiestNode(content);
      if (node) content.pods.push({ name: scene.newId(workload), workload, node, startedAt: moment.now });
    }
  }
  for (const { terminatingSince } of content.pods) moment.passed("podStop", terminatingSince ?? 0);
}

function emptiestNode({ nodes, pods }: Content): string | undefined {
  const open = Object.entries(nodes).filter(([, node]) => !node.fault && !node.cordoned && node.taints.length === 0);
  const load = new Map(open.map(([name]) => [name, 0]));
  for (const { node } of pods) if (load.has(node)) load.set(node, (load.get(node) ?? 0) + 1);
  return [...load].sort(([, a], [, b]) => a - b)[0]?.[0];
}

function isReady({ moment }: Scene, { nodes }: Content, { node, startedAt, terminatingSince }: SimPod): boolean {
  return terminatingSince === undefined && Boolean(nodes[node]?.ready) && moment.passed("podStart", startedAt);
}

export const podCalls = {
  pods(scene: Scene, name: string): WorkloadPod[] {
    const { nodes, pods } = readable(scene);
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
    const others = content.pods.filter((other) => other !== pod && other.workload === pod.workload);
    if (others.filter((other) => isReady(scene, content, other)).length < minAvailable) return pod.workload;
    pod.terminatingSince = scene.moment.now;
    return undefined;
  },
};
