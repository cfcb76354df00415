// Whether the subnets that a Provider names can carry a cluster.
import type { Api } from "./api.js";
import type { Subnet } from "./layout.js";

export async function portSecurityProblems(api: Api, networkId: string): Promise<string[]> {
  type Reply = { network: { name: string; port_security_enabled?: boolean } };
  const { name, port_security_enabled = true } = (await api.get<Reply>("network", `/networks/${networkId}`)).network;
  if (port_security_enabled) return [];
  return [`The network "${name}" has no port security, so machines can have no security groups. Enable it.`];
}

export function addressingProblems(machines: Subnet, balancers: Subnet): string[] {
  const cutOff = machines.id === balancers.id ? [] : [machines, balancers].filter(({ gateway_ip }) => !gateway_ip);
  return [
    ...(machines.enable_dhcp ? [] : ["machineSubnet has no DHCP, by which machines get their addresses. Enable it."]),
    ...cutOff.map(
      ({ name, id }) =>
        `The subnet "${name || id}" has no gateway, so machines and load balancers cannot reach each other. Give it one.`,
    ),
  ];
}

/** Neutron attaches a floating IP only behind a router. The ports of a subnet that is another project's cannot be seen. */
export async function routerProblems(api: Api, { id, network_id, project_id }: Subnet): Promise<string[]> {
  if (project_id !== (await api.project()).id) return [];
  type Port = { device_owner: string; fixed_ips: { subnet_id: string }[] };
  const ports = await api.list<Port>("network", "/ports", "ports", {
    network_id,
    fields: ["id", "device_owner", "fixed_ips"],
  });
  const isRouted = ports.some(
    ({ device_owner, fixed_ips }) =>
      /^network:.*router.*interface/.test(device_owner) && fixed_ips.some(({ subnet_id }) => subnet_id === id),
  );
  return isRouted
    ? []
    : ["balancerSubnet is on no router, so floating IPs cannot reach it. Add it to one on floatingNetwork."];
}
