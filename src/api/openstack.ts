import { z } from "zod";
import { range } from "./site.js";

const reference = z.string().min(1).max(255);

const ranges = z.array(range).min(1).max(20);

const octavia = z.object({
  provider: reference
    .optional()
    .describe("The Octavia provider that makes them. The default is the cloud's, but `ovn` must be named."),
  flavor: reference.optional().describe("The name or ID of an Octavia flavor."),
  sourceRanges: ranges
    .optional()
    .describe("Where machines see their connections and checks come from. The default is `balancerSubnet`."),
});

const bootVolume = z.object({
  sizeGiB: z.int().min(1).max(16_384).default(20).describe("Its size. A flavor with a smaller root disk gets one."),
  type: reference.optional().describe("The name or ID of a Cinder volume type. The default is the cloud's."),
});

/** Where in an OpenStack project a Provider puts things. The credentials are in its Secret. */
export const openStackSettings = z.object({
  cloud: reference.optional().describe("The entry of `clouds.yaml` to use, if it has several."),
  machineSubnet: reference.describe("The name or ID of the IPv4 subnet for machines."),
  balancerSubnet: reference.describe("The name or ID of the IPv4 subnet for load balancers, routed to the machines."),
  floatingNetwork: reference
    .optional()
    .describe("The name or ID of an external network. With it, users reach clusters at floating IPs."),
  dnsZone: reference
    .optional()
    .describe("The Designate zone for clusters' host names, such as `k8s.example.com`. Without it, no record is made."),
  domain: z
    .string()
    .max(120)
    .regex(/^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/)
    .optional()
    .describe("Without `dnsZone`, what clusters' host names end in. The default is `sendan.internal`."),
  bootVolume: bootVolume.optional().describe("The Cinder volume that a machine boots from, and that goes with it."),
  zones: z.array(reference).min(1).max(20).optional().describe("The availability zones to use. The default is all."),
  managerRanges: ranges.describe("Where machines see the manager's connections come from."),
  octavia: octavia.optional().describe("How load balancers are made."),
  callsPerSecond: z.int().min(1).max(1000).default(10).describe("The most calls a second, to all services together."),
});
export type OpenStackSettings = z.output<typeof openStackSettings>;

/** Octavia's OVN provider is no proxy. It rewrites packets' destinations, so members see their clients' addresses. */
export function usesOvn(settings: Pick<OpenStackSettings, "octavia"> | undefined): boolean {
  return settings?.octavia?.provider === "ovn";
}
