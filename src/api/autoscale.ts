import { z } from "zod";
import { durationFrom, floors } from "./durations.js";
import { reported, rules, time } from "./resource.js";

const count = z.int().min(0).max(1000);

export const autoscale = z
  .object({
    min: count.default(0).describe("The fewest machines."),
    max: count.describe("The most machines. This is what counts against the Tenant's quota."),
    shrinkAfter: durationFrom(floors.shrinkAfter)
      .default("10m")
      .describe("How long a machine must have been spare before it goes."),
  })
  .meta(rules({ rule: "self.min <= self.max", message: "min cannot be above max" }));
export type Autoscale = z.output<typeof autoscale>;

export const autoscalerStatus = z.object({
  ...reported,
  spare: z
    .array(z.object({ machine: z.string(), since: time }))
    .optional()
    .describe("The machines whose pods would fit elsewhere."),
  allocatable: z
    .array(z.object({ flavor: z.string(), millicores: z.int(), memoryMiB: z.int(), diskMiB: z.int().optional() }))
    .optional()
    .describe("What a Node of each flavor was last seen to offer to pods."),
});
export type AutoscalerStatus = z.output<typeof autoscalerStatus>;

interface Sized {
  replicas: number;
  autoscale?: Autoscale;
}

/** The size of a pool that has this many machines now. */
export function withinBounds({ replicas, autoscale }: Sized, present: number): number {
  return autoscale ? Math.min(Math.max(present, autoscale.min), autoscale.max) : replicas;
}

export function largestSize(pool: Sized): number {
  return withinBounds(pool, Infinity);
}
