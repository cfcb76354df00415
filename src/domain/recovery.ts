// What the manager's own backups are encrypted to, and which of them stay.

import { systemNamespace } from "../api/names.js";
import type { Provider } from "../api/provider.js";
import { currentCondition } from "../kube/objects/conditions.js";
import { type Secret, secretText } from "../kube/objects/kinds.js";
import type { Ref } from "../kube/objects/objects.js";
import { parseDuration } from "../time.js";

/** The Secret with the public halves of the recovery keys, one a line. */
export const recipientsRef: Ref = { namespace: systemNamespace, name: "recovery-recipients" };

export function recipientsIn(secret: Secret | undefined): string[] {
  const lines = (secret && secretText(secret).recipients)?.split("\n") ?? [];
  return [...new Set(lines.map((line) => line.trim()).filter((line) => line && !line.startsWith("#")))];
}

/** A manager that was given no key makes one, which waits in that Secret until an administrator takes it away. */
export function uncollectedKeyIn(secret: Secret | undefined): string | undefined {
  return secret && secretText(secret).key;
}

/** Why the manager could not be recovered from this Provider's store, if so. */
export function managerBackupWarning(provider: Provider): string | undefined {
  const { state, reason, message } = currentCondition(provider, provider.status?.managerBackup);
  if (state === "ready" || reason === "Pending") return undefined;
  return reason === "RecoveryKeyNotCollected" ? message : `the manager is not backed up: ${message}`;
}

/** Leaves out the Secrets that belong to the Kubernetes cluster on which the manager runs. */
export function isPortable({ type }: Secret): boolean {
  return type !== "kubernetes.io/service-account-token" && type !== "helm.sh/release.v1";
}

/** The longest that a manager goes without a backup. A change brings one sooner. */
export const managerBackupEveryMs: number = parseDuration("1h");

/** The newest backup of each of so many periods stays. The first row counts single backups. */
const kept: [periods: number, periodMs: number][] = [
  [5, 1],
  [24, parseDuration("1h")],
  [14, parseDuration("1d")],
];

/** Periods without a backup do not count, so a manager that was off for a month loses none by that. */
export function expiredManagerBackups<T extends { takenAt: number }>(newestFirst: T[]): T[] {
  const staying = kept.flatMap(([periods, periodMs]) => {
    const period = (backup?: T): number | undefined => backup && Math.floor(backup.takenAt / periodMs);
    return newestFirst.filter((backup, index) => period(backup) !== period(newestFirst[index - 1])).slice(0, periods);
  });
  return newestFirst.filter((backup) => !staying.includes(backup));
}
