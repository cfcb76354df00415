import { z } from "zod";
import type { Backup } from "./backup.js";
import type { Cluster } from "./cluster.js";
import { immutable, name, type ObjectOf, reported, resource, time } from "./resource.js";
import { storageLimits } from "./storage-limits.js";
import { used } from "./storage-tenant.js";

/** A copy of another object. It was checked when that was written, and must be kept even if it would be refused now. */
function copyOf<T>(): z.ZodType<T> {
  return z.unknown().meta({ type: "object", "x-kubernetes-preserve-unknown-fields": true }) as z.ZodType<T>;
}

const recorded = (description: string) => name.meta({ ...immutable("it records what was deleted"), description });

export const DeletedClusters = resource({
  kind: "DeletedCluster",
  namespaced: false,
  shortNames: ["deleted"],
  description: "What is kept of a Cluster that was deleted, so that it can be brought back. Deleting it purges that.",
  spec: z.object({
    namespace: recorded("The namespace that the Cluster was in."),
    cluster: recorded("The name that the Cluster had."),
    id: recorded("The ID that the Cluster had, and has again if it comes back."),
    tenant: name.optional().describe("The `status.id` of the Tenant that it belongs to. No other's members see it."),
    deletedAt: time.describe("When the Cluster was deleted."),
    keepUntil: time.describe("When it expires. An administrator may change it."),
    object: copyOf<Cluster>().describe("The Cluster, with as much of its status as it needs to come back."),
    backups: z.array(copyOf<Backup>()).describe("Its Backups, newest first. Their files are still in the store."),
    noLastBackup: z.string().optional().describe("Why it was not backed up when it was deleted, if so."),
    storageLimits: storageLimits.optional().describe("The limits that its StorageTenant had."),
  }),
  status: z.object({
    ...reported,
    volumes: used.optional().describe("What its kept volumes take."),
    checkedAt: time.optional().describe("When its backups were last read through."),
    damagedBackups: z.array(z.string()).optional().describe("Those whose snapshots that check could not read."),
    damagedVolumes: z.array(z.string()).optional().describe("The Backups whose volumes it could not read."),
    checking: z.object(reported).optional().describe("Why a check that is due cannot be made, if so."),
    undeletedAt: time.optional().describe("When a new Cluster began to take it over. From then on nothing is purged."),
    expired: z.boolean().optional().describe("It is being removed because its time is up, and not by a purge."),
    filesRemoved: z.boolean().optional().describe("Its files have been removed from the store."),
  }),
  columns: [
    { name: "Provider", jsonPath: ".spec.object.spec.provider" },
    { name: "Kept until", jsonPath: ".spec.keepUntil" },
  ],
});
export type DeletedCluster = ObjectOf<typeof DeletedClusters>;
