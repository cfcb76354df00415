import { expect, test } from "vitest";
import { clusterWith, gist } from "../../../test/support/decisions.js";
import { groupNames, wantedRules } from "../../domain/security-groups.js";
import { decide } from "./decide.js";

const ids = Object.fromEntries(groupNames.map((name) => [name, name]));
const rules = wantedRules(ids, ["balancers"], []);
const groupOf = (name, change = {}) => ({ id: name, name, tags: { group: name }, rules: rules[name], ...change });
const whole = groupNames.map((name) => groupOf(name));
const withEtcd = (change) => [groupOf("etcd", change), ...whole.slice(1)];
const worker = (...groups) => [{ role: "worker", ports: [{ id: "port", name: "port", groups }] }];
const cluster = clusterWith({}, { securityGroups: { ids } });
const deleted = { ...cluster, metadata: { ...cluster.metadata, deletionTimestamp: "2030-01-01T00:00:00Z" } };
const double = groupOf("worker", { id: "a-double" });

test.each([
  ["all in place", { machines: worker("nodes", "worker") }, "Ready"],
  ["rules in another order", { groups: withEtcd({ rules: rules.etcd.toReversed() }) }, "Ready"],
  ["a group gone", { groups: whole.slice(1), machines: worker() }, "create-group"],
  ["a rule gone", { groups: withEtcd({ rules: rules.etcd.slice(1) }) }, "set-rules"],
  ["a rule added", { groups: withEtcd({ rules: [...rules.etcd, { from: "manager", protocol: "udp" }] }) }, "set-rules"],
  ["a port in no group", { groups: withEtcd({ rules: [] }), machines: worker() }, "set-rules set-port-groups"],
  ["a port in one too many", { machines: worker("nodes", "worker", "etcd") }, "set-port-groups"],
  [
    "a double in use",
    { groups: [double, ...whole], machines: worker("nodes", double.id) },
    "set-port-groups delete-group",
  ],
  ["a deleted cluster's last machine", { cluster: deleted, machines: worker() }, "InUse"],
  ["a deleted cluster", { cluster: deleted, groups: [double] }, "delete-group"],
])("with %s, the decision fits", (_, seen, expected) => {
  expect(gist(decide({ cluster, groups: whole, machines: [], balancers: ["balancers"], callers: [], ...seen }))).toBe(
    expected,
  );
});
