import { expect, test } from "vitest";
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { rest, take } from "../../src/kube/controller/reconcile.js";
import { ready } from "../../src/kube/objects/conditions.js";
import { breaking, misreading, without } from "./breaks.js";
import { explain, runSeed } from "./chaos.js";
import { testSeeds } from "./sweep.js";

// The slow suite `sweep` goes on from here.
testSeeds(1, 20);

test("a seed gives the same run each time, and another seed another", async () => {
  const { trace } = await runSeed(7);
  expect((await runSeed(7)).trace).toEqual(trace);
  expect((await runSeed(8)).trace).not.toEqual(trace);
});

const withStrategy = (strategy) => misreading({ pool: { spec: { strategy } } });

const brokenRules = [
  ["does not drain", "machine", /undrained/, (decide, seen) => decide({ ...seen, pods: [] })],
  [
    "takes its word for having left the load balancer",
    "machine",
    /while its load balancer sent it connections/,
    (decide, seen) => {
      const { machine, server } = seen;
      const leaving = machine.spec.retire && machine.status.balancer && server?.state === "running";
      const isNode = machine.spec.role !== "etcd";
      return leaving && isNode ? take({ do: "power-off", serverId: server.id, force: true }) : decide(seen);
    },
  ],
  [
    "deletes an etcd machine that is still a member",
    "machine",
    /cost etcd its quorum/,
    (decide, seen) => {
      const decision = decide(seen);
      const removes = decision.steps[0]?.do === "remove-member" && seen.server;
      return removes ? take({ do: "delete-server", id: seen.server.id }) : decision;
    },
  ],
  ["ignores maxUnavailable", "pool", /below the strategy/, withStrategy({ maxSurge: 1, maxUnavailable: 9 })],
  ["ignores maxSurge", "pool", /above the strategy/, withStrategy({ maxSurge: 9, maxUnavailable: 0 })],
  [
    "upgrades every pool at once",
    "cluster",
    /newer than an API server/,
    (decide, seen) => decide({ ...seen, controlPlane: { ...seen.controlPlane, runs: () => true } }),
  ],
  [
    "never looks again",
    "pool",
    /did not converge/,
    (decide, seen) => {
      const decision = decide(seen);
      return decision.steps.length > 0 ? decision : rest({ ...decision.condition, againMs: undefined });
    },
  ],
  [
    "writes at rest",
    "database",
    /a write at rest/,
    (decide, seen) => (decide(seen).condition.state === "ready" ? rest(ready(`${checks++}`, 60_000)) : decide(seen)),
  ],
  ["forgets the backups' files", "deleted", /left:/, without("remove-files")],
];
let checks = 0;

async function expectCaught(complaint: RegExp, tamper) {
  for (let seed = 1; seed <= 200; seed++) {
    const outcome = await runSeed(seed, { tamper, only: [] });
    if (complaint.test(outcome.failure ?? "")) return expect(explain(outcome)).toContain(`--seed ${seed}`);
  }
  expect.fail("200 seeds did not catch it");
}

test.each(brokenRules)("a controller that %s is caught, with its seed", (_, controller, complaint, broken) =>
  expectCaught(complaint, breaking(controller, broken)),
);

test("a machine controller without the watch on its load balancer is caught, since the resync is off", () =>
  expectCaught(/did not converge|gave up waiting/, (name, reconciler) => {
    const isKept = (watch) => {
      const kinds = [];
      watch({ onChange: (kind) => kinds.push(kind) }, () => {});
      return !kinds.includes(LoadBalancers);
    };
    return name === "machine" ? { ...reconciler, watches: reconciler.watches.filter(isKept) } : reconciler;
  }));
