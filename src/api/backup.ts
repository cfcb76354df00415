import { z } from "zod";
import { backupStore } from "./provider.js";
import { immutable, name, type ObjectOf, reported, resource, time } from "./resource.js";
import { savedVolumes } from "./volume-backups.js";

export const Backups = resource({
  kind: "Backup",
  namespaced: true,
  description:
    "An encrypted snapshot of a cluster's etcd and volumes. Making one takes it, and deleting it frees its space.",
  spec: z
    .object({
      cluster: name.describe("The Cluster to back up."),
      reason: z
        .enum(["manual", "schedule", "upgrade", "restore", "delete"])
        .default("manual")
        .describe("Why it was taken. Retention never deletes a `manual` one."),
    })
    .meta(immutable("make a new Backup")),
  status: z.object({
    ...reported,
    clusterId: z.string().optional().describe("The ID of the cluster whose key encrypts it."),
    store: backupStore.optional().describe("The store that holds it."),
    formerStore: backupStore.optional().describe("The directory that it was copied from, which still has it too."),
    key: z.string().optional().describe("Its name in the store."),
    takenAt: time.optional().describe("When it was complete."),
    bytes: z.int().optional().describe("Its size in the store."),
    descriptor: z.string().optional().describe("A digest of the file beside it that says what it is."),
    checkedAt: time.optional().describe("When its file was last read through."),
    damage: z.string().optional().describe("What was then wrong with it. It is passed over until it is found whole."),
    checking: z.object(reported).optional().describe("Why its file cannot be checked, if so."),
    baseRevision: z.int().optional().describe("The `status.restore.baseRevision` of its cluster at the time."),
    position: z
      .object({ etcdId: z.string(), from: z.int(), to: z.int() })
      .optional()
      .describe("Which etcd it is of, and the bounds of its revision. With this, later changes can be replayed on it."),
    version: z.string().optional().describe("The newest Kubernetes version that had written to it."),
    volumes: savedVolumes.optional().describe("Its cluster's volumes, if it is to hold them."),
  }),
  columns: [
    { name: "Cluster", jsonPath: ".spec.cluster" },
    { name: "Reason", jsonPath: ".spec.reason" },
    { name: "Version", jsonPath: ".status.version" },
    { name: "Bytes", jsonPath: ".status.bytes", type: "integer" },
    { name: "Volumes", jsonPath: ".status.volumes.saved", type: "integer" },
    { name: "Checked", jsonPath: ".status.checkedAt", type: "date", wide: true },
  ],
});
export type Backup = ObjectOf<typeof Backups>;
