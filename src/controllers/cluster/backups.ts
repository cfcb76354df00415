import { Backups } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import { atLeast, floors } from "../../api/durations.js";
import { partName } from "../../api/names.js";
import { currentCondition, stalled } from "../../kube/objects/conditions.js";
import { createdAt, firstCreated, isDeleting, timestamp } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { SeenCluster } from "./observe.js";
import type { ClusterStep, Need } from "./steps.js";

/** How long a cluster that is never Ready goes without a backup, and how long one may fail before the Cluster says so. */
const graceMs = parseDuration("30m");

export function canBackUp({ cluster, provider, machines }: SeenCluster): boolean {
  const { version, asleep } = cluster.status?.hosted ?? {};
  return (
    provider?.spec.backups !== undefined &&
    (Boolean(version && !asleep) ||
      machines.some(({ spec, status }) => spec.role === "etcd" && status?.health === "healthy"))
  );
}

function intervalMs({ spec }: Cluster): number {
  return parseDuration(atLeast(floors.backupEvery, spec.backup.every));
}

export function schedule(seen: SeenCluster): Need {
  const { cluster, backups, now } = seen;
  const scheduled = backups.filter(({ spec }) => spec.reason === "schedule");
  if (!canBackUp(seen)) return {};
  // One that is not yet taken keeps trying by itself.
  const pending = scheduled.find(({ status }) => !status?.takenAt);
  if (pending) {
    const overdueAt = createdAt(pending) + graceMs;
    if (now < overdueAt) return { dueAt: overdueAt };
    return {
      blocker: stalled("BackupFailing", `the Backup ${pending.metadata.name}: ${currentCondition(pending).message}`),
    };
  }
  const everyMs = intervalMs(cluster);
  const firstAt = createdAt(cluster) + Math.min(everyMs, graceMs);
  const dueAt = Math.max(firstAt, ...scheduled.map((backup) => createdAt(backup) + everyMs));
  if (now < dueAt) return { dueAt };
  return { steps: [scheduledBackup(seen)] };
}

/** The step for a cluster that has become Ready, if it has no scheduled backup yet. */
export function firstBackup(seen: SeenCluster): ClusterStep | undefined {
  const hasOne = seen.backups.some(({ spec }) => spec.reason === "schedule");
  return canBackUp(seen) && !hasOne ? scheduledBackup(seen) : undefined;
}

function scheduledBackup({ cluster, now }: SeenCluster): ClusterStep {
  const slot = timestamp(now - (now % intervalMs(cluster)))
    .replace(/[-:Z]/g, "")
    .replace("T", "-");
  return { do: "back-up", name: partName(cluster.metadata.name, slot), reason: "schedule" };
}

/** The name of the Backup that is taken before the present spec's upgrade or restore. */
export function nameBefore(reason: "upgrade" | "restore", { metadata }: Cluster, detail = ""): string {
  // A move starts the generations again, and brings the old Backups along.
  const moved = metadata.annotations?.[firstCreated] ? `-${metadata.uid?.slice(0, 8)}` : "";
  return partName(metadata.name, `${reason}-${metadata.generation}${detail}${moved}`);
}

/**
 * Each reason is counted by itself, so a day of upgrades pushes no daily backup out. Only complete backups count, so
 * neither does a run of failures.
 */
export function retention({ cluster, backups }: SeenCluster): Need {
  const { spec, status } = cluster;
  const inUse = [spec.restore?.backup, status?.restore?.backup];
  const newestFirst = backups
    .filter((backup) => backup.status?.takenAt && !isDeleting(backup))
    .toSorted((a, b) => createdAt(b) - createdAt(a));
  const old = ["schedule", "upgrade", "restore"].flatMap((reason) =>
    newestFirst.filter((backup) => backup.spec.reason === reason).slice(spec.backup.keep),
  );
  const expired = old.filter(({ metadata }) => !inUse.includes(metadata.name));
  return { steps: expired.map((object) => ({ do: "delete", kind: Backups, object })) };
}
