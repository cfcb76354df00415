import { z } from "zod";
import { group } from "./names.js";
import { reported, time } from "./resource.js";

/** On a claim that is made from a Backup: the claim of its namespace to restore. The default is its own name. */
export const sourceClaimAnnotation = `${group}/source-claim`;

/** In a Backup's status. It stays small however many volumes there are: the repository has the list. */
export const savedVolumes = z.object({
  total: z.int().optional().describe("How many it is to hold. It is missing until the archiver has begun."),
  saved: z.int().optional().describe("How many it holds."),
  unchanged: z.int().optional().describe("How many were not read, since an earlier Backup has their present data."),
  takenAt: time.optional().describe("When the last of their snapshots was taken."),
  bytes: z.int().optional().describe("The sum of their sizes."),
  addedBytes: z.int().optional().describe("What they added to the store."),
  failure: z.string().optional().describe("Why it lacks some, if it does."),
  failedAt: time.optional(),
  finishedAt: time.optional().describe("When the archiver had them all, or gave up."),
  inDirectory: z.boolean().optional().describe("They are in a directory, and have not been copied to S3."),
  damage: z.string().optional().describe("Why some cannot be read, by the last check."),
});
export type SavedVolumes = z.output<typeof savedVolumes>;

/** In a Cluster's status. */
export const volumeFields = {
  lastVolumeBackup: time.optional().describe("When the newest Backup that holds all its volumes was taken."),
  volumeBackupProblem: z.string().optional().describe("Why the newest Backup does not hold them all, if so."),
  volumeBackups: z
    .object({
      ...reported,
      checkedAt: time.optional().describe("When they were last read through."),
      tidiedFor: z.string().optional().describe("A digest of the Backups that there were when space was last freed."),
    })
    .optional()
    .describe("The report on checking its volumes' backups, and on freeing their space."),
  volumeRestore: z
    .object({
      plan: z
        .object({ id: z.string(), asked: z.string(), backup: z.string() })
        .optional()
        .describe("The Backup that living volumes go back to, once they have been read from it."),
      fenced: z.string().optional().describe("The ID of the last restore for which living volumes were set aside."),
      abandoned: z
        .object({ after: time, before: time })
        .optional()
        .describe("The span of the volumes' history that this restore undid."),
      finished: z.string().optional().describe("The ID of the last restore whose volumes are all back."),
      recovered: z.string().optional().describe("The ID of the last lost backend whose volumes are all back."),
      returning: z.int().optional().describe("How many volumes are on their way back."),
      lost: z.array(z.string()).optional().describe("Some claims whose volumes are gone, and in no Backup."),
    })
    .optional()
    .describe("How far its volumes have been brought back."),
  preparingVolumes: z.object(reported).optional().describe("Why a restore cannot take living volumes back, if so."),
  restoringVolumes: z.object(reported).optional().describe("Why its volumes are not brought back, if so."),
};
