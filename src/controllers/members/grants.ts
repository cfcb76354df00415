// The rights that a fixed manifest cannot give, because they follow what the cluster holds.

import type { PolicyRule } from "kubernetes-types/rbac/v1.js";
import { isManaged, isSystemNamespace, membersLabels, namespaceOfRole } from "../../api/guardrails.js";
import { type MemberRole, memberRoles } from "../../api/tenant.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { rbac, rbacBinding, rbacRole } from "../../kube/objects/rbac.js";
import type { Grant, Inventory } from "../../workload-cluster/members.js";

const verbsByRole = { owner: ["*"], viewer: ["get", "list", "watch"] };
const builtInGroup = /(^|\.)(k8s\.io|kubernetes\.io|sendan\.dev)$/;

export function wantedGrants(inventory: Inventory): Grant[] {
  const { namespaces } = inventory;
  const peopleNamespaces = memberRoles.map(namespaceOfRole);
  const hasGuardrails = namespaces.some(({ metadata }) => peopleNamespaces.includes(metadata.name));
  if (!hasGuardrails) return [];

  const memberNamespaces = sortedNames(namespaces.filter((namespace) => !isSystemNamespace(namespace)));
  const systemNamespaces = sortedNames(namespaces.filter(isSystemNamespace)).filter(
    (name) => !peopleNamespaces.includes(name),
  );
  return [
    ...memberNamespaces.map((namespace) => binding("sendan:owner", "admin", [namespaceOfRole("owner")], namespace)),
    binding("sendan:system-namespaces", "sendan:bypass-guardrails", systemNamespaces),
    ...memberRoles.flatMap((role) => customResources(role, inventory)),
  ];
}

/** An operator asks for its whole API group, which members get unless the system has a part in it. */
function customResources(role: MemberRole, { definitions, aggregatedApis }: Inventory): Grant[] {
  const shared = new Set(sortedNames([...definitions.filter(isManaged), ...aggregatedApis]).map(apiGroup));
  const theirs = sortedNames(definitions.filter((definition) => !isManaged(definition)));
  const rules = new Map<string, PolicyRule>();
  for (const name of theirs) {
    const [group, plural] = [apiGroup(name), name.split(".")[0]];
    if (builtInGroup.test(group) || sortedNames(aggregatedApis).some((api) => apiGroup(api) === group)) continue;
    const resources = shared.has(group) ? ["", "/status", "/scale", "/finalizers"].map((part) => plural + part) : ["*"];
    rules.set(shared.has(group) ? name : group, { apiGroups: [group], resources, verbs: verbsByRole[role] });
  }
  const name = `sendan:${role}:custom-resources`;
  return [rbacRole({ name, labels: membersLabels }, [...rules.values()]), binding(name, name, [namespaceOfRole(role)])];
}

/** Gives a ClusterRole to all ServiceAccounts of some namespaces, everywhere or `within` one namespace. */
function binding(name: string, role: string, holders: string[], within?: string): Grant {
  const subjects = holders.map((holder) => ({
    apiGroup: rbac,
    kind: "Group",
    name: `system:serviceaccounts:${holder}`,
  }));
  return rbacBinding({ name, namespace: within, labels: membersLabels }, role, subjects);
}

function sortedNames(objects: KubeObject[]): string[] {
  return objects.map(({ metadata }) => metadata.name).sort();
}

/** A definition is named `plural.group`, and an APIService `version.group`. */
function apiGroup(name: string): string {
  return name.slice(name.indexOf(".") + 1);
}
