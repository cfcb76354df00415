import { z } from "zod";
import { autoscale } from "./autoscale.js";
import { template } from "./machine.js";
import { roles } from "./names.js";
import { duration, name, type ObjectOf, reported, resource, rules, time } from "./resource.js";

export const strategy = z
  .object({
    maxSurge: z.int().min(0).max(1000).default(1).describe("How many extra machines there may be during a roll."),
    maxUnavailable: z.int().min(0).max(1000).default(0).describe("How many machines may be missing during a roll."),
    waitForPods: duration
      .default("1h")
      .describe("How long a planned drain waits for Jobs, pods with no controller, and pods not safe to evict."),
  })
  .meta(
    rules({
      rule: "self.maxSurge + self.maxUnavailable > 0",
      message: "maxSurge and maxUnavailable cannot both be 0, or no machine could ever be replaced",
    }),
  )
  .prefault({})
  .describe("How fast machines are replaced.");

export const zones = z.array(name).max(20).optional().describe("The Provider's zones to spread the machines over.");

export const MachinePools = resource({
  kind: "MachinePool",
  namespaced: true,
  shortNames: ["pool", "pools"],
  description: "Keeps a number of like machines healthy and up to date. Its Cluster writes it.",
  spec: z.object({
    cluster: name.describe("The Cluster that it belongs to."),
    role: z.enum(roles).describe("What its machines do."),
    replicas: z.int().min(0).describe("How many machines it keeps."),
    autoscale: autoscale.optional().describe("Its bounds. With them, the autoscaler writes `replicas`."),
    removeFirst: name.optional().describe("The machine to go first, when it has too many."),
    asleep: z.boolean().optional().describe("It keeps no machine for now, since its cluster hibernates."),
    template: template.describe("What its machines should be made from."),
    zones,
    preferredZones: z
      .array(z.string())
      .optional()
      .describe("Without `zones`, what new machines are spread over. No machine is replaced for being elsewhere."),
    strategy,
  }),
  status: z.object({
    ...reported,
    machines: z.int().optional().describe("How many machines it has."),
    healthy: z.int().optional().describe("How many of them are healthy."),
    upToDate: z.int().optional().describe("How many of them match the template."),
    lastOrdinal: z.int().optional().describe("The number in the newest machine's name."),
    failedStarts: z
      .array(z.object({ name: z.string(), timedOut: z.boolean() }))
      .optional()
      .describe("The latest machines in a row that never became healthy."),
    healingHalted: z
      .boolean()
      .optional()
      .describe("Timeouts stand still: it is paused, or too many machines are silent to blame any one."),
    healingResumedAt: time.optional().describe("When the last such halt ended. Timeouts count from then."),
  }),
  columns: [
    { name: "Cluster", jsonPath: ".spec.cluster" },
    { name: "Role", jsonPath: ".spec.role" },
    { name: "Version", jsonPath: ".spec.template.version" },
    { name: "Wanted", jsonPath: ".spec.replicas", type: "integer" },
    { name: "Healthy", jsonPath: ".status.healthy", type: "integer" },
    { name: "Up-to-date", jsonPath: ".status.upToDate", type: "integer" },
  ],
});
export type MachinePool = ObjectOf<typeof MachinePools>;

/** How many machines it should have now. */
export function desiredReplicas({ spec }: MachinePool): number {
  return spec.asleep ? 0 : spec.replicas;
}
