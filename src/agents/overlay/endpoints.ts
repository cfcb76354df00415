import { isIPv4 } from "node:net";
import { longRunning } from "../../kube/objects/containers.js";
import type { Pod } from "../../kube/objects/kinds.js";
import { createdAt, isDeleting, type Labels } from "../../kube/objects/objects.js";
import type { Member } from "./members.js";
import { type Endpoint, nftProtocol } from "./policy.js";

/** All that policies need to know of a pod. */
export interface PodFacts {
  uid?: string;
  namespace: string;
  labels?: Labels;
  node?: string;
  hostNetwork: boolean;
  address?: string;
  ports: Endpoint["ports"];
  /** Of two pods that report one address, the higher has it. */
  precedence: number;
}

export function podFacts(pod: Pod): PodFacts {
  const { metadata, spec, status } = pod;
  const ports = longRunning(spec)
    .flatMap((container) => container.ports ?? [])
    .flatMap(({ name, protocol, containerPort }) =>
      name ? { name, protocol: nftProtocol(protocol), port: containerPort } : [],
    );
  return {
    uid: metadata.uid,
    namespace: metadata.namespace ?? "",
    labels: metadata.labels,
    node: spec?.nodeName,
    hostNetwork: spec?.hostNetwork ?? false,
    address: status?.podIP,
    ports,
    precedence: isDeleting(pod) ? 0 : createdAt(pod),
  };
}

/**
 * `attachments` are the container runtime's record of this node's addresses. They overrule any pod's status, which may
 * be stale.
 */
export function podEndpoints(
  pods: PodFacts[],
  self: Member,
  peers: Member[],
  attachments: Map<string, string>,
): Endpoint[] {
  const members = new Map([self, ...peers].map((member) => [member.name, member]));
  const holders = new Map<string, PodFacts | undefined>();
  for (const pod of pods.toSorted((a, b) => a.precedence - b.precedence)) {
    if (!pod.hostNetwork && pod.address && isIPv4(pod.address)) holders.set(pod.address, pod);
  }
  const byUid = new Map(pods.map((pod) => [pod.uid, pod]));
  for (const [address, uid] of attachments) holders.set(address, byUid.get(uid));

  return [
    ...[...holders].flatMap(([address, pod]) =>
      pod ? at(pod, address, pod.node === self.name ? "local" : "remote") : [],
    ),
    ...pods.flatMap((pod) => {
      const member = pod.hostNetwork && members.get(pod.node ?? "");
      return member ? at(pod, member.gateway, "host") : [];
    }),
  ];
}

function at({ namespace, labels, ports }: PodFacts, address: string, place: Endpoint["place"]): Endpoint {
  return { namespace, labels, ports, address, place };
}
