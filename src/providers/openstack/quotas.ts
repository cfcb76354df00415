import type { Api } from "./api.js";
import { anyAge, type Layout } from "./layout.js";
import { type Service, serviceNames, tolerate } from "./refusals.js";

export interface Quota {
  /** As the service's own command line calls it, such as `Nova's quota of cores`. */
  name: string;
  /** Below zero, there is none. */
  limit: number;
  used: number;
  /** By a cluster of one machine a role. */
  needed: number;
}

const machines = 4;
/** For etcd, the API and the ingress. */
const addresses = 3;

export function quotaProblems(quotas: Quota[]): string[] {
  return quotas
    .filter(({ limit, used, needed }) => limit >= 0 && limit - used < needed)
    .map(
      ({ name, limit, used, needed }) =>
        `${name} has ${Math.max(limit - used, 0)} of ${limit} left, and the smallest cluster needs ${needed}. Have it raised.`,
    );
}

export interface QuotaNeeds {
  smallest: { cores: number; memoryMiB: number };
  floating: boolean;
  /** How many load balancers a cluster has. */
  balancers: number;
  /** The size of a machine's boot volume, if it has one. */
  volumeGiB?: number;
}

/** The quotas that the project may read. Some clouds hide them, and then a full one shows only when it refuses. */
export async function readQuotas(api: Api, layout: Layout, needs: QuotaNeeds): Promise<Quota[]> {
  const { smallest, floating, balancers, volumeGiB } = needs;
  // The ingress has two.
  const listeners = balancers + 1;
  const { id } = await api.project();

  /** Nova and Cinder answer in the same form. */
  async function limitsIn(service: Service) {
    const { absolute } = (await api.get<{ limits: { absolute: Record<string, number> } }>(service, "/limits")).limits;
    return (name: string, limit: string, used: string, needed: number): Quota => ({
      name: `${serviceNames[service]}'s quota of ${name}`,
      limit: absolute[limit] ?? -1,
      used: absolute[used] ?? 0,
      needed,
    });
  }

  async function cinder(): Promise<Quota[]> {
    if (!volumeGiB) return [];
    const quota = await limitsIn("block-storage");
    return [
      quota("volumes", "maxTotalVolumes", "totalVolumesUsed", machines),
      quota("gigabytes", "maxTotalVolumeGigabytes", "totalGigabytesUsed", machines * volumeGiB),
    ];
  }

  async function nova(): Promise<Quota[]> {
    const quota = await limitsIn("compute");
    return [
      quota("instances", "maxTotalInstances", "totalInstancesUsed", machines),
      quota("cores", "maxTotalCores", "totalCoresUsed", machines * smallest.cores),
      quota("ram", "maxTotalRAMSize", "totalRAMUsed", machines * smallest.memoryMiB),
      quota("server_groups", "maxServerGroups", "totalServerGroupsUsed", machines),
    ];
  }

  async function neutron(): Promise<Quota[]> {
    type Details = { quota: Record<string, { limit: number; used: number }> };
    const { quota } = await api.get<Details>("network", `/quotas/${id}/details`);
    const wanted = {
      port: machines + addresses,
      security_group: 5,
      security_group_rule: 30,
      floatingip: floating ? 2 : 0,
    };
    return Object.entries(wanted).flatMap(([name, needed]) =>
      quota[name] && needed > 0 ? [{ ...quota[name], name: `Neutron's quota of ${name}`, needed }] : [],
    );
  }

  async function octavia(): Promise<Quota[]> {
    const { quota } = await api.get<{ quota: Record<string, number | null> }>("load-balancer", `/lbaas/quotas/${id}`);
    const wanted = { loadbalancer: balancers, listener: listeners, pool: listeners, healthmonitor: listeners };
    const limited = Object.entries(wanted).map(async ([name, needed]) => {
      // Older releases spell two of them with an underscore.
      const limit = quota[name] ?? quota[name.replace(/^(load|health)/, "$1_")] ?? -1;
      const all = limit < 0 ? [] : await api.listOwn("load-balancer", `/lbaas/${name}s`, `${name}s`, { fields: "id" });
      return { name: `Octavia's quota of ${name}`, limit, used: all.length, needed };
    });
    return Promise.all(limited);
  }

  async function designate(): Promise<Quota[]> {
    const zone = await layout.dnsZone(anyAge);
    if (!zone) return [];
    const { zone_recordsets } = await api.get<{ zone_recordsets: number }>("dns", `/quotas/${id}`);
    const page = await api.get<{ metadata: { total_count: number } }>("dns", `/zones/${zone.id}/recordsets?limit=1`);
    const used = page.metadata.total_count;
    return [{ name: "Designate's quota of zone_recordsets", limit: zone_recordsets, used, needed: 3 }];
  }

  const each = [nova, neutron, octavia, designate, cinder].map((read) =>
    read().catch(tolerate("denied", "not-found", "invalid")),
  );
  return (await Promise.all(each)).flatMap((quotas) => quotas ?? []);
}
