// Who may call a cluster's machines. docs/security-groups.md has this as a table.

import { type Cluster, clusterId } from "../api/cluster.js";
import { partName, type Role } from "../api/names.js";
import { ports } from "../bootstrap/ports.js";
import type { Rule, Source } from "../providers/drivers.js";

/** One for each role, and one that all the machines that run a kubelet share. */
export const groupNames = ["etcd", "control-plane", "ingress", "worker", "nodes"] as const;
export type GroupName = (typeof groupNames)[number];
export type GroupIds = Record<GroupName, string>;

export const kubeProxyHealthPort = 10_256;
const sshPort = 22;

export function groupsOfRole(role: Role, ids: GroupIds): string[] {
  return role === "etcd" ? [ids.etcd] : [ids[role], ids.nodes];
}

/** `balancers` are the sources that the cluster's load balancers call from, and `nodePorts` those that they call. */
export function wantedRules(
  ids: GroupIds,
  balancers: Source[],
  nodePorts: PortRange[],
  ingressHealth: number = ports.ingressHealth,
  directEtcd = false,
): Record<GroupName, Rule[]> {
  const ssh = tcp(["administrators"], sshPort);
  return {
    etcd: [
      ...ssh,
      ...tcp([{ group: ids.etcd }], ports.etcdClients, ports.etcdPeers),
      ...(directEtcd
        ? tcp([{ group: ids["control-plane"] }], ports.etcdClients)
        : tcp(balancers, ports.etcdClients, ports.etcdHealth)),
      ...tcp(["manager"], ports.etcdClients, ports.etcdSnapshot),
    ],
    // Add-ons bring ports of their own, and a cluster's nodes share a pod network anyway.
    nodes: [...ssh, ...(["tcp", "udp", "icmp"] as const).map((protocol) => ({ from: { group: ids.nodes }, protocol }))],
    "control-plane": [
      ...tcp([...balancers, "manager"], ports.api),
      ...(directEtcd ? tcp(["manager"], { first: ports.setEtcdRoutes, last: ports.getEtcdRoutes }) : []),
    ],
    ingress: tcp(balancers, ...new Set([80, 443, ingressHealth])),
    worker: tcp(balancers, ...nodePorts, kubeProxyHealthPort),
  };
}

function tcp(sources: Source[], ...open: (number | PortRange)[]): Rule[] {
  const ranges = open.map((port) => (typeof port === "number" ? { first: port, last: port } : port));
  return sources.flatMap((from) => ranges.map((ports) => ({ from, protocol: "tcp", ports })));
}

export interface PortRange {
  first: number;
  last: number;
}

export function isWhole(ids: Partial<GroupIds>): ids is GroupIds {
  return groupNames.every((name) => ids[name]);
}

/** The ID that tags a cluster's groups. */
export function groupsOwner(cluster: Cluster): string {
  return partName(clusterId(cluster), "groups");
}
