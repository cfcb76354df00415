import { expect, test } from "vitest";
import { groupNames, wantedRules } from "./rules.js";

test("a cluster's machines let in only one another, its load balancers, the manager and administrators", () => {
  const ids = Object.fromEntries(groupNames.map((name) => [name, `own-${name}`]));
  const callers = Object.entries(wantedRules(ids, ["balancers"])).map(([group, rules]) => [
    group,
    new Set(rules.map(({ from }) => from.group ?? from)),
  ]);
  expect(Object.fromEntries(callers)).toEqual({
    etcd: new Set(["own-etcd", "balancers", "manager", "administrators"]),
    nodes: new Set(["own-nodes", "administrators"]),
    "control-plane": new Set(["balancers", "manager"]),
    ingress: new Set(["balancers"]),
    worker: new Set(["balancers"]),
  });
});
