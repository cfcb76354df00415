import { z } from "zod";
import { immutable, name, type ObjectOf, reported, resource, time } from "./resource.js";
import { type MemberRole, memberRole, memberRoles, type Tenant } from "./tenant.js";

/** The shortest time for which an API server gives a token. */
export const tokenLifetimeMs = 10 * 60_000;

const identifier = z.string().min(1).max(512);

export const AccessRequests = resource({
  kind: "AccessRequest",
  namespaced: true,
  description:
    "One person's request for a token for a cluster. `sendan token` makes it, and it lasts as the token does.",
  spec: z
    .object({
      cluster: name.describe("The Cluster that the token is for."),
      username: identifier.describe("Who asks. The manager refuses any name but the sender's."),
      groups: z.array(identifier).max(1000).optional().describe("Their groups. The manager refuses any other."),
      administrator: z.boolean().optional().describe("They ask as an administrator. The manager checks that too."),
      publicKey: z
        .string()
        .regex(/^[A-Za-z0-9_-]{43}$/)
        .describe("An X25519 key, in base64url, to which the token is encrypted."),
    })
    .meta(immutable("make a new AccessRequest")),
  status: z.object({
    ...reported,
    answer: z
      .object({
        role: z.enum(memberRoles).describe("What the token may do."),
        server: z.string().describe("The URL of the cluster's API."),
        ca: z.string().describe("The cluster's certificate authority, as PEM."),
        envelope: z.string().describe("The token, which only the holder of the private key can read."),
        expires: time.describe("When the token ends."),
      })
      .optional()
      .describe("Set once, if the request is granted."),
  }),
  columns: [
    { name: "Cluster", jsonPath: ".spec.cluster" },
    { name: "Person", jsonPath: ".spec.username" },
    { name: "Role", jsonPath: ".status.answer.role" },
  ],
});
export type AccessRequest = ObjectOf<typeof AccessRequests>;

/** Someone who was given a token as a member, with those of their groups that the Tenant named. */
export const visitor = z.object({ username: z.string(), groups: z.array(z.string()), role: z.enum(memberRoles) });
export type Visitor = z.output<typeof visitor>;

/** The role that a request earns now. An administrator works in any cluster as its owners do. */
export function roleFor(tenant: Tenant | undefined, { spec }: AccessRequest): MemberRole | undefined {
  return spec.administrator ? "owner" : memberRole(tenant, spec);
}
