// The RBAC objects that give a Tenant's members their rights.

import type { PolicyRule } from "kubernetes-types/rbac/v1.js";
import { group } from "../api/names.js";
import { admittedMembers, type MemberRole, memberRoles, type Tenant, Tenants } from "../api/tenant.js";
import { clusterWide, namespaced } from "../kube/objects/kinds.js";
import type { Kind, KubeObject } from "../kube/objects/objects.js";

export const rbac = "rbac.authorization.k8s.io";

/** A role, or a binding. */
export type Access = KubeObject & {
  rules?: PolicyRule[];
  roleRef?: object;
  subjects?: object[];
  aggregationRule?: object;
};

export const RoleBindings = namespaced<Access>(`${rbac}/v1`, "RoleBinding");
export const ClusterRoles = clusterWide<Access>(`${rbac}/v1`, "ClusterRole");
export const ClusterRoleBindings = clusterWide<Access>(`${rbac}/v1`, "ClusterRoleBinding");
export const accessKinds = [RoleBindings, ClusterRoles, ClusterRoleBindings];

/** On what a Tenant's controller has made. A namespace without it was adopted. */
export const tenantLabel = `${group}/tenant`;

/** The ClusterRole with a role's rights, and its binding in each Tenant's namespace. */
export function clusterRoleName(role: MemberRole): string {
  return `sendan-${role}`;
}

/** A Tenant is cluster-wide, so the right to read it is too. */
export const readerPrefix = "sendan-tenant:";

export interface Grant {
  kind: Kind<Access>;
  wanted: Access;
}

export function tenantGrants(tenant: Tenant): Grant[] {
  const [{ name }, admitted] = [tenant.metadata, admittedMembers(tenant)];
  const labels = { [tenantLabel]: name };
  const bind = (role: string, members: Tenant["spec"]["members"]): Omit<Access, "metadata"> => ({
    roleRef: { apiGroup: rbac, kind: ClusterRoles.kind, name: role },
    subjects: members.map(({ kind, name }) => ({ apiGroup: rbac, kind, name })),
  });
  const inNamespace = memberRoles.map((role): Grant => {
    const metadata = { name: clusterRoleName(role), namespace: name, labels };
    const members = admitted.filter((member) => member.role === role);
    return { kind: RoleBindings, wanted: { metadata, ...bind(metadata.name, members) } };
  });
  const metadata = { name: readerPrefix + name, labels };
  const rules = [
    { apiGroups: [group], resources: [Tenants.plural], resourceNames: [name], verbs: ["get", "list", "watch"] },
  ];
  return [
    ...inNamespace,
    { kind: ClusterRoles, wanted: { metadata, rules } },
    { kind: ClusterRoleBindings, wanted: { metadata, ...bind(metadata.name, admitted) } },
  ];
}
