// One of Sendan's rules becomes one Neutron rule for each range of its source, so Neutron's cannot simply be mapped
// back. Instead a group's tags record the rules that were last set, and each counts only while all its Neutron rules
// exist.
import type { Rule, Source } from "../drivers.js";

export type Parties = Record<Extract<Source, string>, string[]>;

export interface NeutronRule {
  direction: "ingress" | "egress";
  ethertype: string;
  protocol: string | null;
  port_range_min: number | null;
  port_range_max: number | null;
  remote_ip_prefix: string | null;
  remote_group_id: string | null;
}

const anywhere = "0.0.0.0/0";
const protocols = ["tcp", "udp", "icmp"] as const;

export function expand({ from, protocol, ports }: Rule, parties: Parties): NeutronRule[] {
  // Neutron stores the whole range of ports as none.
  const some = ports && (ports.first > 1 || ports.last < 65_535) ? ports : undefined;
  const rule = (remote_ip_prefix: string | null, remote_group_id: string | null): NeutronRule => ({
    direction: "ingress",
    ethertype: "IPv4",
    protocol,
    port_range_min: some?.first ?? null,
    port_range_max: some?.last ?? null,
    remote_ip_prefix,
    remote_group_id,
  });
  if (typeof from === "string") return parties[from].map((range) => rule(range, null));
  return ["group" in from ? rule(null, from.group) : rule(from.range, null)];
}

function ruleKey(rule: NeutronRule): string {
  const source = rule.remote_group_id ?? rule.remote_ip_prefix ?? anywhere;
  return [rule.direction, rule.ethertype, rule.protocol, rule.port_range_min, rule.port_range_max, source].join(" ");
}

/** What to add and to remove. What a machine may send is left to the cloud's defaults. */
export function ruleChanges<Held extends NeutronRule>(
  wanted: Rule[],
  held: Held[],
  parties: Parties,
): { add: NeutronRule[]; remove: Held[] } {
  const needed = new Map(wanted.flatMap((rule) => expand(rule, parties)).map((rule) => [ruleKey(rule), rule]));
  const present = new Set(held.map(ruleKey));
  return {
    add: [...needed].filter(([key]) => !present.has(key)).map(([, rule]) => rule),
    remove: held.filter((rule) => rule.direction === "ingress" && !needed.has(ruleKey(rule))),
  };
}

/** The rules last set that are wholly in force, and whatever else lets something in. */
export function rulesInForce(lastSet: Rule[], held: NeutronRule[], parties: Parties): Rule[] {
  const present = new Set(held.map(ruleKey));
  const whole = lastSet.filter((rule) => expand(rule, parties).every((part) => present.has(ruleKey(part))));
  return [...whole, ...ruleChanges(whole, held, parties).remove.flatMap(nearestRules)];
}

function nearestRules(held: NeutronRule): Rule[] {
  const { protocol, port_range_min: first, port_range_max: last, remote_group_id: group } = held;
  const from = group ? { group } : { range: held.remote_ip_prefix ?? (held.ethertype === "IPv4" ? anywhere : "::/0") };
  const known = protocols.filter((name) => name === protocol);
  return (known.length > 0 ? known : protocols).map((name) => ({
    from,
    protocol: name,
    ...(first !== null && last !== null && { ports: { first, last } }),
  }));
}

/**
 * The tags that record these rules. Neutron limits a group's tags, and clients' ranges can be many. So a rule gets none
 * if its one Neutron rule reads back as itself, and is part of no other.
 */
export function ruleTags(rules: Rule[], parties: Parties): string[] {
  const keys = rules.flatMap((rule) => expand(rule, parties)).map(ruleKey);
  const isAlone = (part: NeutronRule): boolean => keys.indexOf(ruleKey(part)) === keys.lastIndexOf(ruleKey(part));
  const readsBack = (rule: Rule): boolean =>
    typeof rule.from === "object" &&
    "range" in rule.from &&
    expand(rule, parties).every(
      (part) => isAlone(part) && nearestRules(part).map(ruleToTag).join() === ruleToTag(rule),
    );
  return [...new Set(rules.filter((rule) => !readsBack(rule)).map(ruleToTag))];
}

/** Such as `allow tcp 22-22 from administrators`. */
export function ruleToTag({ from, protocol, ports }: Rule): string {
  const source = typeof from === "string" ? from : "group" in from ? `group ${from.group}` : `range ${from.range}`;
  return `allow ${protocol} ${ports ? `${ports.first}-${ports.last} ` : ""}from ${source}`;
}

export function tagToRule(tag: string): Rule | undefined {
  const pattern = /^allow (\w+) (?:(\d+)-(\d+) )?from (?:group (\S+)|range (\S+)|(balancers|manager|administrators))$/;
  const [, name, first, last, group, range, party] = pattern.exec(tag) ?? [];
  const protocol = protocols.find((known) => known === name);
  const from = group ? { group } : range ? { range } : (party as keyof Parties);
  return protocol && { from, protocol, ...(first && { ports: { first: Number(first), last: Number(last) } }) };
}
