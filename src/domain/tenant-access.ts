// The RBAC objects that give a Tenant's members their rights.

import type { PolicyRule } from "kubernetes-types/rbac/v1.js";
import { DeletedClusters } from "../api/deleted-cluster.js";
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

/** `deleted` are the names of its DeletedClusters, which are cluster-wide too. Members read them, and owners purge them. */
export function tenantGrants(tenant: Tenant, deleted: string[]): Grant[] {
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
  // A rule that names no object would cover all of them.
  const on = ({ plural }: Kind, resourceNames: string[], verbs: string[]): PolicyRule[] =>
    resourceNames.length > 0 ? [{ apiGroups: [group], resources: [plural], resourceNames, verbs }] : [];
  const everywhere = (role: string, rules: PolicyRule[], members: Member[]): Grant[] => {
    const metadata = { name: role, labels };
    return [
      { kind: ClusterRoles, wanted: rbacRole(metadata, rules) },
      { kind: ClusterRoleBindings, wanted: bind(metadata, members) },
    ];
  };
  const read = ["get", "list", "watch"];
  const owners = admitted.filter(({ role }) => role === "owner");
  return [
    ...inNamespace,
    ...everywhere(readerPrefix + name, [...on(Tenants, [name], read), ...on(DeletedClusters, deleted, read)], admitted),
    ...everywhere(`${readerPrefix}${name}:owners`, on(DeletedClusters, deleted, ["delete"]), owners),
  ];
}
