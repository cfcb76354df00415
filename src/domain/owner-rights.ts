// How far a cluster has come towards full rights for its owners. It is read from the cluster itself, so a restore takes
// it back together with the Secrets that were there.
import type { Cluster } from "../api/cluster.js";
import { holdsSystemSecrets, isSystemNamespace, readableLabel } from "../api/guardrails.js";
import { group } from "../api/names.js";
import type { KubeObject } from "../kube/objects/objects.js";
import type { Inventory } from "../workload-cluster/members.js";

/** Two ClusterRoleBindings. The first binds nobody: while it exists, system namespaces take only sealed Secrets. */
export const sealedOnlyName = "sendan:sealed-secrets";
export const fullRightsName = "sendan:owner:everything";

/** On either: `sealed` once nothing plain is left, not even in the cluster's history. */
export const secretsAnnotation = `${group}/system-secrets`;

export type Stage = "absent" | "plain" | "sealed";

export function stageOf({ grants }: Pick<Inventory, "grants">, name: string): Stage {
  const grant = grants.find(({ metadata }) => metadata.name === name);
  if (!grant) return "absent";
  return grant.metadata.annotations?.[secretsAnnotation] === "sealed" ? "sealed" : "plain";
}

/** Full rights were given while it had only administrators, so a member could read the system's Secrets. */
export function exposesSecrets(inventory: Pick<Inventory, "grants">): boolean {
  return stageOf(inventory, fullRightsName) === "plain";
}

/** Its members may list every Secret, and its backups may be from before those were sealed. */
export function mayRestorePlainSecrets({ status }: Cluster): boolean {
  return Boolean(status?.members?.sealedOnly && status.members.hadPlainSecrets);
}

/** No label lets members read an account's token, since the accounts of system namespaces pass the guardrails. */
export function plainSystemSecrets({ namespaces, plainSecrets, tokenSecrets }: Inventory): KubeObject[] {
  const within = (secrets: KubeObject[], test: (namespace: KubeObject) => boolean): KubeObject[] => {
    const names = new Set(namespaces.filter(test).map(({ metadata }) => metadata.name));
    return secrets.filter(({ metadata }) => names.has(metadata.namespace ?? ""));
  };
  const isClosed = (namespace: KubeObject): boolean =>
    holdsSystemSecrets(namespace) && namespace.metadata.labels?.[readableLabel] === undefined;
  return [...within(plainSecrets, isClosed), ...within(tokenSecrets, isSystemNamespace)];
}
