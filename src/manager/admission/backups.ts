import type { Backup } from "../../api/backup.js";
import type { Problem } from "../../api/checks.js";
import { backupClaim, nothing } from "../../api/quota.js";
import type { Context } from "./context.js";
import { backupRestrictions } from "./restrictions.js";

/** The webhook's configuration sends only members' Backups here. */
export async function validateBackup(backup: Backup, old: Backup | undefined, context: Context): Promise<Problem[]> {
  const problems = backupRestrictions(backup, old);
  if (old || problems.length > 0) return problems;
  const { namespace = "" } = backup.metadata;
  const clusters = await context.read.clusters(namespace);
  if (!clusters.some(({ metadata }) => metadata.name === backup.spec.cluster)) {
    const message = `there is no Cluster "${backup.spec.cluster}". List them with: sendan get clusters -n ${namespace}`;
    return [{ field: "spec.cluster", message }];
  }
  const { reservations, dryRun, deadline } = context;
  return reservations.reserve(namespace, { wanted: backupClaim(backup), before: nothing, dryRun, deadline });
}
