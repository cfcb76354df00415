// What the API accepts. Whatever reaches a config file or a command is limited here to characters that stay text.
import { z } from "zod";
import { domain } from "./addresses.js";

export const flavors = [
  { name: "tiny", cores: 1, memoryMiB: 512 },
  { name: "small", cores: 1, memoryMiB: 1024 },
  { name: "medium", cores: 2, memoryMiB: 2048 },
  { name: "large", cores: 4, memoryMiB: 4096 },
];
export const zones = ["a", "b", "c"];

const text = z.string().regex(/^\P{Cc}{0,255}$/u, "must be at most 255 characters, and hold no control character");
const label = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
const tcpPort = z.int().min(1).max(65_535);
const range = z.cidrv4();
const ownKind = z.undefined("this cloud has only its own kind of load balancer").optional();
const distinct = (values: unknown[]) => new Set(values).size === values.length;

export const id = text.min(1);
export const tags = z.record(text.min(1), text).refine((all) => Object.keys(all).length <= 50, "at most 50 tags");
export const tagged = z.strictObject({ name: text.min(1), tags });

export const groupIds = z.array(id).max(20);
export const portRequest = tagged.extend({
  network: z.enum(["front", "back"]),
  address: z.ipv4().optional(),
  groups: groupIds.optional(),
  balancerKind: ownKind,
});

export const rules = z
  .array(
    z
      .strictObject({
        from: z.union([
          z.enum(["balancers", "manager", "administrators"]),
          z.strictObject({ group: id }),
          z.strictObject({ range }),
        ]),
        protocol: z.enum(["tcp", "udp", "icmp"]),
        ports: z
          .strictObject({ first: tcpPort, last: tcpPort })
          .refine(({ first, last }) => first <= last, "the first port is above the last")
          .optional(),
      })
      .refine(({ protocol, ports }) => protocol !== "icmp" || !ports, "ICMP has no ports"),
  )
  .max(1000);

export const serverRequest = tagged.extend({
  name: z
    .string()
    .regex(new RegExp(`^${label}$`), "must be a host name: up to 63 lower-case letters, digits and inner hyphens"),
  portId: id,
  flavor: id,
  image: id,
  zone: z.enum(zones).optional(),
  antiAffinityGroup: id.optional(),
  userData: z.string(),
});

export const stopOptions = z.strictObject({ force: z.boolean() });

export const balancerSettings = z.strictObject({
  listeners: z
    .array(z.strictObject({ port: tcpPort, memberPort: tcpPort, proxyProtocol: z.boolean() }))
    .min(1)
    .max(100)
    .refine((all) => distinct(all.map(({ port }) => port)), "two listeners have the same port"),
  allowedSources: z.array(range).max(32_768),
  healthCheck: z.strictObject({
    protocol: z.enum(["http", "https"]),
    port: tcpPort,
    path: z.string().regex(/^\/[\w./?&=%~:,+-]{0,254}$/, "must be a URL path, such as /healthz"),
  }),
  closeUnhealthy: z.boolean(),
});
export const balancerRequest = tagged.extend({ portId: id, kind: ownKind, ...balancerSettings.shape });

export const member = z.strictObject({ name: text.min(1), address: z.ipv4(), draining: z.boolean() });
export const members = z
  .array(z.object(member.shape))
  .max(1000)
  .refine((all) => distinct(all.map(({ address }) => address)), "two members have the same address");

export const recordRequest = tagged.extend({
  name: z
    .string()
    .max(253)
    .toLowerCase()
    .regex(new RegExp(`^(\\*\\.)?(${label}\\.)+${label}$`), "must be a host name, which may start with *.")
    .endsWith(`.${domain}`, `must be in the zone ${domain}`),
  address: z.ipv4(),
});
