import fc from "fast-check";
import { expect, test } from "vitest";
import { calledNodePorts } from "../controllers/security-groups/node-ports.js";
import { groupNames, wantedRules } from "./security-groups.js";

test("a cluster's machines let in only one another, its load balancers, the manager and administrators", () => {
  const ids = Object.fromEntries(groupNames.map((name) => [name, `own-${name}`]));
  const callers = Object.entries(wantedRules(ids, ["balancers"], [])).map(([group, rules]) => [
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

const calling = (ports: number[], check = 10_256) => ({
  listeners: ports.map((memberPort) => ({ memberPort })),
  healthCheck: { port: check },
});

test("the node ports that are open are those that load balancers call or check", () => {
  expect(calledNodePorts([calling([6443])])).toEqual([]);
  expect(calledNodePorts([calling([30_081, 30_080]), calling([30_080], 31_000)])).toEqual([
    { first: 30_080, last: 30_081 },
    { first: 31_000, last: 31_000 },
  ]);
});

test("however many node ports are called, all are open in eight ranges, and up to eight open no other", () => {
  const property = fc.property(
    fc.uniqueArray(fc.integer({ min: 30_000, max: 32_767 }), { size: "medium" }),
    (ports) => {
      const ranges = calledNodePorts([calling(ports)]);
      expect(ranges.length).toBeLessThanOrEqual(8);
      expect(ports.filter((port) => !ranges.some(({ first, last }) => first <= port && port <= last))).toEqual([]);
      if (ports.length <= 8)
        expect(ranges.reduce((sum, { first, last }) => sum + last - first + 1, 0)).toBe(ports.length);
    },
  );
  fc.assert(property, { seed: 1 });
});
