// Security groups as they are stored. firewall-rules.ts turns them into nftables rules.
import { CloudError, groupsNamedBy, type Rule, type SecurityGroup, type Tagged } from "../drivers.js";
import { newId, type State } from "./state.js";

export function requireGroups({ groups }: State, ids: string[]): void {
  const unknown = ids.find((id) => !groups.some((group) => group.id === id));
  if (unknown) throw new CloudError("not-found", `there is no security group ${unknown}`);
}

export function addGroup(state: State, request: Omit<Tagged, "id">): SecurityGroup {
  const group = { ...request, id: newId(), rules: [] };
  state.groups.push(group);
  return group;
}

export function setRules(state: State, id: string, rules: Rule[]): void {
  requireGroups(state, [id, ...groupsNamedBy(...rules)]);
  state.groups = state.groups.map((group) => (group.id === id ? { ...group, rules } : group));
}

export function setPortGroups(state: State, id: string, groups: string[]): void {
  const port = state.ports.find((candidate) => candidate.id === id);
  if (!port) throw new CloudError("not-found", `there is no port ${id}`);
  requireGroups(state, groups);
  port.groups = groups;
}

export function removeGroup(state: State, id: string): void {
  const user = state.ports.find(({ groups }) => groups.includes(id));
  if (user) throw new CloudError("conflict", `the security group ${id} is in use by the port ${user.name}`);
  state.groups = state.groups
    .filter((group) => group.id !== id)
    .map((group) => ({ ...group, rules: group.rules.filter((rule) => !groupsNamedBy(rule).includes(id)) }));
}
