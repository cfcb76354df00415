import fc from "fast-check";
import { expect, test } from "vitest";
import type { Rule } from "../drivers.js";
import { type NeutronRule, ruleChanges, rulesInForce, ruleTags, ruleToTag, tagToRule } from "./rules.js";

// The manager's range is also a plain source, and nobody is an administrator: neither maps to one Neutron rule.
const parties = { balancers: ["10.1.0.0/24", "10.2.0.0/24"], manager: ["10.9.0.0/24"], administrators: [] };
const rule = fc.record(
  {
    from: fc.constantFrom<Rule["from"]>(
      "balancers",
      "manager",
      "administrators",
      { range: "10.9.0.0/24" },
      { range: "192.0.2.0/24" },
      { group: "g" },
    ),
    protocol: fc.constantFrom("tcp" as const, "udp" as const),
    ports: fc.constantFrom({ first: 22, last: 22 }, { first: 1, last: 65_535 }),
  },
  { requiredKeys: ["from", "protocol"] },
);
const rules = fc.uniqueArray(rule, { selector: ruleToTag });

function set(wanted: Rule[], held: NeutronRule[]) {
  const { add, remove } = ruleChanges(wanted, held, parties);
  return [...held.filter((one) => !remove.includes(one)), ...add];
}

test("rules are listed as they were last set, whatever came before, and setting them again changes nothing", () => {
  const property = fc.property(rules, rules, (before, after) => {
    const held = set(after, set(before, []));
    const listed = rulesInForce(ruleTags(after, parties).map(tagToRule), held, parties);
    expect(listed.map(ruleToTag).sort()).toEqual(after.map(ruleToTag).sort());
    expect(ruleChanges(after, held, parties)).toEqual({ add: [], remove: [] });
  });
  fc.assert(property, { seed: 1 });
});

test("a Neutron rule more or less, or a party's new ranges, always show", () => {
  const wanted: Rule[] = [{ from: "balancers", protocol: "tcp" }];
  const held = set(wanted, []);
  const foreign = { ...held[0], ethertype: "IPv6", protocol: null, remote_ip_prefix: null };
  expect(rulesInForce(wanted, held.slice(1), parties)).toEqual([{ from: { range: "10.2.0.0/24" }, protocol: "tcp" }]);
  expect(rulesInForce(wanted, [...held, foreign], parties)).toContainEqual({
    from: { range: "::/0" },
    protocol: "udp",
  });
  expect(rulesInForce(wanted, held, { ...parties, balancers: [] })).toHaveLength(3);
  expect(rulesInForce(wanted, [...held, { ...foreign, direction: "egress" }], parties)).toEqual(wanted);
});

test("clients' ranges take up none of a group's tags", () => {
  const ports = { first: 443, last: 443 };
  const from = (range: string): Rule => ({ from: { range }, protocol: "tcp", ports });
  const wanted = [{ from: "manager", protocol: "tcp", ports }, from("192.0.2.0/24"), from("0.0.0.0/0")];
  expect(ruleTags(wanted, parties)).toEqual(["allow tcp 443-443 from manager"]);
});
