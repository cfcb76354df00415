import { expect, test } from "vitest";
import { Addons } from "../../src/api/addon.js";
import { Clusters } from "../../src/api/cluster.js";
import { Providers } from "../../src/api/provider.js";
import { Rollouts } from "../../src/api/rollout.js";
import { observeFleet } from "../../src/domain/rollout/observe.js";
import { planRollout } from "../../src/domain/rollout/plan.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { simulation } from "./scenario.js";

const ref = { name: "roll" };

async function startFleet(specs: Record<string, object>) {
  const sim = simulation();
  for (const [name, spec] of Object.entries(specs)) sim.createCluster(spec, name);
  for (const name of Object.keys(specs)) await sim.converge(name);
  const rollout = () => sim.api.get(Rollouts, ref);
  return {
    sim,
    rollout,
    start: (spec) => sim.create(Rollouts, ref.name, { to: { version: "1.34.3" }, soak: "2m", ...spec }),
    steer: (spec) => sim.api.patch(Rollouts, ref, { spec }),
    until: (reason, limit = "2h") => sim.until(reason, () => currentCondition(rollout()).reason === reason, limit),
    versions: () => Object.keys(specs).map((name) => sim.cluster(name).spec.version),
    begun: () => sim.events.filter(({ reason }) => reason === "BeginCluster"),
  };
}

const alike = (names: string) => Object.fromEntries([...names].map((name) => [name, {}]));

test("a canary goes first, then waves under the cap with a soak between, through restarts of the manager", async () => {
  const { sim, start, rollout, versions } = await startFleet({
    a: { workers: [{ name: "main", replicas: 2 }] },
    ...alike("bcdef"),
  });
  start({ waves: [50], maxAtOnce: 2 });
  const began = new Map();
  let [most, writes] = [0, 0];
  sim.afterWrite = ({ name }) => {
    if (/clusters|rollouts/.test(name) && ++writes % 7 === 0) sim.restartManager();
  };
  await sim.until(
    "the end",
    () => {
      const moved = sim.api.list(Clusters).filter(({ spec }) => spec.version === "1.34.3");
      for (const { metadata } of moved) if (!began.has(metadata.name)) began.set(metadata.name, sim.clock.now());
      most = Math.max(most, moved.filter((cluster) => currentCondition(cluster).state !== "ready").length);
      return currentCondition(rollout()).reason === "Finished";
    },
    "2h",
  );

  expect([versions(), most]).toEqual([Array(6).fill("1.34.3"), 2]);
  expect([...began.keys()]).toEqual([..."bcdefa"]);
  expect(rollout().status.waves.map(({ size, done }) => [size, done])).toEqual([
    [1, 1],
    [2, 2],
    [3, 3],
  ]);
  expect(Math.min(began.get("c") - began.get("b"), began.get("e") - began.get("d"))).toBeGreaterThan(120_000);
});

test("minor versions in between are stepped through, as the plan said, and only the selected clusters move", async () => {
  const { sim, start, until, versions, rollout } = await startFleet({
    old: { version: "1.32.3" },
    there: { version: "1.34.3" },
    other: {},
  });
  const selector = { matchExpressions: [{ key: "sendan.dev/cluster", operator: "NotIn", values: ["other"] }] };
  start({ selector, to: { version: "1.34.3", image: "sim-1.34.3-patched" } });
  expect(planRollout(observeFleet(sim.api, rollout(), sim.clock.now()))).toEqual([
    { cluster: "default/old", wave: 1, route: ["1.32.3", "1.33.4", "sim-1.34.3-patched"] },
    { cluster: "default/there", wave: 2, route: ["1.34.3", "sim-1.34.3-patched"] },
  ]);
  await until("Finished");
  expect(versions()).toEqual(["1.34.3", "1.34.3", "1.33.4"]);
  expect(new Set(sim.machines(undefined, "old").map(({ spec }) => spec.template.image))).toEqual(
    new Set(["sim-1.34.3-patched"]),
  );
  expect(sim.events.filter(({ name, reason }) => name === "old" && reason === "BeginUpgrade")).toHaveLength(2);
});

test("a failed canary halts it whatever the budget, and is not upgraded again once it is put back", async () => {
  const { sim, start, steer, until, versions, rollout } = await startFleet(alike("ab"));
  await sim.faults.setBadImages(["sim-1.34.3"]);
  start({ failureBudget: 5 });
  await until("Halted");
  expect(currentCondition(rollout()).message).toMatch(/a canary has failed.\ndefault\/a: .*a-/);
  expect(sim.change({ version: "1.33.4" }, "a")).toBeUndefined();
  await sim.converge("a");
  await sim.run("10m");
  expect([versions(), rollout().status.failed]).toEqual([
    ["1.33.4", "1.33.4"],
    [{ cluster: "default/a", cause: "it was put back to 1.33.4" }],
  ]);
  steer({ aborted: true });
  await until("Aborted");
});

test("past its failure budget it halts and names each cluster and cause, and a larger budget lets it go on", async () => {
  const { sim, start, steer, until, versions, rollout } = await startFleet(alike("abcd"));
  for (const name of "bc") await sim.faults.useDeprecatedApi(sim.id(name), "example.test/v1beta1 things", 34);
  start({ waves: [], maxAtOnce: 1, failureBudget: 1 });
  await until("Halted");
  await sim.run("10m");
  expect(currentCondition(rollout()).message).toMatch(
    /2 have failed, and the budget is 1.\ndefault\/b: clients still use.*\ndefault\/c: /,
  );
  expect(versions().at(-1)).toBe("1.33.4");
  steer({ failureBudget: 2 });
  await until("Finished");
  expect([rollout().status.progress, sim.cluster("d").status.version]).toEqual(["2/4", "1.34.3"]);
});

test("a closed window holds up only its own cluster, a paused cluster is skipped, and an ended Rollout writes nothing", async () => {
  const { sim, start, until, versions, rollout } = await startFleet(alike("abc"));
  const opens = new Date(sim.clock.now() + 40 * 60_000).toISOString().slice(11, 16);
  sim.change({ maintenance: { start: opens, duration: "10m" } }, "a");
  sim.change({ paused: true }, "b");
  start({});
  await sim.run("35m");
  expect(versions()).toEqual(["1.33.4", "1.33.4", "1.34.3"]);
  expect(currentCondition(rollout()).message).toContain("default/a: its maintenance window is closed");
  await until("Finished");
  expect(rollout().status).toMatchObject({
    progress: "2/3",
    skipped: [{ cluster: "default/b", cause: "it is paused" }],
  });

  const ended = rollout();
  sim.change({ paused: false }, "b");
  await sim.run("10m");
  expect([versions()[1], rollout()]).toEqual(["1.33.4", ended]);
});

test("a paused Rollout begins no cluster, and a second one leaves its clusters alone until it ends", async () => {
  const { sim, start, steer, until, versions } = await startFleet(alike("ab"));
  start({});
  await until("Soaking");
  steer({ paused: true });
  sim.create(Rollouts, "patch", { to: { image: "sim-1.34.3-patched" } });
  await sim.run("10m");
  expect([versions(), sim.cluster("a").spec.image]).toEqual([["1.34.3", "1.33.4"], undefined]);
  steer({ paused: false });
  await until("Finished");
  await sim.until("the patch", () => sim.cluster("a").spec.image === "sim-1.34.3-patched");
});

test("an Addon's new edition reaches a cluster only in its wave, and a new cluster at once", async () => {
  const { sim, start, until } = await startFleet(alike("ab"));
  const manifests = (edition) =>
    `{apiVersion: v1, kind: ConfigMap, metadata: {name: motd}, data: {edition: "${edition}"}}`;
  const editions = (names) =>
    [...names].map(
      (name) =>
        Object.values(sim.scene(name).served.content.addons).find(({ object }) => object.metadata.name === "motd")
          ?.object.data.edition,
    );
  sim.create(Addons, "motd", { manifests: manifests(1), updates: "rollout" });
  await sim.run("1m");
  sim.api.patch(Addons, { name: "motd" }, { spec: { manifests: manifests(2) } });
  sim.restartManager();
  sim.createCluster({}, "c");
  await sim.converge("c");
  expect(editions("abc")).toEqual(["1", "1", "2"]);

  start({ to: { addon: "motd" } });
  await until("Soaking");
  expect(editions("abc")).toEqual(["2", "1", "2"]);
  await until("Finished");
  expect(editions("abc")).toEqual(["2", "2", "2"]);
});

test("a canary that is Ready only now and then never ends its soak, and in time halts the Rollout", async () => {
  const { sim, start, until, versions, rollout } = await startFleet(alike("ab"));
  start({ clusterTimeout: "5m" });
  await until("Soaking");
  const { id } = sim.scene("a").balancers.find(({ name }) => name === "a-ingress");
  for (let minute = 0; minute < 7; minute++) {
    await sim.faults.lockBalancer(id, 20_000);
    await sim.run("1m");
  }
  expect(versions()).toEqual(["1.34.3", "1.33.4"]);
  expect(currentCondition(rollout()).message).toContain("default/a: it has not stayed Ready for 2m at a time");
  await until("Finished");
});

test("two Rollouts that start together over the same clusters both end", async () => {
  const { sim, start, until } = await startFleet({ a: { version: "1.34.3" }, b: { version: "1.34.3" } });
  const motd = (edition) => `{apiVersion: v1, kind: ConfigMap, metadata: {name: motd}, data: {edition: "${edition}"}}`;
  sim.create(Addons, "motd", { manifests: motd(1), updates: "rollout" });
  await sim.run("10s");
  sim.api.patch(Addons, { name: "motd" }, { spec: { manifests: motd(2) } });
  sim.create(Rollouts, "elder", { to: { image: "sim-1.34.3-patched" }, soak: "10s" });
  start({ to: { addon: "motd" }, soak: "10s" });
  await until("Finished", "30m");
  expect(sim.api.list(Rollouts).map(({ status }) => status.progress)).toEqual(["2/2", "2/2"]);
});

test("an election that falls on one of a large cloud's rare surveys is soon forgotten, and halts nothing", async () => {
  const { sim, start, rollout, until } = await startFleet({ shop: { etcd: { replicas: 5 } } });
  start({});
  await until("Rolling");
  const [{ leader, members }] = sim.scene().cluster.databases;
  await sim.faults.kill(members.find(({ id }) => id === leader).serverId);
  sim.api.patch(Providers, { name: "sim" }, { spec: { pollEvery: "40s" } });
  const reasons = new Set();
  const isLeaderless = () => {
    reasons.add(currentCondition(rollout()).reason);
    expect(sim.condition().state).not.toBe("stalled");
    return sim.machines("etcd").some((machine) => currentCondition(machine).reason === "NoQuorum");
  };
  await sim.until("the election", isLeaderless, "1s");
  await sim.until("the new leader to be noticed", () => !isLeaderless(), "8s");
  expect([...reasons]).toEqual(["Rolling"]);
});
