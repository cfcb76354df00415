// The zones that a cluster's pods look up at their company's own name servers.
import { z } from "zod";
import { overlaps } from "../ipv4.js";
import { keyedBy } from "./resource.js";

const label = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
const octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";

/** Both go into a Corefile, so neither may hold a character that means anything there. */
const stubDomain = z.object({
  zone: z
    .string()
    .max(253)
    .regex(new RegExp(`^${label}([.]${label})*$`))
    .describe("A domain in lower case, such as `corp.example`. It covers all names under it."),
  servers: z
    .array(
      z
        .string()
        .max(21)
        .regex(new RegExp(`^${octet}([.]${octet}){3}(:[1-9][0-9]{0,4})?$`)),
    )
    .min(1)
    .max(5)
    .describe("Its name servers: IPv4 addresses outside the cloud's networks, with `:PORT` if that is not 53."),
});
export type StubDomain = z.output<typeof stubDomain>;

export const dns = z.object({
  stubDomains: z
    .array(stubDomain)
    .max(20)
    .optional()
    .meta({ ...keyedBy("zone"), description: "Zones with name servers of their own. A change replaces no machine." }),
});

/** The address ranges that a stub domain is judged by. */
export interface Surroundings {
  pods: string;
  services: string;
  cloudRanges: string[];
}

/** This host, loopback, multicast and reserved addresses, and the addresses of clouds' metadata services. */
export const closedRanges = [
  ...["0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3"],
  ...["169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32"],
];

const isWithin = (name: string, zone: string): boolean => `.${name}`.endsWith(`.${zone}`);

/** Why a stub domain may not be served, if so. CoreDNS runs on nodes that members' pods are kept off. */
export function stubDomainFlaw({ zone, servers }: StubDomain, around: Surroundings): string | undefined {
  return zoneFlaw(zone, around) ?? servers.map((server) => serverFlaw(server, around)).find(Boolean);
}

function zoneFlaw(zone: string, { pods, services }: Surroundings): string | undefined {
  if (isWithin(zone, "cluster.local") || isWithin("cluster.local", zone))
    return `${zone} overlaps cluster.local, which the cluster answers for. Name another zone.`;
  const reversed = reverseRange(zone);
  const own = reversed && [pods, services].find((range) => overlaps(range, reversed));
  return own ? `${zone} overlaps the cluster's own addresses, ${own}. Name a narrower zone.` : undefined;
}

/** The addresses whose names a zone holds: `10.2.0.0/16` for `2.10.in-addr.arpa`. */
function reverseRange(zone: string): string | undefined {
  if (zone !== "arpa" && !isWithin(zone, "in-addr.arpa")) return undefined;
  const octets = zone.split(".").reverse().slice(2, 6);
  return `${[...octets, 0, 0, 0, 0].slice(0, 4).join(".")}/${octets.length * 8}`;
}

function serverFlaw(server: string, { pods, services, cloudRanges }: Surroundings): string | undefined {
  const [address = "", port = "53"] = server.split(":");
  const isIn = (range: string): boolean => overlaps(address, range);
  if (Number(port) > 65_535) return `${server} has a port above 65535. Correct it.`;
  if (closedRanges.some(isIn)) return `${address} is a loopback, metadata or reserved address. Name another server.`;
  // A member's Service in kube-system may have endpoints in the cloud's networks, so no Service will do.
  const inner = [pods, services, ...cloudRanges].find(isIn);
  return inner && `${address} is in ${inner}, a network of the cluster or its cloud. Name a server outside those.`;
}
