import { CloudError, groupsNamedBy, type SecurityGroup, type SecurityGroupDriver } from "../drivers.js";
import type { World } from "./world.js";

/** No packet passes in a simulated cloud, so these are records and no more. They span one cluster each. */
export function securityGroupDriver(world: World): SecurityGroupDriver {
  const shown = (group: SecurityGroup): SecurityGroup => ({ ...group });
  return {
    list: async (tags) => world.groups.list(tags).map(shown),
    create: async ({ name, tags }) =>
      shown(world.groups.add({ id: world.newId("group"), name, tags: { ...tags }, rules: [] })),
    async setRules(id, rules) {
      const group = world.groups.require(id);
      for (const source of groupsNamedBy(...rules)) world.groups.require(source);
      group.rules = structuredClone(rules);
      world.revision++;
    },
    async delete(id) {
      const group = world.groups.get(id);
      if (!group) return;
      const { cluster } = group.tags;
      const user = world.ports.having("cluster", cluster).find(({ groups }) => groups.includes(id));
      if (user) throw new CloudError("conflict", `the security group ${id} is in use by the port ${user.name}`);
      world.groups.remove(id);
      for (const other of world.groups.having("cluster", cluster)) {
        other.rules = other.rules.filter((rule) => !groupsNamedBy(rule).includes(id));
      }
      world.revision++;
    },
  };
}
