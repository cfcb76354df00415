import { expect, test } from "vitest";
import { clusterWith, now } from "../../../test/support/decisions.js";
import { conditionsFor, ready } from "../../kube/objects/conditions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { waiting } from "../reasons/index.js";
import { claimId, clusterState } from "./cluster-state.js";

test.each([
  [10, "done"],
  [600, "failed"],
])("with a timeout below its floor, a canary that became Ready %i s into its soak is %s", (seconds, outcome) => {
  const rollout = {
    metadata: { name: "patch", creationTimestamp: timestamp(0) },
    spec: { canary: 1, soak: "1h", clusterTimeout: "1s" },
    status: { wave: 1, soakingSince: timestamp(now - seconds * 1000) },
  };
  const claim = { by: claimId(rollout), wave: 1, version: "1.33.4" };
  const reported = conditionsFor(ready("fine"), clusterWith(), {}, now);
  const cluster = clusterWith({}, { ...reported, version: "1.33.4", rollout: claim });
  expect(clusterState({ now, rollout, to: { version: "1.33.4" } }, { cluster }).is).toBe(outcome);
});

test.each([
  ["has waited for no pod", undefined, "failed"],
  ["is still waiting for a pod", 30, "upgrading"],
  ["waited for a pod until an hour ago", -60, "upgrading"],
  ["has had its two hours since it waited for a pod", -121, "failed"],
])("a cluster that has not been Ready for three hours, and %s", (_, minutes, outcome) => {
  const rollout = {
    metadata: { name: "patch", creationTimestamp: timestamp(0) },
    spec: { canary: 0, clusterTimeout: "2h" },
  };
  const cluster = clusterWith(
    {},
    {
      ...conditionsFor(waiting("Rolling", "2 to replace"), clusterWith(), {}, now - 180 * 60_000),
      rollout: { by: claimId(rollout), wave: 1, version: "1.33.4" },
      podsAwaitedUntil: minutes && timestamp(now + minutes * 60_000),
    },
  );
  expect(clusterState({ now, rollout, to: { version: "1.33.4" } }, { cluster }).is).toBe(outcome);
});
