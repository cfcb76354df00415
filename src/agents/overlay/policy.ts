// NetworkPolicies, resolved to the addresses and ports that they mean for one node's pods.
import type { LabelSelector } from "kubernetes-types/meta/v1.js";
import type * as networking from "kubernetes-types/networking/v1.js";
import { networkAddress } from "../../ipv4.js";
import type { Named } from "../../kube/objects/kinds.js";
import type { Labels } from "../../kube/objects/objects.js";
import { selects } from "../../kube/objects/selector.js";

export type NetworkPolicy = Named<networking.NetworkPolicy>;

export type Direction = "ingress" | "egress";
export type Protocol = "tcp" | "udp" | "sctp";

/** A pod that has an address. */
export interface Endpoint {
  namespace: string;
  labels?: Labels;
  /** For a pod on the host network, its node's address in the overlay. */
  address: string;
  /** `local` pods are this node's. A `host` pod shares its node's network, so it can only be picked as a source. */
  place: "local" | "remote" | "host";
  ports: { name: string; protocol: Protocol; port: number }[];
}

export interface World {
  policies: NetworkPolicy[];
  pods: Endpoint[];
  namespaces: Map<string, Labels | undefined>;
}

export interface Block {
  range: string;
  except: string[];
}

/** Lets a connection through if its other end is among `peers`, and its port among `ports`. Missing means any. */
export interface Allowance {
  peers?: { addresses: string[]; blocks: Block[] };
  ports?: {
    ranges: { protocol: Protocol; first: number; last: number }[];
    /** A named port is a different number on each pod. */
    named: { address: string; protocol: Protocol; port: number }[];
  };
}

/** One direction of a node's filter. */
export interface Isolation {
  /** What each policy that selects a pod of this node allows. */
  policies: Allowance[][];
  /** This node's pods, each with the indexes of its policies. A pod with none is open, and one not listed is closed. */
  pods: { address: string; policies: number[] }[];
}

/**
 * Undefined if no policy in the cluster isolates in this direction. A pod may then talk before the agent has heard of
 * it.
 */
export function resolveIsolation(world: World, direction: Direction): Isolation | undefined {
  const type = direction === "ingress" ? "Ingress" : "Egress";
  const isolating = world.policies.filter(({ spec }) => spec?.policyTypes?.includes(type));
  if (isolating.length === 0) return undefined;

  const local = world.pods.filter(({ place }) => place === "local");
  const relevant = isolating
    .map((policy) => ({ policy, selected: local.filter((pod) => isSubject(pod, policy)) }))
    .filter(({ selected }) => selected.length > 0);
  return {
    policies: relevant.map(({ policy, selected }) => resolveRules(policy, direction, selected, world)),
    pods: local.map((pod) => ({
      address: pod.address,
      policies: relevant.flatMap(({ selected }, index) => (selected.includes(pod) ? index : [])),
    })),
  };
}

function isSubject({ namespace, labels }: Endpoint, { metadata, spec }: NetworkPolicy): boolean {
  return namespace === metadata.namespace && selects(spec?.podSelector ?? {}, labels);
}

function resolveRules(policy: NetworkPolicy, direction: Direction, selected: Endpoint[], world: World): Allowance[] {
  const { metadata, spec } = policy;
  const reachable = world.pods.filter(({ place }) => place !== "host");
  const [rules, candidates, destinations] =
    direction === "ingress"
      ? [spec?.ingress?.map(({ from, ports }) => ({ peers: from, ports })), world.pods, selected]
      : [spec?.egress?.map(({ to, ports }) => ({ peers: to, ports })), reachable, reachable];

  const inNamespace = ({ namespace }: Endpoint, selector?: LabelSelector): boolean =>
    selector
      ? world.namespaces.has(namespace) && selects(selector, world.namespaces.get(namespace))
      : namespace === metadata.namespace;
  const picks = (
    { ipBlock, namespaceSelector, podSelector = {} }: networking.NetworkPolicyPeer,
    pod: Endpoint,
  ): boolean => !ipBlock && inNamespace(pod, namespaceSelector) && selects(podSelector, pod.labels);

  return (rules ?? []).map(({ peers = [], ports = [] }) => {
    const picked = candidates.filter((pod) => peers.some((peer) => picks(peer, pod)));
    const addresses = [...new Set(picked.map(({ address }) => address))];
    const blocks = peers.flatMap(({ ipBlock }) => (ipBlock && parseIpBlock(ipBlock)) ?? []);
    return {
      peers: peers.length > 0 ? { addresses, blocks } : undefined,
      ports: ports.length > 0 ? resolvePorts(ports, destinations) : undefined,
    };
  });
}

function resolvePorts(ports: networking.NetworkPolicyPort[], destinations: Endpoint[]): Allowance["ports"] {
  const ranges = ports.flatMap(({ protocol, port, endPort }) =>
    typeof port === "string"
      ? []
      : { protocol: nftProtocol(protocol), first: port ?? 0, last: endPort ?? port ?? 65535 },
  );
  const named = destinations.flatMap((pod) =>
    pod.ports
      .filter(({ name, protocol }) =>
        ports.some((asked) => meansNamedPort(asked, pod, name) && nftProtocol(asked.protocol) === protocol),
      )
      .map(({ protocol, port }) => ({ address: pod.address, protocol, port })),
  );
  return { ranges, named };
}

/**
 * Earlier editions of the coredns add-on listen on this port, and users' stored policies still name it. So it also
 * stands for CoreDNS's present ports.
 */
const earlierDnsPort = 1053;

function meansNamedPort({ port }: networking.NetworkPolicyPort, pod: Endpoint, name: string): boolean {
  if (port !== earlierDnsPort) return port === name;
  return pod.namespace === "kube-system" && pod.labels?.["k8s-app"] === "kube-dns" && name.startsWith("dns");
}

export function nftProtocol(protocol = "TCP"): Protocol {
  if (protocol === "UDP") return "udp";
  return protocol === "SCTP" ? "sctp" : "tcp";
}

/**
 * Undefined for IPv6, which no pod has. Also if an exception cannot be read, since dropping it would widen the block.
 */
function parseIpBlock({ cidr, except = [] }: networking.IPBlock): Block | undefined {
  const [range, exceptions] = [canonical(cidr), except.flatMap((text) => canonical(text) ?? [])];
  return range && exceptions.length === except.length ? { range, except: exceptions } : undefined;
}

/** The API takes `010.0.0.5/8` to mean `10.0.0.0/8`, and nft would not. */
function canonical(cidr: string): string | undefined {
  if (!/^(\d+\.){3}\d+\/\d+$/.test(cidr)) return undefined;
  const octets = cidr.split(/[./]/).map(Number);
  const bits = octets.pop() ?? 32;
  if (bits > 32 || octets.some((octet) => octet > 255)) return undefined;
  return `${networkAddress(cidr)}/${bits}`;
}
