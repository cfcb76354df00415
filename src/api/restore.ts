import { z } from "zod";
import { name, rules, time } from "./resource.js";

/** As a time to restore to: the newest point that there is. */
export const latest = "latest";

/** No more than this is lost with etcd, and a restore to a time ends no further before it. */
export const restoreGrainMs = 60_000;

const fullTime = "^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$";

/** In a Cluster's spec. */
export const restoreRequest = z
  .object({
    backup: z.string().max(253).optional().describe("The Backup to go back to."),
    at: z
      .string()
      .max(40)
      .meta(
        rules({
          rule: `self == '${latest}' || self.matches('${fullTime}')`,
          message: `must be a time with its zone, such as 2026-03-01T14:05:00Z, or ${latest}`,
        }),
      )
      .optional()
      .describe("Or the time to go back to, such as `2026-03-01T14:05:00Z`, or `latest`."),
    id: name.describe("Any text not used before. A new ID starts a restore."),
    volumes: z.boolean().optional().describe("Living volumes go back too. Those that are gone come back in any case."),
    skipBackup: z.boolean().optional().describe("Its present state is not backed up first."),
    lostBackend: z
      .string()
      .max(253)
      .optional()
      .describe(
        "Its StorageTenant's `status.backend`, if that is lost for good. Its volumes then come from the store.",
      ),
  })
  .meta(rules({ rule: "has(self.backup) != has(self.at)", message: "needs either backup or at, and not both" }));
export type RestoreRequest = z.output<typeof restoreRequest>;

const cause = z.enum(["etcd-lost", "undeleted"]);

/** In a Cluster's status. */
export const recovery = z.object({
  id: z.string(),
  cause,
  overrides: z.string().optional().describe("The ID of a `spec.restore` that cannot begin, and so waits for this."),
});

/** What a restore is made from. */
const source = {
  backup: z.string().optional().describe("The Backup whose snapshot it starts from."),
  snapshot: z.string().optional().describe("Or the archiver's own snapshot."),
  changes: z
    .object({ run: z.string(), after: z.int(), through: z.int(), without: z.array(z.string()).optional() })
    .optional()
    .describe("The revisions that are replayed, and the damaged segments that are not used."),
  at: time.optional().describe("The time that it reaches, unless a Backup was asked for by name."),
  warning: z.string().optional().describe("What was missing or damaged, and so was passed over."),
};

/** In a Cluster's status. */
export const restorePlan = z.object({
  id: z.string(),
  asked: z.string().describe("The time that was asked for."),
  revision: z.int().describe("The snapshot's revision is no lower than this."),
  ...source,
});
export type RestorePlan = z.output<typeof restorePlan>;

/** In a Cluster's status. */
export const begunRestore = z.object({
  id: z.string(),
  ...source,
  cause: cause.optional().describe("Why Sendan began it, if no person did."),
  volumes: z.string().optional().describe("The Backup that living volumes go back to, if they do."),
  begunAt: time.optional(),
  baseRevision: z.int().optional().describe("etcd's revisions go on from above this."),
  revisionBump: z.int().optional().describe("What is added to the snapshot's revision."),
});
export type BegunRestore = z.output<typeof begunRestore>;

/** In a Cluster's status. It is written only when it changes, so a cluster at rest costs no write. */
export const archiveStatus = z.object({
  oldest: time.optional().describe("The earliest time that a restore can reach."),
  gaps: z
    .array(z.object({ after: time, before: time }))
    .optional()
    .describe("The latest spans since then that it cannot reach."),
  problem: z.string().optional().describe("Why it cannot reach the last minute, if so."),
  newest: time.optional().describe("With a problem, the latest time that it can reach."),
  damaged: z.array(z.string()).optional().describe("Files that were found damaged, and are passed over."),
});
export type ArchiveStatus = z.output<typeof archiveStatus>;
