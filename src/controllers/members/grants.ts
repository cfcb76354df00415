// The rights that a fixed manifest cannot give, because they follow what the cluster holds.

import type { PolicyRule } from "kubernetes-types/rbac/v1.js";
import {
  builtInGroups,
  closedResources,
  isManaged,
  isSystemNamespace,
  membersLabels,
  namespaceOfRole,
} from "../../api/guardrails.js";
import { group } from "../../api/names.js";
import { type MemberRole, memberRoles } from "../../api/tenant.js";
import { fullRightsName, stageOf } from "../../domain/owner-rights.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { rbac, rbacBinding, rbacRole } from "../../kube/objects/rbac.js";
import type { Grant, Inventory } from "../../workload-cluster/members.js";

const verbsByRole = { owner: ["*"], viewer: ["get", "list", "watch"] };
const peopleNamespaces = memberRoles.map(namespaceOfRole);

export function hasGuardrails({ namespaces }: Inventory): boolean {
  return namespaces.some(({ metadata }) => peopleNamespaces.includes(metadata.name));
}

export function wantedGrants(inventory: Inventory): Grant[] {
  if (!hasGuardrails(inventory)) return [];
  const isLimited = stageOf(inventory, fullRightsName) === "absent";
  return [
    systemAccounts(inventory),
    ...closedToMembers(inventory),
    ...customResources("viewer", inventory),
    ...(isLimited ? [...ownNamespaces(inventory), ...customResources("owner", inventory)] : []),
  ];
}

function ownNamespaces({ namespaces }: Inventory): Grant[] {
  const names = sortedNames(namespaces.filter((namespace) => !isSystemNamespace(namespace)));
  return names.map((namespace) => binding("sendan:owner", "admin", [namespaceOfRole("owner")], namespace));
}

/** The parameter of the guardrails' policies: the system's namespaces, and the API groups that are all the members'. */
function systemAccounts(inventory: Inventory): Grant {
  const names = sortedNames(inventory.namespaces.filter(isSystemNamespace));
  const holders = names.filter((name) => !peopleNamespaces.includes(name));
  const grant = binding("sendan:system-namespaces", "sendan:bypass-guardrails", holders);
  const whole = membersRules("owner", inventory).filter(({ resources }) => resources?.includes("*"));
  const annotations = { [`${group}/members-groups`]: whole.flatMap(({ apiGroups = [] }) => apiGroups).join() };
  return { ...grant, metadata: { ...grant.metadata, annotations } };
}

/** The system's custom resources may steer a privileged operator. An Addon opens one with a role for `edit` or `admin`. */
function closedToMembers({ definitions, addonRoles }: Inventory): Grant[] {
  const isForOwners = ({ metadata }: Grant): boolean =>
    ["admin", "edit"].some((role) => metadata.labels?.[`${rbac}/aggregate-to-${role}`] === "true");
  const given = addonRoles.filter(isForOwners).flatMap(({ rules }) => rules ?? []);
  const names = (all: string[] = [], one: string): boolean => all.includes("*") || all.includes(one);
  const isOpened = (name: string): boolean =>
    given.some(
      ({ apiGroups, resources, verbs }) =>
        names(apiGroups, apiGroup(name)) && names(resources, plural(name)) && names(verbs, "create"),
    );
  const { account, verb } = closedResources;
  const rules = sortedNames(definitions.filter(isManaged))
    .filter((name) => !isOpened(name))
    .map((name) => ({ apiGroups: [apiGroup(name)], resources: [plural(name)], verbs: [verb] }));
  const name = "sendan:closed-resources";
  return [rbacRole({ name, labels: membersLabels }, rules), binding(name, name, [account.namespace])];
}

function customResources(role: MemberRole, inventory: Inventory): Grant[] {
  const name = `sendan:${role}:custom-resources`;
  const rules = membersRules(role, inventory);
  return [rbacRole({ name, labels: membersLabels }, rules), binding(name, name, [namespaceOfRole(role)])];
}

/** An operator asks for its whole API group, which members get unless the system has a part in it. */
function membersRules(role: MemberRole, { definitions, aggregatedApis }: Inventory): PolicyRule[] {
  const shared = new Set(sortedNames(definitions.filter(isManaged)).map(apiGroup));
  const aggregated = new Set(sortedNames(aggregatedApis).map(apiGroup));
  const rules = new Map<string, PolicyRule>();
  for (const name of sortedNames(definitions.filter((definition) => !isManaged(definition)))) {
    const group = apiGroup(name);
    if (builtInGroups.test(group) || aggregated.has(group)) continue;
    const parts = ["", "/status", "/scale", "/finalizers"];
    const resources = shared.has(group) ? parts.map((part) => plural(name) + part) : ["*"];
    rules.set(shared.has(group) ? name : group, { apiGroups: [group], resources, verbs: verbsByRole[role] });
  }
  return [...rules.values()];
}

/** Gives a ClusterRole to all ServiceAccounts of some namespaces, everywhere or `within` one namespace. */
export function binding(name: string, role: string, holders: string[], within?: string): Grant {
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

function plural(name: string): string {
  return name.slice(0, name.indexOf("."));
}
