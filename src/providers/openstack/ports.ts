import { CloudError, type ComputeDriver, type Port, type PortRequest } from "../drivers.js";
import type { Api } from "./api.js";
import { type Labelled, labelled, toLabel } from "./labels.js";
import { anyAge, type Layout } from "./layout.js";
import { Collection } from "./neutron.js";
import { batched } from "./pacing.js";
import type { ServerGroups } from "./server-groups.js";

interface NeutronPort {
  id: string;
  name: string;
  description: string;
  fixed_ips: { ip_address: string }[];
  security_groups: string[];
}

export interface FloatingIp {
  id: string;
  description: string;
  floating_ip_address: string;
  port_id: string | null;
}

/**
 * With a floating network, a port on the front is the floating IP itself. Octavia makes and deletes the port behind
 * it, and the address stays the project's whatever becomes of the load balancer.
 */
const floating = "floating-";

export function floatingIpId(portId: string): string | undefined {
  return portId.startsWith(floating) ? portId.slice(floating.length) : undefined;
}

/** Lists the project's floating IPs. A cluster has only two, so they need no marks. */
export function floatingIpLister(api: Api): () => Promise<FloatingIp[]> {
  const fields = ["id", "description", "floating_ip_address", "port_id"];
  const list = batched(() => api.listOwn<FloatingIp>("network", "/floatingips", "floatingips", { fields }));
  return () => list("");
}

export interface PortParts {
  api: Api;
  layout: Layout;
  floatingIps(): Promise<FloatingIp[]>;
  /** The name of the server or load balancer that stands on a port. */
  portUser(portId: string): Promise<string | undefined>;
  serverGroups: ServerGroups;
}

type PortDriver = Pick<ComputeDriver, "listPorts" | "createPort" | "setPortGroups" | "deletePort">;

export function portDriver({ api, layout, floatingIps, portUser, serverGroups }: PortParts): PortDriver {
  const ports = new Collection<NeutronPort>(api, "port", ["id", "name", "description", "fixed_ips", "security_groups"]);

  async function createFloatingIp({ name, tags, address }: PortRequest, network: string): Promise<Port> {
    const floatingip = {
      floating_network_id: network,
      floating_ip_address: address,
      description: toLabel(tags, { name }),
    };
    try {
      const made = await api.post<{ floatingip: FloatingIp }>("network", "/floatingips", { floatingip });
      return fromFloatingIp({ ...made.floatingip, label: tags, notes: { name } });
    } catch (error) {
      if (!address || !(error instanceof CloudError) || error.kind !== "denied") throw error;
      const wayOut = `Have an administrator give it to the project, with the description "${floatingip.description}".`;
      throw new CloudError(
        "denied",
        `the floating IP ${address} is gone, and Neutron will not hand it out by request. ${wayOut}`,
      );
    }
  }

  return {
    async listPorts(tags) {
      const [fixed, outside] = await Promise.all([ports.list(tags), floatingIps()]);
      return [...fixed.map(fromPort), ...labelled(outside, tags).map(fromFloatingIp)];
    },

    async createPort(request) {
      const { name, tags, network, address, groups, balancerKind } = request;
      if (balancerKind) throw new CloudError("invalid", `the cloud has no load balancers of the kind ${balancerKind}`);
      const external = network === "front" && (await layout.floatingNetwork(anyAge));
      if (external) return createFloatingIp(request, external.id);
      // Only machines have groups. Load balancers stand apart, so that a rule can tell the two by address.
      const { machines, balancers } = await layout.subnets(anyAge);
      const subnet = groups && network === "back" ? machines : balancers;
      const fixed_ips = [{ subnet_id: subnet.id, ip_address: address }];
      return fromPort(
        await ports.create(tags, { name, network_id: subnet.network_id, fixed_ips, security_groups: groups ?? [] }),
      );
    },

    setPortGroups: (id, groups) => api.put("network", `/ports/${id}`, { port: { security_groups: groups } }),

    async deletePort(id) {
      // Neutron itself would pull the port from under a running server.
      const user = await portUser(id);
      if (user !== undefined) throw new CloudError("conflict", `the port ${id} is still used by ${user}`);
      // Empty server groups are deleted here. A machine's port is deleted last, so after a crash this call is repeated
      // until both are done.
      await serverGroups.sweep();
      const floatingIp = floatingIpId(id);
      await api.delete("network", floatingIp ? `/floatingips/${floatingIp}` : `/ports/${id}`);
    },
  };
}

function fromPort({ id, name, label, fixed_ips, security_groups }: Labelled<NeutronPort>): Port {
  return { id, name, tags: label, address: fixed_ips[0]?.ip_address ?? "", groups: security_groups.toSorted() };
}

function fromFloatingIp({ id, label, notes, floating_ip_address }: Labelled<FloatingIp>): Port {
  return { id: floating + id, name: notes.name ?? "", tags: label, address: floating_ip_address, groups: [] };
}
