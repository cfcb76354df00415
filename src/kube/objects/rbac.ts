import type { PolicyRule, Subject } from "kubernetes-types/rbac/v1.js";
import { clusterWide, namespaced } from "./kinds.js";
import type { AnyObject, KubeObject } from "./objects.js";

export const rbac = "rbac.authorization.k8s.io";
const apiVersion = `${rbac}/v1`;

/** A role, or a binding. */
export type Access = KubeObject & {
  rules?: PolicyRule[];
  roleRef?: object;
  subjects?: object[];
  aggregationRule?: object;
};

export const RoleBindings = namespaced<Access>(apiVersion, "RoleBinding");
export const ClusterRoles = clusterWide<Access>(apiVersion, "ClusterRole");
export const ClusterRoleBindings = clusterWide<Access>(apiVersion, "ClusterRoleBinding");

/** A Role or, with no namespace, a ClusterRole. */
export function rbacRole(metadata: KubeObject["metadata"], rules: PolicyRule[]): Access & AnyObject {
  return { apiVersion, kind: metadata.namespace ? "Role" : "ClusterRole", metadata, rules };
}

/** Gives subjects a role in the binding's namespace or, if it has none, everywhere. */
export function rbacBinding(
  metadata: KubeObject["metadata"],
  role: string,
  subjects: Subject[],
  roleKind = "ClusterRole",
): Access & AnyObject {
  const kind = metadata.namespace ? "RoleBinding" : "ClusterRoleBinding";
  return { apiVersion, kind, metadata, roleRef: { apiGroup: rbac, kind: roleKind, name: role }, subjects };
}
