import { expect, test } from "vitest";
import { rest, take } from "../../src/kube/controller/reconcile.js";
import { ready } from "../../src/kube/objects/conditions.js";
import { merged } from "./api.js";
import { explain, runSeed } from "./chaos.js";
import { testSeeds } from "./sweep.js";

// The slow suite `sweep` goes on from here.
testSeeds(1, 20);

test("a seed gives the same run each time, and another seed another", async () => {
  const { trace } = await runSeed(7);
  expect((await runSeed(7)).trace).toEqual(trace);
  expect((await runSeed(8)).trace).not.toEqual(trace);
});

const without = (step) => (decide, seen) => {
  const decision = decide(seen);
  return { ...decision, steps: decision.steps.filter((one) => one.do !== step) };
};
const withStrategy = (strategy) => (decide, seen) =>
  decide({ ...seen, pool: { ...seen.pool, spec: { ...seen.pool.spec, strategy } } });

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
  ["forgets the backups' files", "backup", /cluster to go|left:/, without("delete-file")],
];
let checks = 0;

/** Plays seeds with these themes until one fails with the complaint. */
async function expectCaught(complaint: RegExp, only: string[], controller: string, breakIt) {
  const tamper = (name, reconciler) => (name === controller ? { ...reconciler, ...breakIt(reconciler) } : reconciler);
  for (let seed = 1; seed <= 200; seed++) {
    const outcome = await runSeed(seed, { tamper, only });
    if (complaint.test(outcome.failure ?? "")) return expect(explain(outcome)).toContain(`--seed ${seed}`);
  }
  expect.fail("200 seeds did not catch it");
}

const deciding =
  (broken) =>
  ({ decide }) => ({ decide: (seen) => broken(decide, seen) });

test.each(brokenRules)("a controller that %s is caught, with its seed", (_, controller, complaint, broken) =>
  expectCaught(complaint, [], controller, deciding(broken)),
);

/** Changes each step of this name. */
const altering = (name, change) => (decide, seen) => {
  const decision = decide(seen);
  return { ...decision, steps: decision.steps.map((step) => (step.do === name ? { ...step, ...change(step) } : step)) };
};

/** Changes the spec of the Cluster that it sees. */
const misreading = (spec) => (decide, seen) =>
  decide({ ...seen, cluster: { ...seen.cluster, spec: { ...seen.cluster.spec, ...spec } } });

const everybodyOwns = {
  spec: { members: ["ada", "bob", "cy"].map((name) => ({ kind: "User", name, role: "owner" })) },
};

test.each([
  ["tenants", "ignores the quota", "services", /over the quota/, (decide, seen) => decide({ ...seen, quota: 99 })],
  ["tenants", "lets a leaver keep an account", "members", /is still (owner|viewer)/, without("revoke")],
  [
    "tenants",
    "gives anybody a token",
    "access",
    /was given a token/,
    (decide, seen) => decide({ ...seen, tenant: everybodyOwns }),
  ],
  [
    "hosted",
    "keeps the old API servers",
    "hosted",
    /side by side/,
    (decide, seen) =>
      decide({
        ...seen,
        objects: seen.objects.filter(({ metadata }) => !seen.cluster.status.restore || metadata.name !== "api"),
      }),
  ],
  ["hosted", "never replaces a lost member", "hosted", /did not converge/, without("add-member")],
  [
    "hibernation",
    "sleeps unasked",
    "cluster",
    /put to sleep unasked/,
    misreading({ hibernation: { requested: true } }),
  ],
  ["hibernation", "never sleeps", "cluster", /did not converge.*servers: found/s, misreading({ hibernation: {} })],
  [
    "autoscaling",
    "grows without bounds",
    "autoscaler",
    /out of its bounds/,
    altering("grow-pool", () => ({ replicas: 6 })),
  ],
  ["autoscaling", "never grows", "autoscaler", /pods are pending/, without("grow-pool")],
  ["restores", "brings revoked tokens back", "machine", /with its revoked tokens/, without("keep-revoked")],
  [
    "restores",
    "reads another backup",
    "machine",
    /another snapshot/,
    (decide, seen) => {
      if (seen.cluster.status.restore)
        seen.cluster = merged(seen.cluster, { status: { restore: { backup: "first" } } });
      return decide(seen);
    },
  ],
])("with %s, a controller that %s is caught", (theme, _, controller, complaint, broken) =>
  expectCaught(complaint, /side by side/.test(complaint) ? [theme, "restores"] : [theme], controller, deciding(broken)),
);

test("a missing watch is caught, since the resync is off", () =>
  // The last is that of its Node.
  expectCaught(/did not converge|gave up waiting/, [], "machine", ({ watches }) => ({
    watches: watches.slice(0, -1),
  })));
