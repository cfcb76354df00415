import { Backups } from "../../api/backup.js";
import { clusterId } from "../../api/cluster.js";
import { atLeast, floors } from "../../api/durations.js";
import { partName } from "../../api/names.js";
import { stalled, verdictOf } from "../../kube/conditions.js";
import { createdAt, isDeleting, timestamp } from "../../kube/objects.js";
import { parseDuration } from "../../time.js";
import type { SeenCluster } from "./observe.js";
import type { Need } from "./steps.js";

/** How long a new cluster goes without a backup, and how long one may fail before the Cluster says so. */
const graceMs = parseDuration("30m");

export function canBackUp({ cluster, provider, machines }: SeenCluster): boolean {
  const { version, asleep } = cluster.status?.hosted ?? {};
  return (
    provider?.spec.backups !== undefined &&
    (Boolean(version && !asleep) ||
      machines.some(({ spec, status }) => spec.role === "etcd" && status?.health === "healthy"))
  );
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
    return { holdup: stalled("BackupFailing", `the Backup ${pending.metadata.name}: ${verdictOf(pending).message}`) };
  }
  const everyMs = parseDuration(atLeast(floors.backupEvery, cluster.spec.backup.every));
  const firstAt = createdAt(cluster) + Math.min(everyMs, graceMs);
  const dueAt = Math.max(firstAt, ...scheduled.map((backup) => createdAt(backup) + everyMs));
  if (now < dueAt) return { dueAt };
  const slot = timestamp(now - (now % everyMs))
    .replace(/[-:Z]/g, "")
    .replace("T", "-");
  return { steps: [{ do: "back-up", name: partName(cluster.metadata.name, slot), reason: "schedule" }] };
}

/** Only complete backups count towards `keep`, so a run of failures never pushes the good ones out. */
export function retention({ cluster, backups }: SeenCluster): Need {
  const { spec, status } = cluster;
  const inUse = [spec.restore?.backup, status?.restore?.backup];
  const automatic = backups.filter(
    (backup) => backup.spec.reason !== "manual" && backup.status?.takenAt && !isDeleting(backup),
  );
  const old = automatic.toSorted((a, b) => createdAt(b) - createdAt(a)).slice(spec.backup.keep);
  const expired = old.filter(({ metadata }) => !inUse.includes(metadata.name));
  return { steps: expired.map((object) => ({ do: "delete", kind: Backups, object })) };
}

export function restore({ cluster, backups }: SeenCluster): Need {
  const wanted = cluster.spec.restore;
  const done = cluster.status?.restoreIds ?? [];
  if (!wanted || done.includes(wanted.id)) return {};
  const backup = backups.find(({ metadata }) => metadata.name === wanted.backup);
  if (!backup?.status?.takenAt || backup.status.clusterId !== clusterId(cluster) || isDeleting(backup)) {
    return {
      holdup: stalled("NoBackup", `${wanted.backup} is no complete Backup of this cluster. See: sendan get backups`),
    };
  }
  const status = { restore: wanted, restoreIds: [...done, wanted.id] };
  return {
    steps: [
      { do: "verify-backup", backup },
      { do: "begin-restore", status, say: `restoring from ${wanted.backup}` },
    ],
  };
}
