import fc from "fast-check";
import { expect, test } from "vitest";
import { inShort, poolWith } from "../../../test/support/decisions.js";
import { electionLeftMs, etcdSteps, hasLostQuorum } from "./etcd.js";

const etcd = (replicas, machines) => poolWith("etcd", { etcd: { replicas } }, machines);

test.each([
  ["grows by one member", 5, ["healthy"], "+2"],
  ["waits for a member that is joining", 5, ["healthy", "starting"], ""],
  ["shrinks by one member", 1, ["healthy", "healthy", "healthy"], "-2"],
  ["adds before it removes a healthy member", 3, ["old", "old", "old"], "+4"],
  ["removes a healthy member once there is one too many", 3, ["old", "old", "old", "healthy"], "-1"],
  ["removes a dead member before it adds", 3, ["healthy", "dead", "healthy"], "-2"],
  ["adds nothing until a member has left", 3, ["healthy", "dead retiring", "healthy"], ""],
  ["does not roll beside a silent member", 3, ["old", "old unhealthy", "old"], ""],
  ["drops a learner that never starts", 3, ["healthy", "starting long"], "-2"],
  ["keeps every machine once the quorum is lost", 3, ["dead", "dead", "unhealthy long"], ""],
  ["never starts afresh where there was data", 3, [], ""],
  ["takes an adopted machine for a member", 3, ["dead", "adopted", "adopted", "adopted"], "-1"],
])("etcd %s", (_, replicas, machines, steps) => {
  expect(inShort(etcdSteps(etcd(replicas, machines)))).toBe(steps);
});

test.each([
  [["dead", "unhealthy", "unhealthy"], true],
  [["dead", "unhealthy long", "unhealthy"], true],
  [["dead", "unhealthy long", "unhealthy long"], false],
  [["dead", "dead", "unhealthy"], false],
  [["healthy", "healthy", "healthy"], false],
])("members that are %s may be electing a leader: %s", (machines, expected) => {
  const seen = etcd(3, machines);
  // Ten seconds after those that are not `long` in their state came to be in it.
  expect(electionLeftMs({ ...seen, now: seen.now - 50_000 }) > 0).toBe(expected);
});

test("a member that got its vote just before the other died does not hide the lost quorum", () => {
  const seen = etcd(3, ["dead", "starting"]);
  seen.machines[1].joined = true;
  expect(hasLostQuorum(seen)).toBe(true);
});

test("a lone voting member that never passes its check is a lost quorum, once its time is up", () => {
  const lost = (description) => {
    const seen = etcd(1, [description]);
    seen.machines[0].joined = true;
    seen.machines[0].machine.status.balancer = "serving";
    return hasLostQuorum(seen);
  };
  expect([lost("starting"), lost("starting long")]).toEqual([false, true]);
});

test("a new cluster's etcd starts with one founder", () => {
  const seen = etcd(3, []);
  seen.cluster.status.founded = false;
  expect(etcdSteps(seen)).toMatchObject([{ do: "create-machine", founder: true }]);
});

test("etcd changes by one member at most, and by a healthy one only while all are healthy", () => {
  const health = fc.constantFrom("healthy", "healthy", "healthy", "starting", "unhealthy", "dead");
  const extra = fc.constantFrom("", "", "old", "long", "retiring");
  const machines = fc.array(fc.tuple(health, extra), { maxLength: 6 });
  const property = fc.property(fc.constantFrom(1, 3, 5), machines, (replicas, words) => {
    const descriptions = words.map((pair) => pair.join(" "));
    const seen = etcd(replicas, descriptions);
    const [step, ...more] = etcdSteps(seen);
    expect(more).toEqual([]);
    if (step?.name || step?.machine.status.health === "healthy") {
      expect(seen.machines.every(({ health, retiring }) => health === "healthy" && !retiring)).toBe(true);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
