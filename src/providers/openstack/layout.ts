import type { OpenStackSettings } from "../../api/openstack.js";
import { chooseFrom } from "../../words.js";
import { CloudError } from "../drivers.js";
import type { Api } from "./api.js";
import { cached } from "./pacing.js";

export interface Named {
  id: string;
  name: string;
}
export interface Subnet extends Named {
  network_id: string;
  cidr: string;
  project_id: string;
  enable_dhcp: boolean;
  gateway_ip: string | null;
}
export interface Zone {
  zoneName: string;
  /** False while Nova's services in it are all disabled. */
  zoneState: { available: boolean };
}
export interface Flavor extends Named {
  vcpus: number;
  ram: number;
  disk: number;
}
export interface Image extends Named {
  created_at: string;
  min_disk: number;
  min_ram: number;
  sendan_kubernetes_version?: string;
}

/** Looks up the resources that a Provider's settings name. `maxAgeMs` is how old a cached answer may be. */
export interface Layout {
  subnets(maxAgeMs: number): Promise<{ machines: Subnet; balancers: Subnet }>;
  floatingNetwork(maxAgeMs: number): Promise<Named | undefined>;
  dnsZone(maxAgeMs: number): Promise<Named | undefined>;
  zones(maxAgeMs: number): Promise<Zone[]>;
  octaviaFlavor(maxAgeMs: number): Promise<Named | undefined>;
  flavors(maxAgeMs: number): Promise<Flavor[]>;
  images(maxAgeMs: number): Promise<Image[]>;
}

/** Accepts any cached answer. Networks and zones hardly ever change, and `describe` refreshes them anyway. */
export const anyAge: number = Number.POSITIVE_INFINITY;

export function projectLayout(api: Api, settings: OpenStackSettings): Layout {
  const { machineSubnet, balancerSubnet, floatingNetwork, octavia } = settings;
  return {
    subnets: cached(async () => {
      const all = await api.list<Subnet>("network", "/subnets", "subnets", { ip_version: "4" });
      const absent = [machineSubnet, balancerSubnet].filter((wanted) => !all.some(isCalled(wanted)));
      if (new Set(absent).size > 1) throw noSuch("IPv4 subnet", absent.join('" nor "'), all);
      return {
        machines: findExactlyOne("IPv4 subnet", machineSubnet, all),
        balancers: findExactlyOne("IPv4 subnet", balancerSubnet, all),
      };
    }),
    floatingNetwork: cached(async () => {
      if (!floatingNetwork) return undefined;
      const all = await api.list<Named>("network", "/networks", "networks", { "router:external": "true" });
      return findExactlyOne("external network", floatingNetwork, all);
    }),
    zones: cached(() => api.list("compute", "/os-availability-zone", "availabilityZoneInfo")),
    dnsZone: cached(async () => {
      if (!settings.dnsZone) return undefined;
      const all = await api.list<Named>("dns", "/zones", "zones", { limit: "max" });
      return findExactlyOne("DNS zone", `${dnsDomain(settings)}.`, all);
    }),
    octaviaFlavor: cached(async () => {
      if (!octavia?.flavor) return undefined;
      const all = await api.list<Named & { enabled: boolean }>("load-balancer", "/lbaas/flavors", "flavors");
      const enabled = all.filter((flavor) => flavor.enabled);
      return findExactlyOne("Octavia flavor", octavia.flavor, enabled);
    }),
    flavors: cached(() => api.list("compute", "/flavors/detail", "flavors")),
    images: cached(() => api.list("image", "/images", "images", { status: "active", limit: "1000" })),
  };
}

/** The top-level domain `internal` is set aside for private use. */
export function dnsDomain({ dnsZone, domain = "sendan.internal" }: OpenStackSettings): string {
  return dnsZone?.toLowerCase().replace(/\.$/, "") ?? domain;
}

function isCalled(wanted: string): (one: Named) => boolean {
  return ({ id, name }) => id === wanted || name === wanted;
}

function noSuch(what: string, wanted: string, all: Named[]): CloudError {
  const choices = all.map(({ id, name }) => name || id);
  return new CloudError("invalid", `the project has no ${what} "${wanted}". ${chooseFrom(choices)}.`);
}

/** OpenStack lets names repeat, and a guess between two could put a cluster on a stranger's network or image. */
export function findExactlyOne<T extends Named>(what: string, wanted: string, all: T[]): T {
  const [one, ...others] = all.filter(isCalled(wanted));
  if (!one) throw noSuch(what, wanted, all);
  if (others.length === 0) return one;
  const cause = `the project has ${others.length + 1} of the ${what} "${wanted}"`;
  throw new CloudError("invalid", `${cause}. Give an ID, or rename all but one.`);
}
