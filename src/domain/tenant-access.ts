// The RBAC objects that give a Tenant's members their rights.

import { group } from "../api/names.js";
import { admittedMembers, type Member, type MemberRole, memberRoles, type Tenant, Tenants } from "../api/tenant.js";
import type { Kind } from "../kube/objects/objects.js";
import {
  type Access,
  ClusterRoleBindings,
  ClusterRoles,
  RoleBindings,
  rbac,
  rbacBinding,
  rbacRole,
} from "../kube/objects/rbac.js";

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
  const bind = (metadata: Access["metadata"], members: Member[]): Access =>
    rbacBinding(
      metadata,
      metadata.name,
      members.map(({ kind, name }) => ({ apiGroup: rbac, kind, name })),
    );
  const inNamespace = memberRoles.map((role): Grant => {
    const metadata = { name: clusterRoleName(role), namespace: name, labels };
    const members = admitted.filter((member) => member.role === role);
    return { kind: RoleBindings, wanted: bind(metadata, members) };
  });
  const metadata = { name: readerPrefix + name, labels };
  const rules = [
    { apiGroups: [group], resources: [Tenants.plural], resourceNames: [name], verbs: ["get", "list", "watch"] },
  ];
  return [
    ...inNamespace,
    { kind: ClusterRoles, wanted: rbacRole(metadata, rules) },
    { kind: ClusterRoleBindings, wanted: bind(metadata, admitted) },
  ];
}
