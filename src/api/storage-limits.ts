import { z } from "zod";
import { byteSize } from "./resource.js";

const size = byteSize("20Gi");

export const storageLimits = z.object({
  capacity: size.optional().describe("The sum of the volumes' sizes, such as `20Gi`."),
  volumes: z.int().min(0).optional().describe("How many volumes."),
  snapshots: z.int().min(0).optional().describe("How many snapshots. Sendan's backend allows 32 by default."),
  snapshotCapacity: size
    .optional()
    .describe("The sum of the snapshots' sizes, each that of its volume. By default, as much as `capacity`."),
  iops: z.int().min(1).optional().describe("Reads and writes a second, for each volume."),
  throughput: size.optional().describe("Bytes a second, for each volume, such as `100Mi`."),
  replicas: z.int().min(1).optional().describe("How many copies of each volume are stored."),
});
export type StorageLimits = z.output<typeof storageLimits>;

/** Those of the limits that a backend cannot enforce, each with what to say about it. */
export function unenforceable(limits: StorageLimits, enforces: string[]): { limit: string; message: string }[] {
  const message = `the storage backend cannot enforce it. Remove it: the backend enforces only ${enforces.join(", ")}`;
  return Object.keys(limits).flatMap((limit) => (enforces.includes(limit) ? [] : { limit, message }));
}
