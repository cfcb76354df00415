// Which tokens a cluster honours. The manager keeps this outside the cluster, so that a restore cannot take it back.

import { randomUUID } from "node:crypto";
import { Backups } from "../api/backup.js";
import type { Cluster } from "../api/cluster.js";
import { adminAccount, namespaceOfRole } from "../api/guardrails.js";
import { systemNamespace } from "../api/names.js";
import { restoreGrainMs } from "../api/restore.js";
import { memberRoles } from "../api/tenant.js";
import { keysRef } from "../domain/keys.js";
import type { Store } from "../kube/client/store.js";
import { createdAt, type KubeObject, namespacedName, type Ref } from "../kube/objects/objects.js";
import type { Inventory, Revocations } from "../workload-cluster/members.js";
import { readSecret, writeSecret } from "./secrets.js";

/** All three are by `namespace/name`. */
export interface Ledger {
  /** The UID of each ServiceAccount. A token is good only while its account has the UID that it was issued for. */
  accounts: Record<string, string>;
  /** The UID of each Secret that holds a long-lived token. */
  secrets: Record<string, string>;
  /** When such a Secret was last seen to have gone, which revokes its token. */
  revoked: Record<string, number>;
}

export const emptyLedger: Ledger = { accounts: {}, secrets: {}, revoked: {} };

/** People's accounts come and go all day, and their holders get new tokens by themselves. */
function isPersons(account: string): boolean {
  return memberRoles.some((role) => account.startsWith(`${namespaceOfRole(role)}/`));
}

/** A revocation is remembered for as long as a restore can reach a time before it. */
export function nextLedger(
  before: Ledger,
  { allAccounts, tokenSecrets }: Pick<Inventory, "allAccounts" | "tokenSecrets">,
  now: number,
  oldestBackupAt: number,
): Ledger {
  const uids = (objects: KubeObject[]): Record<string, string> =>
    Object.fromEntries(objects.map(({ metadata }) => [namespacedName(metadata), String(metadata.uid)]));
  const secrets = uids(tokenSecrets);
  const gone = Object.keys(before.secrets).filter((name) => secrets[name] !== before.secrets[name]);
  const revoked = [...Object.entries(before.revoked), ...gone.map((name) => [name, now] as const)];
  return {
    accounts: uids(allAccounts.filter(({ metadata }) => !isPersons(namespacedName(metadata)))),
    secrets,
    revoked: Object.fromEntries(revoked.filter(([, at]) => at >= oldestBackupAt)),
  };
}

/**
 * An account that exists now keeps its present UID, and with it its present tokens. Any other gets a new one. Without a
 * ledger that would stop the system's own pods, so only people and the administrator get new ones then.
 */
export function revocationsSince(ledger: Ledger | undefined, backupAt: number): Revocations {
  return {
    uidAfter(account) {
      if (ledger) return ledger.accounts[account] ?? randomUUID();
      return isPersons(account) || account === namespacedName(adminAccount) ? randomUUID() : undefined;
    },
    secrets: Object.entries(ledger?.revoked ?? {}).flatMap(([name, at]) => (at >= backupAt ? name : [])),
  };
}

/** What must be done to the data of the restore that the cluster has begun. */
export function revocationsForRestore(store: Store, cluster: Cluster): Revocations {
  const { at, backup: name = "" } = cluster.status?.restore ?? {};
  // A time is reached only to the minute.
  if (at) return revocationsSince(readLedger(store, cluster), Date.parse(at) - restoreGrainMs);
  const backup = store.get(Backups, { ...cluster.metadata, name });
  return revocationsSince(readLedger(store, cluster), backup ? createdAt(backup) : 0);
}

function ledgerName({ metadata }: Cluster): string {
  return `${metadata.namespace}.${metadata.name}.token-ledger`;
}

/** Where a deleted cluster's ledger is kept, since a new cluster may take its name. */
export function keptLedgerRef(cluster: Cluster): Ref {
  return { namespace: systemNamespace, name: `${keysRef(cluster).name}.token-ledger` };
}

function ledgerSecret(store: Store, cluster: Cluster): Record<string, string> | undefined {
  return readSecret(store, ledgerName(cluster)) ?? readSecret(store, keptLedgerRef(cluster).name);
}

export async function keepLedger(store: Store, cluster: Cluster): Promise<void> {
  const text = ledgerSecret(store, cluster);
  if (text) await writeSecret(store, cluster, keptLedgerRef(cluster), text);
}

export function readLedger(store: Store, cluster: Cluster): Ledger | undefined {
  const text = ledgerSecret(store, cluster)?.["ledger.json"];
  return text ? JSON.parse(text) : undefined;
}

export function writeLedger(store: Store, cluster: Cluster, ledger: Ledger): Promise<unknown> {
  const ref = { namespace: systemNamespace, name: ledgerName(cluster) };
  return writeSecret(store, cluster, ref, { "ledger.json": JSON.stringify(ledger) });
}
