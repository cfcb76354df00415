import { isIPv4 } from "node:net";
import { labels, taints } from "../../api/names.js";
import { macAddress, overlaps } from "../../ipv4.js";
import { isNodeReady, type Node } from "../../kube/objects/kinds.js";

/** A node's place in the overlay. It all follows from the Node's address and pod range, so nodes publish nothing. */
export interface Member {
  name: string;
  /** Where its VXLAN packets go. */
  address: string;
  range: string;
  /** The range's first address, which no pod gets. It is the node's own address inside the overlay. */
  gateway: string;
  /** The second, which no pod gets either: their router, and the source of what the node relays for a NodePort. */
  router: string;
  mac: string;
  /** Whether a joining node should expect it to answer. */
  serving: boolean;
  isIngress: boolean;
}

export interface Membership {
  self?: Member;
  peers: Member[];
}

/** Addresses and ranges are handed out again, so of two Nodes that claim one, the newer has it. */
export function membership(nodes: Node[], selfName: string, podRange: string): Membership {
  const age = ({ metadata }: Node): string => `${metadata.creationTimestamp} ${metadata.name}`;
  const newestFirst = nodes.toSorted((a, b) => (age(a) < age(b) ? 1 : -1));
  const members = newestFirst.flatMap((node) => overlayMember(node, podRange) ?? []);
  const self = members.find(({ name }) => name === selfName);
  const taken = new Set([self?.address, self?.gateway]);
  const peers = members.filter(({ address, gateway }) => {
    if (taken.has(address) || taken.has(gateway)) return false;
    taken.add(address).add(gateway);
    return true;
  });
  return { self, peers };
}

/** Undefined until the Node has an IPv4 address and a part of the cluster's pod range. */
export function overlayMember(node: Node, podRange: string): Member | undefined {
  const internal = node.status?.addresses?.find(({ type, address }) => type === "InternalIP" && isIPv4(address));
  const range = node.spec?.podCIDR ?? "";
  const gateway = /^([\d.]+)\/\d+$/.exec(range)?.[1];
  if (!internal || !gateway || !isIPv4(gateway) || !overlaps(podRange, gateway)) return undefined;
  return {
    name: node.metadata.name,
    address: internal.address,
    range,
    gateway,
    router: gateway.replace(/\d+$/, (last) => String(Number(last) + 1)),
    mac: macAddress(gateway),
    serving: isNodeReady(node) && !node.spec?.taints?.some(({ key }) => key === taints.leaving),
    isIngress: node.metadata.labels?.[labels.role] === "ingress",
  };
}
