import type { SecurityGroup, SecurityGroupDriver } from "../drivers.js";
import type { Api } from "./api.js";
import { type Labelled, readLabel, toMarks } from "./labels.js";
import { Collection } from "./neutron.js";
import { type NeutronRule, type Parties, ruleChanges, rulesInForce, ruleTags, tagToRule } from "./rules.js";

interface NeutronGroup {
  id: string;
  name: string;
  description: string;
  tags: string[];
  security_group_rules: (NeutronRule & { id: string })[];
}

export function securityGroupDriver(api: Api, parties: () => Promise<Parties>): SecurityGroupDriver {
  const fields = ["id", "name", "description", "tags", "security_group_rules"] as const;
  const groups = new Collection<NeutronGroup>(api, "security_group", [...fields]);
  const fromNeutron = (group: Labelled<NeutronGroup>, known: Parties): SecurityGroup => {
    const lastSet = group.tags.toSorted().flatMap((tag) => tagToRule(tag) ?? []);
    const held = group.security_group_rules.toSorted((a, b) => a.id.localeCompare(b.id));
    return { id: group.id, name: group.name, tags: group.label, rules: rulesInForce(lastSet, held, known) };
  };

  return {
    async list(tags) {
      const [found, known] = await Promise.all([groups.list(tags), parties()]);
      return found.map((group) => fromNeutron(group, known));
    },

    async create({ name, tags }) {
      const known = await parties();
      return fromNeutron(await groups.create(tags, { name }), known);
    },

    async setRules(id, rules) {
      const group = (await api.get<{ security_group: NeutronGroup }>("network", `${groups.path}/${id}`)).security_group;
      const known = await parties();
      const { add, remove } = ruleChanges(rules, group.security_group_rules, known);
      // Adding comes first, so that what both the old and the new rules allow is never shut out.
      const security_group_rules = add.map((rule) => ({ ...rule, security_group_id: id }));
      if (add.length > 0) await api.post("network", "/security-group-rules", { security_group_rules });
      for (const rule of remove) await api.delete("network", `/security-group-rules/${rule.id}`);
      await groups.mark(id, [...toMarks(readLabel(group.description)?.tags ?? {}), ...ruleTags(rules, known)]);
    },

    delete: (id) => api.delete("network", `${groups.path}/${id}`),
  };
}
