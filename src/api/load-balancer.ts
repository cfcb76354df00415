import { z } from "zod";
import { group, roles } from "./names.js";
import type { Provider } from "./provider.js";
import { immutable, name, type ObjectOf, reported, resource, time } from "./resource.js";

const port = z.int().min(1).max(65535);

const fixed = immutable("its Cluster decides it");

export const maxListeners = 50;
export const maxSources = 100;
export const everybody = "0.0.0.0/0";

/** On the Service of a hosted API: the Cluster, as `NAMESPACE/NAME`, whose machines its load balancer lets in. */
export const apiForAnnotation = `${group}/api-for`;

/** The kind of load balancer that every Provider has. */
export const cloudsOwnKind = "cloud";

export const LoadBalancers = resource({
  kind: "LoadBalancer",
  namespaced: true,
  shortNames: ["lb"],
  description: "A fixed address in front of a cluster's machines of one role, or of a Service. Its Cluster writes it.",
  spec: z.object({
    id: name.meta({ ...fixed, description: "Tags what it owns in the cloud." }),
    cluster: name.meta({ ...fixed, description: "The Cluster that it belongs to." }),
    role: z
      .enum(roles)
      .meta({ ...fixed, description: "The machines that stand behind it. `worker` is for a Service." }),
    service: z
      .object({
        namespace: name.describe("Its namespace, inside the cluster."),
        name: name.describe("Its name."),
        onlyLocalPods: z.boolean().describe("Its `externalTrafficPolicy` is `Local`."),
      })
      .optional()
      .describe("The Service that asked for it."),
    network: z
      .enum(["front", "back"])
      .meta({ ...fixed, description: "Users reach the front network. Machines are on the back one." }),
    direct: z
      .boolean()
      .optional()
      .describe("For etcd: the cloud has only its address, which each control-plane machine routes to the members."),
    hostnames: z.array(z.string().max(253)).max(10).describe("DNS names for its address."),
    listeners: z
      .array(z.object({ port, memberPort: port.optional(), proxyProtocol: z.boolean() }))
      .max(maxListeners)
      .describe("TCP ports. Members are called at `memberPort`, or else at the same port."),
    allowedSources: z
      .array(z.string().max(18))
      .max(maxSources)
      .optional()
      .describe("The ranges that may connect. The default is all, or for etcd the control-plane machines."),
    allowedMachines: z
      .object({
        namespace: name.describe("The namespace of their clusters. Without `cluster`, those on the same Provider."),
        cluster: name.optional().describe("The one Cluster whose API this is. The manager may then connect too."),
      })
      .optional()
      .describe("The machines that may connect, beside `allowedSources`."),
    healthCheck: z
      .object({ protocol: z.enum(["http", "https"]), port, path: z.string().max(200) })
      .describe("What a member must answer to get traffic."),
    closeUnhealthy: z.boolean().describe("Close the connections of a member that fails its checks."),
  }),
  status: z.object({
    ...reported,
    address: z.string().optional().describe("Its address. It gets the same one again if the cloud loses it."),
    allowedSources: z
      .array(z.string())
      .optional()
      .describe("If it passes clients' addresses through: those that its members' security group lets in."),
    members: z
      .array(
        z.object({
          name: z.string(),
          address: z.string(),
          draining: z.boolean(),
          healthy: z.boolean(),
          drainingSince: time.optional(),
        }),
      )
      .optional()
      .describe("Its members, as the cloud reports them."),
  }),
  columns: [
    { name: "Cluster", jsonPath: ".spec.cluster" },
    { name: "Address", jsonPath: ".status.address" },
    { name: "Hostname", jsonPath: ".spec.hostnames[0]" },
    { name: "Service", jsonPath: ".spec.service.name" },
  ],
});
export type LoadBalancer = ObjectOf<typeof LoadBalancers>;

/** The kind of a cluster's load balancers, as drivers are told it: nothing for the cloud's own. */
export function driverBalancerKind({ spec }: { spec: { loadBalancerKind?: string } }): string | undefined {
  return spec.loadBalancerKind === cloudsOwnKind ? undefined : spec.loadBalancerKind;
}

/** Whether members see the clients of a cluster's load balancers, which then filter nothing and send no PROXY header. */
export function passesThrough(
  cluster: { spec: { loadBalancerKind?: string } },
  provider: Pick<Provider, "status">,
): boolean {
  return Boolean(provider.status?.balancersPassThrough) && !driverBalancerKind(cluster);
}
