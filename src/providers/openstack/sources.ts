// The source addresses that security groups and load balancers let in, and checks that nobody else can use them.
import { shortList } from "../../words.js";
import type { Api } from "./api.js";
import type { Subnet } from "./layout.js";

/** Machines call a floating IP from their router's outer address. Nothing if the router is not the project's own. */
export async function routerAddresses(api: Api, externalNetworkId: string): Promise<string[] | undefined> {
  type Router = { external_gateway_info: { network_id: string; external_fixed_ips: { ip_address: string }[] } | null };
  const routers = await api.listOwn<Router>("network", "/routers", "routers");
  const addresses = routers
    .flatMap(({ external_gateway_info: way }) => (way?.network_id === externalNetworkId ? way.external_fixed_ips : []))
    .flatMap(({ ip_address }) => (ip_address.includes(":") ? [] : `${ip_address}/32`));
  return addresses.length > 0 ? addresses.sort() : undefined;
}

/** An amphora's address changes at each failover, so rules name its whole subnet, and nothing else may stand there. */
export async function sharedSubnetProblems(api: Api, { id, network_id }: Subnet): Promise<string[]> {
  type Port = { name: string; device_owner: string; fixed_ips: { subnet_id: string; ip_address: string }[] };
  const [{ network }, ports] = await Promise.all([
    api.get<{ network: { name: string; shared: boolean } }>("network", `/networks/${network_id}`),
    api.list<Port>("network", "/ports", "ports", { network_id, fields: ["id", "name", "device_owner", "fixed_ips"] }),
  ]);
  const strangers = ports
    .filter(({ name, device_owner }) => /^(compute|trunk):/.test(device_owner) && !name.startsWith("octavia-lb-"))
    .flatMap(({ fixed_ips }) => fixed_ips.flatMap(({ subnet_id, ip_address }) => (subnet_id === id ? ip_address : [])));
  const harm = "security groups take for load balancers";
  return [
    ...(network.shared
      ? [`Other projects can put servers in balancerSubnet, which ${harm}. Stop sharing the network "${network.name}".`]
      : []),
    ...(strangers.length > 0
      ? [`balancerSubnet has servers, which ${harm}: ${shortList(strangers.sort(), 10)}. Move them out.`]
      : []),
  ];
}
